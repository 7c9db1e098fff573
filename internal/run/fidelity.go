package run

import (
	"math"

	"github.com/tokentape/tokentape/internal/stats"
)

// Fidelity compares the replay with the recording and the plan. Shares and
// errors are fractions, not percentages.
type Fidelity struct {
	PromptTokens TokenFidelity   `json:"prompt_tokens"`
	OutputTokens TokenFidelity   `json:"output_tokens"`
	Arrivals     ArrivalFidelity `json:"arrivals"`
	Cache        CacheFidelity   `json:"cache"`
	Turns        TurnFidelity    `json:"turns"`
}

// TokenFidelity covers the completed, unclipped requests that have both counts;
// for output tokens, only those whose length no grammar decides.
type TokenFidelity struct {
	Compared   int                `json:"compared"`
	Recorded   int                `json:"recorded"`
	Replayed   int                `json:"replayed"`
	ExactShare *float64           `json:"exact_share"`
	Error      stats.Distribution `json:"error"`
	// Estimated counts the requests sent whose recording had no such count.
	Estimated int `json:"estimated"`
}

// ArrivalFidelity compares send times with the schedule. The rates are the first repeat's.
type ArrivalFidelity struct {
	IntendedRate *float64 `json:"intended_rate"`
	AchievedRate *float64 `json:"achieved_rate"`
	// GeneratorLag is the lag without the wait under a concurrency cap.
	GeneratorLag stats.Distribution `json:"generator_lag_ms"`
}

// CacheFidelity compares prefix-cache hits, as shares of prompt tokens.
type CacheFidelity struct {
	RecordedShare *float64 `json:"recorded_share"`
	ExpectedShare *float64 `json:"expected_share"`
	ObservedShare *float64 `json:"observed_share"`
	// Observed counts the completed requests that reported their hits.
	Observed int `json:"observed"`

	// Hits that the declared state cannot explain.
	ExcessRequests int `json:"excess_requests"`
	ExcessTokens   int `json:"excess_tokens"`
	// Hits that were expected and did not happen: eviction or routing loss.
	LostRequests int `json:"lost_requests"`
	LostTokens   int `json:"lost_tokens"`

	// Metrics is nil if the server has no cache counters.
	Metrics *CacheCounters `json:"metrics"`
}

// CacheCounters is how far the server's own counters rose during the run,
// other clients' traffic included.
type CacheCounters struct {
	HitTokens     int `json:"hit_tokens"`
	QueriedTokens int `json:"queried_tokens"`
}

// TurnFidelity covers the requests that follow another of their session.
type TurnFidelity struct {
	Following       int `json:"following"`
	Overlapped      int `json:"overlapped"`
	FreshHistory    int `json:"fresh_history"`
	RecordedHistory int `json:"recorded_history"`
}

// lossSlack is how far, beyond one block, an expected hit can be off because we
// do not know where within a message a template puts its own tokens.
const lossSlack = 16

func compareWithRecording(rows []*Row, block int) Fidelity {
	return Fidelity{
		PromptTokens: compareTokens(rows, func(r *Row) (*int, *int, bool) { return r.RecordedPrompt, r.PromptTokens, true }),
		OutputTokens: compareTokens(rows, func(r *Row) (*int, *int, bool) {
			if r.OutputEstimated {
				return nil, nil, false
			}
			return r.RecordedOutput, r.OutputTokens, !r.Constrained
		}),
		Arrivals: compareArrivals(rows),
		Cache:    compareCache(rows, block),
		Turns:    countTurns(rows),
	}
}

func compareTokens(rows []*Row, counts func(*Row) (recorded, replayed *int, comparable bool)) TokenFidelity {
	var f TokenFidelity
	var errors stats.Sample
	exact := 0
	for _, r := range rows {
		recorded, replayed, comparable := counts(r)
		if recorded == nil && r.Result != Skipped {
			f.Estimated++
		}
		if recorded == nil || replayed == nil || !comparable || r.Result != Completed || r.Clipped {
			continue
		}
		f.Compared, f.Recorded, f.Replayed = f.Compared+1, f.Recorded+*recorded, f.Replayed+*replayed
		errors = append(errors, math.Abs(float64(*replayed-*recorded))/float64(max(*recorded, 1)))
		if *replayed == *recorded {
			exact++
		}
	}
	f.ExactShare, f.Error = stats.Ratio(exact, f.Compared), errors.Describe()
	return f
}

func compareArrivals(rows []*Row) ArrivalFidelity {
	var lag, scheduled, sent stats.Sample
	for _, r := range rows {
		if r.Sent == nil {
			continue
		}
		own := *r.Lag()
		if r.Wait != nil {
			own = max(0, own-*r.Wait)
		}
		if lag = append(lag, own); r.Repeat == 0 {
			scheduled, sent = append(scheduled, r.Scheduled), append(sent, *r.Sent)
		}
	}
	return ArrivalFidelity{IntendedRate: rate(scheduled), AchievedRate: rate(sent), GeneratorLag: lag.Describe()}
}

// rate is the gaps a second between the first and the last of some times.
func rate(millis stats.Sample) *float64 {
	first, last := math.Inf(1), math.Inf(-1)
	for _, t := range millis {
		first, last = min(first, t), max(last, t)
	}
	if last <= first {
		return nil
	}
	return new(float64(len(millis)-1) / (last - first) * 1000)
}

// hitShare adds up hits over the prompts for which both are known.
type hitShare struct{ hits, prompts int }

func (s *hitShare) add(hits, prompt *int) {
	if hits != nil && prompt != nil {
		s.hits, s.prompts = s.hits+*hits, s.prompts+*prompt
	}
}

func (s hitShare) value() *float64 { return stats.Ratio(s.hits, s.prompts) }

func compareCache(rows []*Row, block int) CacheFidelity {
	var f CacheFidelity
	var recorded, expected, observed hitShare
	for _, r := range rows {
		if r.Result != Completed {
			continue
		}
		recorded.add(r.RecordedCached, r.RecordedPrompt)
		expected.add(r.ExpectedCached, &r.PlannedPrompt)
		observed.add(r.CachedTokens, r.PromptTokens)
		if r.CachedTokens == nil {
			continue
		}
		f.Observed++
		hits := *r.CachedTokens
		if r.AllowedCached != nil && hits > *r.AllowedCached {
			f.ExcessRequests, f.ExcessTokens = f.ExcessRequests+1, f.ExcessTokens+hits-*r.AllowedCached
		}
		if r.ExpectedCached != nil && hits+block+lossSlack < *r.ExpectedCached {
			f.LostRequests, f.LostTokens = f.LostRequests+1, f.LostTokens+*r.ExpectedCached-hits
		}
	}
	f.RecordedShare, f.ExpectedShare, f.ObservedShare = recorded.value(), expected.value(), observed.value()
	return f
}

func countTurns(rows []*Row) TurnFidelity {
	var f TurnFidelity
	for _, r := range rows {
		if r.Overlapped != nil {
			f.Following++
			if *r.Overlapped {
				f.Overlapped++
			}
		}
		switch r.History {
		case HistoryFresh:
			f.FreshHistory++
		case HistoryRecorded:
			f.RecordedHistory++
		}
	}
	return f
}
