package run

import (
	"math"

	"github.com/tokentape/tokentape/internal/base/stats"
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

func compareWithRecording(rows *Table, block int) Fidelity {
	prompt, output := tokenTally{errors: rows.newSample()}, tokenTally{errors: rows.newSample()}
	arrivals, cache := arrivalTally{lag: rows.newSample()}, cacheTally{block: block}
	var turns TurnFidelity
	for r := range rows.Scan(WithoutGaps) {
		prompt.add(r, r.RecordedPrompt, r.PromptTokens, true)
		if r.OutputEstimated {
			output.add(r, nil, nil, false)
		} else {
			output.add(r, r.RecordedOutput, r.OutputTokens, !r.Constrained)
		}
		arrivals.add(r)
		cache.add(r)
		turns.add(r)
	}
	return Fidelity{PromptTokens: prompt.result(), OutputTokens: output.result(), Arrivals: arrivals.result(), Cache: cache.result(), Turns: turns}
}

type tokenTally struct {
	TokenFidelity
	errors stats.Sample
	exact  int
}

func (f *tokenTally) add(r *Row, recorded, replayed *int, comparable bool) {
	if recorded == nil && r.Result != Skipped {
		f.Estimated++
	}
	if recorded == nil || replayed == nil || !comparable || r.Result != Completed || r.Clipped {
		return
	}
	f.Compared, f.Recorded, f.Replayed = f.Compared+1, f.Recorded+*recorded, f.Replayed+*replayed
	f.errors = append(f.errors, math.Abs(float64(*replayed-*recorded))/float64(max(*recorded, 1)))
	if *replayed == *recorded {
		f.exact++
	}
}

func (f *tokenTally) result() TokenFidelity {
	f.ExactShare, f.Error = stats.Ratio(f.exact, f.Compared), f.errors.Describe()
	return f.TokenFidelity
}

type arrivalTally struct {
	lag             stats.Sample
	scheduled, sent span
}

func (a *arrivalTally) add(r *Row) {
	if r.Sent == nil {
		return
	}
	own := *r.Lag()
	if r.Wait != nil {
		own = max(0, own-*r.Wait)
	}
	if a.lag = append(a.lag, own); r.Repeat == 0 {
		a.scheduled.add(r.Scheduled)
		a.sent.add(*r.Sent)
	}
}

func (a *arrivalTally) result() ArrivalFidelity {
	return ArrivalFidelity{IntendedRate: a.scheduled.rate(), AchievedRate: a.sent.rate(), GeneratorLag: a.lag.Describe()}
}

// span counts some times, in milliseconds.
type span struct {
	n           int
	first, last float64
}

func (s *span) add(t float64) {
	if s.n++; s.n == 1 {
		s.first, s.last = t, t
	}
	s.first, s.last = min(s.first, t), max(s.last, t)
}

// rate is the gaps a second between the first and the last.
func (s span) rate() *float64 {
	if s.last <= s.first {
		return nil
	}
	return new(float64(s.n-1) / (s.last - s.first) * 1000)
}

// hitShare adds up hits over the prompts for which both are known.
type hitShare struct{ hits, prompts int }

func (s *hitShare) add(hits, prompt *int) {
	if hits != nil && prompt != nil {
		s.hits, s.prompts = s.hits+*hits, s.prompts+*prompt
	}
}

func (s hitShare) value() *float64 { return stats.Ratio(s.hits, s.prompts) }

type cacheTally struct {
	CacheFidelity
	block                        int
	recorded, expected, observed hitShare
}

func (f *cacheTally) add(r *Row) {
	if r.Result != Completed {
		return
	}
	f.recorded.add(r.RecordedCached, r.RecordedPrompt)
	f.expected.add(r.ExpectedCached, &r.PlannedPrompt)
	f.observed.add(r.CachedTokens, r.PromptTokens)
	if r.CachedTokens == nil {
		return
	}
	f.Observed++
	hits := *r.CachedTokens
	if r.AllowedCached != nil && hits > *r.AllowedCached {
		f.ExcessRequests, f.ExcessTokens = f.ExcessRequests+1, f.ExcessTokens+hits-*r.AllowedCached
	}
	if r.ExpectedCached != nil && hits+f.block+lossSlack < *r.ExpectedCached {
		f.LostRequests, f.LostTokens = f.LostRequests+1, f.LostTokens+*r.ExpectedCached-hits
	}
}

func (f *cacheTally) result() CacheFidelity {
	f.RecordedShare, f.ExpectedShare, f.ObservedShare = f.recorded.value(), f.expected.value(), f.observed.value()
	return f.CacheFidelity
}

func (f *TurnFidelity) add(r *Row) {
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
