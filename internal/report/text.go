package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/tokentape/tokentape/internal/run"
	"github.com/tokentape/tokentape/internal/stats"
	"github.com/tokentape/tokentape/internal/trace"
)

var markers = []string{trace.Cold, trace.Partial, trace.Warm, run.UnknownCache}

// Text writes a run's summary for a terminal.
func Text(w io.Writer, r *run.Record) error {
	var p page
	s := &r.Summary
	p.fact("Target", "%s", describeTarget(r.Contract.Deployment))
	p.fact("Load", "%s", r.Contract.Load)
	p.fact("Requests", "%s", describeCounts(s))
	p.fact("Throughput", "%s requests/s, %s output tokens/s, %s total tokens/s over %s",
		number(s.RequestThroughput), number(s.OutputThroughput), number(s.TotalTokenThroughput), seconds(s.Duration))
	p.table(latencyTable(s))
	p.linef("")
	for _, f := range fidelityFacts(r) {
		p.fact(f[0], "%s", f[1])
	}
	if o := r.Objectives; o != nil {
		p.table(objectivesTable(o))
		p.fact("Goodput", "%s requests/s; %s of requests met every limit", number(o.Goodput), percent(o.Attainment))
	}
	p.notes("warning", r.Warnings)
	p.notes("INVALID", r.InvalidReasons)
	p.linef("")
	p.linef("%s", verdict(r))
	return p.writeTo(w)
}

func verdict(r *run.Record) string {
	text := "The run is valid"
	switch {
	case !r.Valid:
		text = "The run is invalid"
	case r.Objectives != nil && r.Objectives.Met:
		text += " and met its objectives"
	case r.Objectives != nil:
		text += " and missed its objectives"
	}
	if r.Contract.Deployment.Simulated {
		text += "; its figures are simulated"
	}
	if dir := r.Contract.Output.Dir; dir != "" {
		return text + ". Results are in " + plain(dir)
	}
	return text + "."
}

func describeTarget(d run.Deployment) string {
	details := append([]string{}, d.Models...)
	switch {
	case d.Simulated:
		details = append(details, "SIMULATED")
	case d.Engine != nil && d.Version != nil:
		details = append(details, *d.Engine+" "+*d.Version)
	}
	return plain(fmt.Sprintf("%s (%s)", d.Target, strings.Join(details, ", ")))
}

func describeCounts(s *run.Summary) string {
	text := fmt.Sprintf("%s scheduled: %s completed", count(s.Scheduled), count(s.Completed))
	for _, group := range []struct {
		name    string
		n       int
		reasons map[string]int
	}{{"failed", s.Failed, s.Errors}, {"cancelled", s.Cancelled, s.Cancels}, {"skipped", s.Skipped, s.Skips}} {
		if group.n > 0 {
			text += fmt.Sprintf(", %s %s (%s)", count(group.n), group.name, tally(group.reasons))
		}
	}
	return text
}

func distributionRow(name string, d stats.Distribution) []string {
	return []string{name, count(d.Count), number(d.Mean), number(d.P50), number(d.P90), number(d.P95), number(d.P99), number(d.Max)}
}

func distributionHeader(name string) []string {
	return []string{name, "count", "mean", "p50", "p90", "p95", "p99", "max"}
}

// latencyTable follows TTFT and total latency with their split by cache marker.
func latencyTable(s *run.Summary) [][]string {
	rows := [][]string{distributionHeader("")}
	split := func(name string, of func(run.Latency) stats.Distribution) {
		rows = append(rows, distributionRow(name, of(s.Latency)))
		for _, marker := range markers {
			if d := of(s.ByCache[marker]); d.Count > 0 {
				if s.ByCacheMarker == "expected" && marker != run.UnknownCache {
					marker += " (expected)"
				}
				rows = append(rows, distributionRow("  "+marker, d))
			}
		}
	}
	split("TTFT, ms", func(l run.Latency) stats.Distribution { return l.TTFT })
	rows = append(rows, distributionRow("TPOT, ms", s.TPOT), distributionRow("ITL per event, ms", s.ITL))
	split("End to end, ms", func(l run.Latency) stats.Distribution { return l.E2E })
	rows = append(rows, distributionRow("Tokens/s per request", s.TokensPerSecond), distributionRow("Send lag, ms", s.Lag))
	if s.Wait.Count > 0 {
		rows = append(rows, distributionRow("  waiting for a slot", s.Wait), distributionRow("End to end with lag, ms", s.E2EFromSchedule))
	}
	return rows
}

// fidelityFacts are labelled lines on how closely the replay followed the recording.
func fidelityFacts(r *run.Record) [][2]string {
	f := &r.Fidelity
	var facts [][2]string
	add := func(label, format string, args ...any) {
		facts = append(facts, [2]string{label, fmt.Sprintf(format, args...)})
	}
	estimated := func(t run.TokenFidelity) string {
		if t.Estimated == 0 {
			return ""
		}
		return fmt.Sprintf("; %s more estimated", count(t.Estimated))
	}
	if t := f.PromptTokens; t.Compared > 0 {
		add("Prompts", "%s tokens recorded, %s replayed; p95 error %s%s", count(t.Recorded), count(t.Replayed), percent(t.Error.P95), estimated(t))
	}
	if t := f.OutputTokens; t.Compared > 0 {
		add("Replies", "%s tokens recorded, %s replayed; %s exact%s", count(t.Recorded), count(t.Replayed), percent(t.ExactShare), estimated(t))
	}
	if a := f.Arrivals; a.IntendedRate != nil && r.Contract.Load.Arrivals != run.ArrivalsClosed {
		add("Arrivals", "%s requests/s intended, %s achieved", number(a.IntendedRate), number(a.AchievedRate))
	}

	c := f.Cache
	var shares []string
	for _, share := range []struct {
		name  string
		value *float64
	}{{"recorded", c.RecordedShare}, {"expected", c.ExpectedShare}, {"observed", c.ObservedShare}} {
		if share.value != nil {
			shares = append(shares, percent(share.value)+" "+share.name)
		}
	}
	if m := c.Metrics; m != nil && c.Observed < r.Summary.Completed {
		shares = append(shares, percent(stats.Ratio(m.HitTokens, m.QueriedTokens))+" by the server's counters")
	}
	add("Cached share", "%s", strings.Join(shares, ", "))

	if t := f.Turns; t.Following > 0 {
		text := fmt.Sprintf("%s of %s began before the previous one had ended", count(t.Overlapped), count(t.Following))
		if t.FreshHistory+t.RecordedHistory > 0 {
			text += fmt.Sprintf("; %s sent back a fresh reply, %s the recorded one", count(t.FreshHistory), count(t.RecordedHistory))
		}
		add("Later turns", "%s", text)
	}
	return facts
}

func objectivesTable(o *run.Objectives) [][]string {
	rows := [][]string{{"Objective", "value", "requests", "within", ""}}
	for _, v := range o.Each {
		value, outcome := number(v.Value)+" ms", "met"
		switch {
		case v.Covered == 0:
			value = "no request"
		case v.Value == nil:
			value = "failures"
		case v.Metric == "errors":
			value = percent(v.Value)
		case v.Metric == "tok_s":
			value = number(v.Value)
		}
		if !v.Met {
			outcome = "MISSED"
		}
		rows = append(rows, []string{plain(v.Objective), value, count(v.Covered), percent(v.Attainment), outcome})
	}
	return rows
}

// Preview writes what a dry run found.
func Preview(w io.Writer, v *run.Preview) error {
	var p page
	sent := fmt.Sprintf("%s in %s sessions", count(v.Scheduled-v.Skipped), count(v.Sessions))
	if v.Endless {
		sent += ", again and again for " + seconds(v.Workload.Selection.Duration)
	}
	p.fact("Load", "%s", v.Load)
	p.fact("Requests", "%s", sent)
	p.fact("Skipped", "%s", tally(v.Skips))
	if v.Clipped > 0 {
		p.fact("Clipped", "%s", count(v.Clipped))
	}
	if v.Duration > 0 {
		p.fact("Sent over", "%s, at %s requests/s", seconds(v.Duration), number(v.RequestRate))
	}
	p.fact("Tokens", "%s in prompts, %s in replies", count(v.PromptTokens), count(v.OutputTokens))
	p.notes("warning", v.Warnings)
	p.linef("\nThis was a dry run: nothing was sent.")
	return p.writeTo(w)
}
