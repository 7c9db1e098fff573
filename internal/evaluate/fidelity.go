package evaluate

import (
	"math"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/replay/result"
)

// lossSlack is how far, beyond one block, an expected hit can be off because we
// do not know where within a message a template puts its own tokens.
const lossSlack = 16

func compareWithRecording(rows *rowtable.Table, block int) result.Fidelity {
	prompt, output := tokenTally{errors: newSample(rows)}, tokenTally{errors: newSample(rows)}
	arrivals, cache := arrivalTally{lag: newSample(rows)}, cacheTally{block: block}
	var turns result.TurnFidelity
	for r := range rows.Scan(rowtable.WithoutGaps) {
		prompt.add(r, r.RecordedPrompt, r.PromptTokens, true)
		if r.OutputEstimated {
			output.add(r, nil, nil, false)
		} else {
			output.add(r, r.RecordedOutput, r.OutputTokens, !r.Constrained)
		}
		arrivals.add(r)
		cache.add(r)
		addTurn(&turns, r)
	}
	return result.Fidelity{PromptTokens: prompt.total(), OutputTokens: output.total(), Arrivals: arrivals.total(), Cache: cache.total(), Turns: turns}
}

type tokenTally struct {
	result.TokenFidelity
	errors stats.Sample
	exact  int
}

func (f *tokenTally) add(r *result.Row, recorded, replayed *int, comparable bool) {
	if recorded == nil && r.Result != result.Skipped {
		f.Estimated++
	}
	if recorded == nil || replayed == nil || !comparable || r.Result != result.Completed || r.Clipped {
		return
	}
	f.Compared++
	f.Recorded += *recorded
	f.Replayed += *replayed
	f.errors = append(f.errors, math.Abs(float64(*replayed-*recorded))/float64(max(*recorded, 1)))
	if *replayed == *recorded {
		f.exact++
	}
}

func (f *tokenTally) total() result.TokenFidelity {
	f.ExactShare, f.Error = stats.Ratio(f.exact, f.Compared), describe(f.errors)
	return f.TokenFidelity
}

type arrivalTally struct {
	lag             stats.Sample
	scheduled, sent span
}

func (a *arrivalTally) add(r *result.Row) {
	if r.Sent == nil {
		return
	}
	own := *r.Lag()
	if r.Wait != nil {
		own = max(0, own-*r.Wait)
	}
	a.lag = append(a.lag, own)
	if r.Repeat == 0 {
		a.scheduled.add(r.Scheduled)
		a.sent.add(*r.Sent)
	}
}

func (a *arrivalTally) total() result.ArrivalFidelity {
	return result.ArrivalFidelity{IntendedRate: a.scheduled.rate(), AchievedRate: a.sent.rate(), GeneratorLag: describe(a.lag)}
}

// span counts some times, in milliseconds.
type span struct {
	n           int
	first, last float64
}

func (s *span) add(t float64) {
	s.n++
	if s.n == 1 {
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
		s.hits += *hits
		s.prompts += *prompt
	}
}

func (s hitShare) value() *float64 { return stats.Ratio(s.hits, s.prompts) }

type cacheTally struct {
	result.CacheFidelity
	block                        int
	recorded, expected, observed hitShare
}

func (f *cacheTally) add(r *result.Row) {
	if r.Result != result.Completed {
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
		f.ExcessRequests++
		f.ExcessTokens += hits - *r.AllowedCached
	}
	if r.ExpectedCached != nil && hits+f.block+lossSlack < *r.ExpectedCached {
		f.LostRequests++
		f.LostTokens += *r.ExpectedCached - hits
	}
}

func (f *cacheTally) total() result.CacheFidelity {
	f.RecordedShare, f.ExpectedShare, f.ObservedShare = f.recorded.value(), f.expected.value(), f.observed.value()
	return f.CacheFidelity
}

func addTurn(f *result.TurnFidelity, r *result.Row) {
	if r.Overlapped != nil {
		f.Following++
		if *r.Overlapped {
			f.Overlapped++
		}
	}
	switch r.History {
	case result.HistoryFresh:
		f.FreshHistory++
	case result.HistoryRecorded:
		f.RecordedHistory++
	}
}
