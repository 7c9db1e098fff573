// Package inspect describes what a trace holds.
package inspect

import (
	"cmp"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/schedule"
	"github.com/tokentape/tokentape/replay/result"
)

// Profile is what "tokentape inspect --json" prints. Token counts are the
// server's own; what it did not count is null or left out, never estimated.
type Profile struct {
	Requests int        `json:"requests"`
	Sessions int        `json:"sessions"`
	Dropped  int        `json:"dropped"`
	Start    *time.Time `json:"start"`
	// Duration runs from the first arrival to the last.
	Duration    *float64 `json:"duration_s"`
	RequestRate *float64 `json:"request_rate"`
	// Paused is the part of Duration in which nothing was recorded. RequestRate leaves it out.
	Paused float64 `json:"paused_s"`
	// PeakOpen is the most requests that were open at once.
	PeakOpen *int   `json:"peak_open"`
	Peaks    []Peak `json:"peaks"`

	PromptTokens *int `json:"prompt_tokens"`
	OutputTokens *int `json:"output_tokens"`
	WithoutUsage int  `json:"without_usage"`

	// PrefixReuse is what an unlimited cache would have held, and CachedShare
	// what the server did.
	PrefixReuse *float64       `json:"prefix_reuse"`
	CachedShare *float64       `json:"cached_share"`
	Cache       map[string]int `json:"cache"`

	Prompt stats.Distribution `json:"prompt_length"`
	Output stats.Distribution `json:"output_length"`
	Turns  stats.Distribution `json:"session_requests"`
	TTFT   stats.Distribution `json:"ttft_ms"`
	E2E    stats.Distribution `json:"e2e_ms"`

	Modes    map[string]int `json:"modes"`
	APIs     map[string]int `json:"apis"`
	Models   map[string]int `json:"models"`
	Classes  map[string]int `json:"classes"`
	Sources  map[string]int `json:"sources"`
	Outcomes map[string]int `json:"outcomes"`
	// Skips counts, by reason, the requests that cannot be replayed.
	Skips map[string]int `json:"skip_reasons"`

	Hash     string   `json:"hash"`
	Warnings []string `json:"warnings"`
}

// Peak is the busiest window of one length, as "replay --peak" would choose it.
type Peak struct {
	Length   float64 `json:"length_s"`
	By       string  `json:"by"`
	From     float64 `json:"from_s"`
	Requests int     `json:"requests"`
	Tokens   int     `json:"tokens"`
}

var peakLengths = []time.Duration{10 * time.Second, time.Minute, 15 * time.Minute, time.Hour}

// Describe profiles a workload.
func Describe(loaded *workload.Workload, warnings []string) *Profile {
	p := &Profile{
		Requests: loaded.Len(), Sessions: loaded.Sessions, Dropped: loaded.Dropped, Hash: loaded.Hash,
		PrefixReuse: loaded.Reuse(), Peaks: []Peak{},
		Warnings: append(append([]string{}, warnings...), loaded.Warnings()...),
	}
	p.countKinds(loaded)
	p.addLengths(loaded)
	if loaded.Len() > 0 && loaded.Clock != trace.ClockNone {
		p.addTiming(loaded)
	}
	return p
}

func (p *Profile) countKinds(loaded *workload.Workload) {
	// A trace has few mixes of these, so one count a request serves for all.
	mixes := map[[8]string]int{}
	for r := range loaded.Scan {
		marker := cmp.Or(trace.Marker(r.Recorded.Prompt, r.Recorded.Cached), result.UnknownCache)
		mixes[[...]string{r.Mode, r.APIName(), r.Model, r.Class, r.Source, r.Recorded.Outcome, r.Skip, marker}]++
	}
	for i, tally := range []*map[string]int{&p.Modes, &p.APIs, &p.Models, &p.Classes, &p.Sources, &p.Outcomes, &p.Skips, &p.Cache} {
		*tally = map[string]int{}
		for mix, n := range mixes {
			(*tally)[mix[i]] += n
		}
		delete(*tally, "")
	}
}

func (p *Profile) addLengths(loaded *workload.Workload) {
	sample := func() stats.Sample { return make(stats.Sample, 0, loaded.Len()) }
	prompt, output, ttft, e2e := sample(), sample(), sample(), sample()
	var hits, looked int
	turns := make(stats.Sample, loaded.Sessions)
	for r := range loaded.Scan {
		recorded := r.Recorded
		turns[r.Session.Index]++
		prompt.AddCount(recorded.Prompt)
		output.AddCount(recorded.Output)
		if recorded.Prompt == nil {
			p.WithoutUsage++
		} else if recorded.Cached != nil {
			hits, looked = hits+*recorded.Cached, looked+*recorded.Prompt
		}
		if recorded.Outcome == trace.OK {
			ttft.Add(recorded.TTFTMillis)
			e2e.Add(recorded.E2EMillis)
		}
	}
	if len(prompt) > 0 {
		p.PromptTokens = new(int(prompt.Sum()))
	}
	if len(output) > 0 {
		p.OutputTokens = new(int(output.Sum()))
	}
	p.CachedShare = stats.Ratio(hits, looked)
	p.Prompt, p.Output, p.Turns, p.TTFT, p.E2E = prompt.Describe(), output.Describe(), turns.Describe(), ttft.Describe(), e2e.Describe()
}

func (p *Profile) addTiming(loaded *workload.Workload) {
	demands := make([]schedule.Demand, 0, loaded.Len())
	starts, ends := make([]time.Duration, 0, loaded.Len()), make([]time.Duration, 0, loaded.Len())
	for r := range loaded.Scan {
		if demands = append(demands, schedule.DemandOf(r)); r.Duration() > 0 {
			starts, ends = append(starts, r.Arrival), append(ends, r.Arrival+r.Duration())
		}
	}
	origin := demands[0].Arrival
	span := demands[len(demands)-1].Arrival - origin
	if loaded.Clock == trace.ClockUTC {
		p.Start = new(time.UnixMicro(origin.Microseconds()).UTC())
	}
	paused := loaded.Pauses.Within(origin, origin+span)
	p.Duration, p.Paused = new(span.Seconds()), paused.Seconds()
	p.RequestRate = stats.Ratio(float64(len(demands)-1), (span - paused).Seconds())
	p.PeakOpen = peakOpen(starts, ends)
	for _, length := range peakLengths {
		if length >= span {
			break
		}
		for _, by := range []string{schedule.ByTokens, schedule.ByRequests} {
			w := schedule.Busiest(demands, length, by)
			p.Peaks = append(p.Peaks, Peak{length.Seconds(), by, (w.Start - origin).Seconds(), w.Requests, w.Tokens})
		}
	}
}

func peakOpen(starts, ends []time.Duration) *int {
	if len(starts) == 0 {
		return nil
	}
	slices.Sort(ends)
	most, ended := 0, 0
	for i, start := range starts {
		for ends[ended] <= start {
			ended++
		}
		most = max(most, i+1-ended)
	}
	return &most
}
