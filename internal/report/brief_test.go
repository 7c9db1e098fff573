package report

import (
	"io"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/replay/result"
)

func around(count int, ms float64) result.Distribution {
	return result.Distribution{Count: count, Mean: &ms, P50: &ms, P90: &ms, P95: &ms, P99: &ms, Max: &ms}
}

func ordinaryRun() *result.Record {
	latency := func(n int, ms float64) result.Latency {
		return result.Latency{TTFT: around(n, ms), TPOT: around(n, 8), ITL: around(n, 8), E2E: around(n, 900), TokensPerSecond: around(n, 125)}
	}
	tokens := result.TokenFidelity{Compared: 1000, Recorded: 5000, Replayed: 5000}
	return &result.Record{
		Valid: true,
		Summary: result.Summary{
			Scheduled: 1000, Completed: 1000, Latency: latency(1000, 50), Lag: around(1000, 0.3), ByCacheMarker: "observed",
			ByCache: map[string]result.Latency{trace.Cold: latency(300, 90), trace.Partial: latency(12, 60), trace.Warm: latency(688, 20)},
		},
		Objectives: &result.Objectives{Met: true, Attainment: new(1.0), Each: []result.Verdict{{Objective: "ttft.p95<2s", Met: true}}},
		Server:     result.Server{PeakRunning: new(9.0), PeakWaiting: new(1.0)},
		ColdStart:  &result.ColdStart{Probe: new(10.0), First: new(90.0), Later: new(60.0)},
		Fidelity: result.Fidelity{
			Faithful: new(true), PromptTokens: tokens, OutputTokens: tokens, Cache: result.CacheFidelity{ExpectedShare: new(0.6)},
			Arrivals: result.ArrivalFidelity{IntendedRate: new(10.0), AchievedRate: new(10.0)},
			Turns:    result.TurnFidelity{Following: 100, Overlapped: 3, FreshHistory: 97, RecordedHistory: 3},
		},
	}
}

func printed(t *testing.T, form func(io.Writer, *result.Record) error, r *result.Record) string {
	var b strings.Builder
	if err := form(&b, r); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func TestAnOrdinaryRunFitsOneScreen(t *testing.T) {
	text := printed(t, Text, ordinaryRun())
	if lines := strings.Count(text, "\n"); lines > 24 {
		t.Errorf("%d lines:\n%s", lines, text)
	}
	for _, want := range []string{"met its objectives", "ttft.p95<2s", "TTFT", "  cold", "  warm", "TPOT", "End to end", "Faithful", "Cached share"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestSideFiguresAppearWhenAbnormalOrAskedFor(t *testing.T) {
	for line, spoil := range map[string]func(*result.Record){
		"Send lag":     func(r *result.Record) { r.Summary.Lag = around(1000, 11) },
		"ITL":          func(r *result.Record) { r.Summary.ITL.P99 = new(400.0) },
		"  partial":    func(r *result.Record) { r.Summary.ByCache[trace.Partial] = result.Latency{TTFT: around(2, 900)} },
		"Arrivals":     func(r *result.Record) { r.Fidelity.Arrivals.AchievedRate = new(9.0) },
		"Later turns":  func(r *result.Record) { r.Fidelity.Turns.Overlapped = 30 },
		"History":      func(r *result.Record) { r.Fidelity.Turns.RecordedHistory = 60 },
		"Server peaks": func(r *result.Record) { r.Server.PeakWaiting = new(4.0) },
		"Cold start":   func(r *result.Record) { r.ColdStart.First = new(3000.0) },
	} {
		r := ordinaryRun()
		if strings.Contains(printed(t, Text, r), line) || !strings.Contains(printed(t, Verbose, r), line) {
			t.Errorf("a normal %q should be in the verbose form alone", line)
		}
		if spoil(r); !strings.Contains(printed(t, Text, r), line) {
			t.Errorf("an abnormal %q is hidden", line)
		}
	}
}

func TestASmallClassThatMissesIsNotCrowdedOut(t *testing.T) {
	r := ordinaryRun()
	r.Summary.ByClass = map[string]result.Group{"tiny": {Scheduled: 1, Objectives: &result.Objectives{Each: []result.Verdict{{Objective: "e2e.p95<1s"}}}}}
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		r.Summary.ByClass[name] = result.Group{Scheduled: 200}
	}
	if text := printed(t, Text, r); !strings.Contains(text, "misses e2e.p95<1s") || !strings.Contains(text, "2 more") {
		t.Error(text)
	}
}
