package predict

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/predict/engine"
	"github.com/tokentape/tokentape/replay/result"
)

// Hits is what the caches would do.
type Hits struct {
	CachedShare *float64 `json:"cached_share"`
	// OffloadedShare is the part of CachedShare that comes from the CPU tier.
	OffloadedShare *float64 `json:"offloaded_share"`
	// Imbalance is the tokens that the busiest replica computes, over the mean of all.
	Imbalance *float64 `json:"imbalance"`
	// ByClass has the cached share of each class, and is empty if no request has one.
	ByClass map[string]*float64 `json:"cached_share_by_class"`

	largest []string // classes, by their prompt tokens
}

// A ledger adds up the outcomes of one run.
type ledger struct {
	*traffic
	prompt, cached []int // by class
	loaded         int
	computed       []int // by replica
}

func (t *traffic) newLedger(d *engine.Deployment) *ledger {
	return &ledger{traffic: t, prompt: make([]int, len(t.classes)), cached: make([]int, len(t.classes)), computed: make([]int, d.Fleet)}
}

func (l *ledger) add(o *engine.Outcome) {
	job, class := &l.jobs.Jobs[o.Job], l.classOf[o.Job]
	if o.GaveUp {
		return
	}
	l.prompt[class] += int(job.Tokens)
	l.cached[class] += o.Cached
	l.loaded += o.Loaded
	l.computed[o.Replica] += int(job.Tokens) - o.Cached + int(job.Output)*int(job.Replies)
}

func sum(counts []int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

func (l *ledger) hits() Hits {
	h := Hits{
		CachedShare: stats.Ratio(sum(l.cached), sum(l.prompt)), OffloadedShare: stats.Ratio(l.loaded, sum(l.prompt)),
		Imbalance: stats.Ratio(slices.Max(l.computed)*len(l.computed), sum(l.computed)), ByClass: map[string]*float64{},
	}
	if len(l.classes) == 1 && l.classes[0] == "" {
		return h
	}
	places := map[string]int{}
	for i, name := range l.classes {
		places[cmp.Or(name, result.Unnamed)] = i
	}
	var cached, prompt int
	h.largest = evaluate.Largest(places, func(i int) int { return l.prompt[i] })
	for n, name := range h.largest {
		i := places[name]
		if n < result.MaxGroups {
			h.ByClass[name] = stats.Ratio(l.cached[i], l.prompt[i])
			continue
		}
		cached, prompt = cached+l.cached[i], prompt+l.prompt[i]
		h.ByClass[result.Others] = stats.Ratio(cached, prompt)
	}
	return h
}

// instant serves each request at once.
func (t *traffic) instant(ctx context.Context, d engine.Deployment) (Hits, error) {
	d.Primers = t.primers(&d)
	l := t.newLedger(&d)
	err := engine.Instant(ctx, &t.jobs, d, l.add)
	return l.hits(), err
}

// Enough is the size beyond which more cache buys little, for the first scenario's traffic,
// fleet and routing. It has no CPU tier, and leaves out the room that running requests take.
type Enough struct {
	CacheTokens int     `json:"cache_tokens"` // of each replica
	CachedShare float64 `json:"cached_share"`
	// Unlimited is the cached share without any eviction.
	Unlimited float64 `json:"unlimited_share"`
}

const (
	// nearlyAll is how much of an unlimited cache's hits is enough.
	nearlyAll = 0.95
	// fewHits is a cached share that no size is worth naming for.
	fewHits = 0.005
	// closeSizes is the ratio at which the search for a size ends.
	closeSizes = 1.15
	// hugeCache is the size at which it gives up.
	hugeCache = 1 << 40
)

func (t *traffic) shareAt(ctx context.Context, d engine.Deployment, tokens int) (float64, error) {
	d.CacheTokens, d.OffloadTokens = tokens, 0
	h, err := t.instant(ctx, d)
	return *cmp.Or(h.CachedShare, new(0.0)), err
}

// sizes returns the least that a replica's cache can be, and a size that holds all the requests.
func (t *traffic) sizes() (least, most int) {
	for _, job := range t.jobs.Jobs {
		tokens := int(job.Tokens) + int(job.Output)*int(job.Replies)
		least, most = max(least, tokens), most+tokens
	}
	return least, most
}

// enough returns nil if the prompts share next to nothing.
func (t *traffic) enough(ctx context.Context, d engine.Deployment, known []*Scenario) (*Enough, error) {
	unlimited, err := t.shareAt(ctx, d, 0)
	if err != nil || unlimited < fewHits {
		return nil, err
	}
	tooSmall, most := t.sizes()
	e := &Enough{CacheTokens: math.MaxInt, Unlimited: unlimited}
	note := func(tokens int, share float64) {
		if share < nearlyAll*unlimited {
			tooSmall = max(tooSmall, tokens)
		} else if tokens < e.CacheTokens {
			e.CacheTokens, e.CachedShare = tokens, share
		}
	}
	for _, s := range known {
		if s.Summary == nil && s.traffic == t && s.Fleet == d.Fleet && s.Routing == d.Routing && s.OffloadTokens == 0 && s.CacheTokens != nil {
			note(*s.CacheTokens, *cmp.Or(s.CachedShare, new(0.0)))
		}
	}
	// A warm cache must also hold what came between a prefix's last use and the run.
	for tokens := most; e.CacheTokens > tokens; tokens *= 2 {
		share, err := t.shareAt(ctx, d, tokens)
		if err != nil || tokens > hugeCache {
			return nil, err
		}
		note(tokens, share)
	}
	for float64(e.CacheTokens) > closeSizes*float64(tooSmall) {
		tokens := roundSize(math.Sqrt(float64(tooSmall) * float64(e.CacheTokens)))
		if tokens <= tooSmall || tokens >= e.CacheTokens {
			break
		}
		share, err := t.shareAt(ctx, d, tokens)
		if err != nil {
			return nil, err
		}
		note(tokens, share)
	}
	return e, nil
}

// roundSize keeps two significant digits.
func roundSize(tokens float64) int {
	unit := math.Pow(10, max(0, math.Floor(math.Log10(tokens))-1))
	return int(math.Round(tokens/unit) * unit)
}
