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
	// UncachedTokens is what the server computed of the prompts, in the requests where it told.
	UncachedTokens *int `json:"uncached_tokens"`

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

	By     string  `json:"by,omitempty"`
	Groups []Group `json:"groups,omitempty"`
}

// Peak is the busiest window of one length, as "replay --peak" would choose it.
type Peak struct {
	Length   float64    `json:"length_s"`
	By       string     `json:"by"`
	From     float64    `json:"from_s"`
	Requests int        `json:"requests"`
	Tokens   int        `json:"tokens"`
	Start    *time.Time `json:"start"`
}

var peakLengths = []time.Duration{10 * time.Second, time.Minute, 15 * time.Minute, time.Hour}

// Describe profiles a workload.
func Describe(loaded *workload.Workload, warnings []string) *Profile {
	return DescribeSome(loaded, warnings, nil, "")
}

// DescribeSome profiles the requests with some indexes, or all if those are nil, and
// each group of them if by is one of [Groupings].
func DescribeSome(loaded *workload.Workload, warnings []string, indexes []int, by string) *Profile {
	whole := &part{loaded: loaded, indexes: indexes}
	groups := whole.divide(by)
	whole.addReuse(groups)
	p := whole.describe()
	p.Warnings = append(append(p.Warnings, warnings...), loaded.Warnings()...)
	p.addGroups(by, groups)
	return p
}

// part is some of a workload's requests.
type part struct {
	loaded       *workload.Workload
	name         string
	indexes      []int // nil for all
	reused, sent int
}

func (s *part) Scan(yield func(*workload.Request) bool) { s.loaded.ScanSome(s.indexes)(yield) }

func (s *part) Len() int {
	if s.indexes == nil {
		return s.loaded.Len()
	}
	return len(s.indexes)
}

func (s *part) describe() *Profile {
	p := &Profile{
		Requests: s.Len(), Dropped: s.loaded.Dropped, Hash: s.loaded.Hash,
		PrefixReuse: stats.Ratio(s.reused, s.sent), Peaks: []Peak{}, Warnings: []string{},
	}
	p.countKinds(s)
	p.addLengths(s)
	if s.Len() > 0 && s.loaded.Clock != trace.ClockNone {
		p.addTiming(s)
	}
	return p
}

func (p *Profile) countKinds(s *part) {
	// A trace has few mixes of these, so one count a request serves for all.
	mixes := map[[8]string]int{}
	for r := range s.Scan {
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

func (p *Profile) addLengths(s *part) {
	sample := func() stats.Sample { return make(stats.Sample, 0, s.Len()) }
	prompt, output, ttft, e2e := sample(), sample(), sample(), sample()
	var hits, looked int
	sessions := make([]int32, 0, s.Len())
	for r := range s.Scan {
		recorded := r.Recorded
		sessions = append(sessions, int32(r.Session.Index))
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
	if p.CachedShare = stats.Ratio(hits, looked); looked > 0 {
		p.UncachedTokens = new(looked - hits)
	}
	turns := countEach(sessions)
	p.Sessions = len(turns)
	p.Prompt, p.Output, p.Turns, p.TTFT, p.E2E = prompt.Describe(), output.Describe(), turns.Describe(), ttft.Describe(), e2e.Describe()
}

// countEach returns how often each of some values occurs.
func countEach(values []int32) (counts stats.Sample) {
	slices.Sort(values)
	for i, v := range values {
		if i == 0 || v != values[i-1] {
			counts = append(counts, 0)
		}
		counts[len(counts)-1]++
	}
	return counts
}

func (p *Profile) addTiming(s *part) {
	demands := make([]schedule.Demand, 0, s.Len())
	starts, ends := make([]time.Duration, 0, s.Len()), make([]time.Duration, 0, s.Len())
	for r := range s.Scan {
		if demands = append(demands, schedule.DemandOf(r)); r.Duration() > 0 {
			starts, ends = append(starts, r.Arrival), append(ends, r.Arrival+r.Duration())
		}
	}
	origin := demands[0].Arrival
	span := demands[len(demands)-1].Arrival - origin
	p.Start = s.loaded.Date(origin)
	paused := s.loaded.Pauses.Within(origin, origin+span)
	p.Duration, p.Paused = new(span.Seconds()), paused.Seconds()
	p.RequestRate = stats.Ratio(float64(len(demands)-1), (span - paused).Seconds())
	p.PeakOpen = peakOpen(starts, ends)
	for _, length := range peakLengths {
		if length >= span {
			break
		}
		for _, by := range []string{schedule.ByTokens, schedule.ByRequests} {
			w := schedule.Busiest(demands, length, by)
			p.Peaks = append(p.Peaks, Peak{length.Seconds(), by, (w.Start - s.loaded.Request(0).Arrival).Seconds(), w.Requests, w.Tokens, s.loaded.Date(w.Start)})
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
