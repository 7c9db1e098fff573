package fit

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/predict/engine"
)

// Where a limit came from.
const (
	FromFlag    = "flag"
	FromRecord  = "recorded" // a run's contract, or a trace's cached counts
	FromMisses  = "misses"   // the age at which a trace's prefixes stop hitting
	FromTimings = "timings"  // requests waited whenever it was reached
	FromProfile = "profile"  // a flag, when the profile was fitted
	FromDefault = "default"  // vLLM's
)

// Setting is a limit, and where it came from.
type Setting struct {
	Value int    `json:"value"`
	From  string `json:"from"`
}

// Settings are the limits of the measured replicas. A cache of zero tokens has no limit.
type Settings struct {
	CacheTokens   Setting `json:"cache_tokens"`
	BlockSize     Setting `json:"block_size"`
	MaxSeqs       Setting `json:"max_num_seqs"`
	BatchedTokens Setting `json:"max_num_batched_tokens"`
}

// defaults are vLLM's on a GPU of under 70 GiB. No size of cache is usual.
func defaults() Settings {
	return Settings{Setting{0, FromDefault}, Setting{cachemodel.DefaultBlockSize, FromDefault}, Setting{256, FromDefault}, Setting{2048, FromDefault}}
}

// On larger GPUs, vLLM's defaults are these.
const largeSeqs, largeBatch, largestBatch = 1024, 8192, 16384

// Limits are their values alone.
func (s Settings) Limits() engine.Limits {
	return engine.Limits{CacheTokens: s.CacheTokens.Value, BlockSize: s.BlockSize.Value, MaxSeqs: s.MaxSeqs.Value, BatchedTokens: s.BatchedTokens.Value}
}

// Hints are what the limits may have been, the likeliest first. A flag can as well
// describe another server than the measured one, so the timings have the last word.
type Hints struct{ CacheTokens, BlockSize, MaxSeqs, BatchedTokens []Setting }

// Likeliest takes the first of each, and else the default.
func (h Hints) Likeliest() Settings {
	first := func(hints []Setting, usual Setting) Setting { return append(slices.Clip(hints), usual)[0] }
	usual := defaults()
	return Settings{first(h.CacheTokens, usual.CacheTokens), first(h.BlockSize, usual.BlockSize), first(h.MaxSeqs, usual.MaxSeqs), first(h.BatchedTokens, usual.BatchedTokens)}
}

// A level is how much of something was in use as each request got its first token.
type level []int

// levels counts only the requests that are decoding, since only they are known to be admitted.
func (d *data) levels() (requests, seats, tokens level) {
	for _, w := range d.windows {
		var running []*Request
		for _, r := range w.byFirstToken() {
			running = append(slices.DeleteFunc(running, func(o *Request) bool { return o.End <= r.First }), r)
			var seated, held int
			for _, o := range running {
				seated += int(o.Replies)
				held += o.computed() + int(o.Replies*o.generatedBy(r.First))
			}
			requests, seats, tokens = append(requests, len(running)), append(seats, seated), append(tokens, held)
		}
	}
	slices.Sort(requests)
	slices.Sort(seats)
	slices.Sort(tokens)
	return requests, seats, tokens
}

func (w *window) byFirstToken() (requests []*Request) {
	for i := range w.requests {
		if r := &w.requests[i]; r.streamed() {
			requests = append(requests, r)
		}
	}
	slices.SortFunc(requests, func(a, b *Request) int { return cmp.Compare(a.First, b.First) })
	return requests
}

// peak leaves out the few that the network's delays can make look higher.
func (l level) peak() int {
	if len(l) == 0 {
		return 0
	}
	return l[len(l)*97/100]
}

// plateau reports whether so many requests began near the peak that it may be a limit.
func (l level) plateau() bool { return len(l) > 0 && 20*l[len(l)*85/100] >= 19*l.peak() }

// possible drops the hints that the timings rule out.
func (l level) possible(hints []Setting) []Setting {
	return slices.DeleteFunc(slices.Clone(hints), func(s Setting) bool { return s.Value > 0 && 10*s.Value < 9*l.peak() })
}

// clearly is by how much a less likely choice must lower the loss to be taken.
const clearly = 3.0

// inOrder puts the usual value before flags that are likelier to ask "what if": those of a
// list, whose order must not matter, and any below a floor.
func inOrder(hints []Setting, usual Setting, floor int) []Setting {
	flags := slices.DeleteFunc(slices.Clone(hints), func(s Setting) bool { return s.From != FromFlag })
	if len(flags) == 0 || len(flags) == 1 && flags[0].Value >= floor {
		return append(slices.Clip(hints), usual)
	}
	slices.SortFunc(flags, func(a, b Setting) int { return b.Value - a.Value })
	others := slices.DeleteFunc(slices.Clone(hints), func(s Setting) bool { return s.From == FromFlag })
	return slices.Concat(others, []Setting{usual}, flags)
}

// candidates are the limits that the timings allow, the likeliest first.
func (d *data) candidates(hints Hints) Hints {
	requests, seats, tokens := d.levels()
	usual := defaults()
	c := Hints{
		BlockSize: hints.BlockSize,
		// A request's replies get their seats one by one, so only whole requests rule a limit out.
		MaxSeqs:       requests.possible(append(inOrder(hints.MaxSeqs, usual.MaxSeqs, 0), Setting{largeSeqs, FromDefault})),
		CacheTokens:   tokens.possible(inOrder(hints.CacheTokens, usual.CacheTokens, 0)),
		BatchedTokens: inOrder(hints.BatchedTokens, usual.BatchedTokens, usual.BatchedTokens.Value),
	}
	if seats.plateau() || len(c.MaxSeqs) == 0 {
		c.MaxSeqs = append(c.MaxSeqs, Setting{seats.peak(), FromTimings})
	}
	// Cached tokens take room too, and it is not known how many requests shared them.
	if tokens.plateau() && d.cachedShare() < 0.05 {
		// The level leaves out the prompts under way, and the room that nothing fitted.
		c.CacheTokens = append(c.CacheTokens, Setting{tokens.peak() * 102 / 100, FromTimings}, Setting{tokens.peak() * 106 / 100, FromTimings})
	}
	return c
}

// seatsThatHelp finds a limit that no plateau shows, as when unstreamed requests hold seats too.
// It tries the round numbers, up to one that no request waits for.
func (d *data) seatsThatHelp(m model) (found []Setting) {
	least := d.loss(m, shown) - clearly
	for seats := 1; seats < m.settings.MaxSeqs.Value; seats += max(1, 1<<bits.Len(uint(seats))/4) {
		tried := m
		tried.settings.MaxSeqs.Value = seats
		if tried = d.play(tried, m.Costs); slices.Equal(tried.misses, m.misses) {
			break
		}
		if loss := min(d.loss(tried, shown), d.loss(d.play(tried, m.belief.value), shown)); loss < least {
			least, found = loss, []Setting{{seats, FromTimings}}
		}
	}
	return found
}

// A limit picks one of the settings.
type limit func(*Settings) *Setting

func maxSeqs(s *Settings) *Setting       { return &s.MaxSeqs }
func cacheTokens(s *Settings) *Setting   { return &s.CacheTokens }
func batchedTokens(s *Settings) *Setting { return &s.BatchedTokens }

// tryLimit keeps the model's value of a limit, unless another fits clearly better.
func (d *data) tryLimit(best model, which limit, others []Setting) model {
	for _, other := range others {
		settings := best.settings
		if was := which(&settings); was.From == FromRecord || was.Value == other.Value {
			continue
		}
		*which(&settings) = other
		rival := d.refit(best, settings)
		if d.clearlyBetter(rival, best) { // or it has only found better costs
			best = d.better(best, d.refit(rival, best.settings))
		}
		if d.clearlyBetter(rival, best) {
			best = rival
		}
	}
	return best
}

// refit also starts from the first guess, since costs that made up for a wrong limit are a bad start.
func (d *data) refit(m model, settings Settings) model {
	before := m.misses
	m.settings = settings
	if m = d.play(m, m.Costs); slices.Equal(m.misses, before) {
		return m
	}
	return d.refine(d.better(m, d.play(m, m.belief.value)), shown, mostRounds/2)
}

// clearlyBetter needs the requests that were held out to agree.
func (d *data) clearlyBetter(a, b model) bool {
	return d.loss(a, shown) < d.loss(b, shown)-clearly && d.loss(a, heldOut) < d.loss(b, heldOut)-clearly/2
}

func (d *data) better(a, b model) model {
	if d.loss(b, shown) < d.loss(a, shown) {
		return b
	}
	return a
}

func (d *data) cachedShare() float64 {
	var cached, prompt float64
	for _, r := range d.readings {
		cached, prompt = cached+float64(r.Cached), prompt+float64(r.Prompt)
	}
	return cached / max(1, prompt)
}
