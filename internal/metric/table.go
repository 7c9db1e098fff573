package metric

import "github.com/tokentape/tokentape/replay/result"

// All are the metrics that a summary describes, in the order that they are shown.
// To add one, give it an entry here and a field in result.Latency or result.Summary.
var All = []*Metric{TTFT, FirstAnswer, TPOT, ITL, E2E, TokensPerSecond, Lag, Wait, ttftWithLag, e2eWithLag}

// The statistics that a comparison lists.
var (
	middle        = []string{"mean", "p50"}
	middleAndTail = []string{"mean", "p50", "p95", "p99"}
)

// The table.
var (
	TTFT = &Metric{
		Name: "ttft", Label: "TTFT", Unit: Milliseconds, StreamsOnly: true,
		Read:      func(r *result.Row) (float64, bool) { return known(r.TTFT) },
		InLatency: func(l *result.Latency) *result.Distribution { return &l.TTFT },
		Objective: true, withLag: ttftWithLag,
		Compared: middleAndTail, ComparedByMarker: []string{"p50", "p95"},
		Main: true, ListedByMarker: true, listed: always,
	}
	FirstAnswer = &Metric{
		Name: "first_answer", Label: "first answer text", Unit: Milliseconds, StreamsOnly: true,
		Read:      func(r *result.Row) (float64, bool) { return known(r.FirstAnswer) },
		inSummary: func(s *result.Summary) *result.Distribution { return &s.FirstAnswer },
		listed:    ifAnswersCameLater,
	}
	TPOT = &Metric{
		Name: "tpot", Label: "TPOT", Unit: Milliseconds, StreamsOnly: true, OfPace: true,
		Read:      func(r *result.Row) (float64, bool) { return known(r.TPOT) },
		InLatency: func(l *result.Latency) *result.Distribution { return &l.TPOT },
		Objective: true, Compared: middleAndTail, Main: true, listed: always,
	}
	ITL = &Metric{
		Name: "itl", Label: "ITL", heading: "ITL per event, ms", Unit: Milliseconds, StreamsOnly: true,
		NeedsGaps: true, PerGap: true, OfPace: true,
		InLatency: func(l *result.Latency) *result.Distribution { return &l.ITL },
		Objective: true, Compared: middleAndTail, listed: always,
	}
	E2E = &Metric{
		Name: "e2e", Label: "end-to-end", Unit: Milliseconds,
		Read:      func(r *result.Row) (float64, bool) { return known(r.E2E) },
		InLatency: func(l *result.Latency) *result.Distribution { return &l.E2E },
		Objective: true, withLag: e2eWithLag,
		Compared: middleAndTail, Main: true, ListedByMarker: true, listed: always,
	}
	TokensPerSecond = &Metric{
		Name: "tok_s", Label: "tokens/s", heading: "Tokens/s per request", Unit: TokenRate, HigherIsBetter: true, StreamsOnly: true, OfPace: true,
		Read:      func(r *result.Row) (float64, bool) { return known(r.TokensPerSecond()) },
		InLatency: func(l *result.Latency) *result.Distribution { return &l.TokensPerSecond },
		Objective: true, Compared: middle, listed: always,
	}
	Lag = &Metric{
		Name: "lag", Label: "send lag", Unit: Milliseconds, OfAllSent: true,
		Read:      func(r *result.Row) (float64, bool) { return known(r.Lag()) },
		inSummary: func(s *result.Summary) *result.Distribution { return &s.Lag },
		listed:    always,
	}
	Wait = &Metric{
		Name: "wait", Label: "slot wait", heading: "  waiting for a slot", Unit: Milliseconds, OfAllSent: true,
		Read:      func(r *result.Row) (float64, bool) { return known(r.Wait) },
		inSummary: func(s *result.Summary) *result.Distribution { return &s.Wait },
		Compared:  middle,
	}
	ttftWithLag = &Metric{
		Name: "ttft_from_schedule", Label: "TTFT with lag", Unit: Milliseconds, StreamsOnly: true,
		Read:      func(r *result.Row) (float64, bool) { return known(r.FromSchedule(r.TTFT)) },
		inSummary: func(s *result.Summary) *result.Distribution { return &s.TTFTFromSchedule },
		listed:    never,
	}
	e2eWithLag = &Metric{
		Name: "e2e_from_schedule", Label: "end-to-end with lag", Unit: Milliseconds,
		Read:      func(r *result.Row) (float64, bool) { return known(r.FromSchedule(r.E2E)) },
		inSummary: func(s *result.Summary) *result.Distribution { return &s.E2EFromSchedule },
		listed:    ifRequestsWaited,
	}
)

// Errors is the share of requests that did not complete. It has no distribution,
// so it is not among All, and its objective names no statistic.
var Errors = &Metric{Name: "errors", Label: "errors", Unit: Share, Objective: true}

func known(value *float64) (float64, bool) {
	if value == nil {
		return 0, false
	}
	return *value, true
}

func always(*result.Summary) bool { return true }

func never(*result.Summary) bool { return false }

func ifRequestsWaited(s *result.Summary) bool { return s.Wait.Count > 0 }

func ifAnswersCameLater(s *result.Summary) bool {
	answer, first := s.FirstAnswer.Mean, s.TTFT.Mean
	return answer != nil && first != nil && *answer != *first
}
