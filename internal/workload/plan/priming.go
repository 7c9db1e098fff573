package plan

import (
	"cmp"
	"time"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/keyset"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/workload/filler"
	"github.com/tokentape/tokentape/internal/workload/schedule"
)

// Priming is the one-token requests that put in the cache what a warm or hot run
// declares to be there.
type Priming struct {
	// Unbounded is set if the cache's size is unknown, so that the past is taken never to be evicted.
	Unbounded bool
	// ColdPasses is set if the cache cannot hold what the later passes of a loop would find in it.
	ColdPasses bool
	// LeftToRouter is set if a hot run's prompts are too many for each replica to hold them all.
	LeftToRouter bool
	// Leeway is the most prompt tokens that may be open at once, since open requests end in any
	// order and theirs decides what is evicted. It is zero if nothing will be evicted.
	Leeway int

	plan    *Plan
	primers []primer
	count   int   // of the requests that it is for
	past    *Plan // of which the cache holds the requests from oldest on; nil if there is none
	oldest  int
}

// primer is the start of one of the run's requests, or else ballast.
type primer struct {
	position int32 // in the schedule
	keep     int32 // tokens of its text; zero is all
	ballast  int32 // tokens of filler, sent to that request's API and model
	reach    Reach
}

// Scope limits what is primed.
type Scope struct {
	Until time.Duration // only for the requests that are due by then, if it is set
	// IgnorePast primes as if the window were the whole trace and the cache unlimited,
	// as was done for a shard plan that has no cache size.
	IgnorePast bool
}

func (s Scope) covers(in *schedule.Schedule, position int) bool {
	return position < in.Len() && (s.Until == 0 || in.Due(position) <= s.Until)
}

// Priming works out what to prime. The result serves every repeat of the plan.
func (p *Plan) Priming(scope Scope) *Priming {
	count := p.Schedule.Len()
	if scope.Until > 0 {
		count = p.Schedule.FirstAfter(scope.Until)
	}
	switch p.Cache {
	case CacheWarm:
		priming := p.steady(min(count, p.Schedule.PassLen()), scope)
		priming.count = count
		return priming
	case CacheHot:
		return &Priming{plan: p, primers: p.everyPrompt(count), count: count}
	}
	return &Priming{plan: p}
}

// everyPrompt leaves out those that an earlier one covers.
func (p *Plan) everyPrompt(count int) (primers []primer) {
	var covered keyset.Set
	for i := range count {
		r := p.Request(i)
		if r.Skipped() {
			continue
		}
		path := r.Steps().Kept()
		if covered.Has(path[len(path)-1].Key) {
			continue
		}
		for _, step := range path {
			covered.Add(step.Key)
		}
		primers = append(primers, primer{position: int32(i)})
	}
	return primers
}

// For returns the same priming under the salt of another repeat.
func (g Priming) For(repeat *Plan) *Priming {
	g.plan = repeat
	return &g
}

// Requests yields the requests to send, in order.
func (g *Priming) Requests(yield func(*Request) bool) {
	for n, p := range g.primers {
		r := g.plan.Request(int(p.position))
		for _, request := range r.primers(p, n) {
			if request.Reach = p.reach; !yield(request) {
				return
			}
		}
	}
}

// Prefixes yields those of the requests that hold the run's own text.
func (g *Priming) Prefixes(yield func(*Request) bool) {
	for r := range g.Requests {
		if r.ballast == nil && !yield(r) {
			return
		}
	}
}

func (r *Request) primers(p primer, serial int) []*Request {
	switch {
	case r.Skipped():
		return nil
	case p.ballast > 0:
		return r.ballastOf(int(p.ballast), serial)
	case p.keep > 0:
		return []*Request{r.cutAt(int(p.keep))}
	}
	return []*Request{{Item: r.Item, Variant: r.Variant, Output: 1, plan: r.plan}}
}

// cutAt is a one-token request for the first tokens of this one's text.
func (r *Request) cutAt(keep int) *Request {
	v := r.Variant
	if v.Cut {
		keep = min(keep, v.Keep)
	}
	v.Cut, v.Keep, v.Primes = true, keep, true
	return &Request{Item: r.Item, Variant: v, Output: 1, plan: r.plan}
}

func (r *Request) canPrime(keep int) bool {
	return keep >= r.plan.Target.Block() && (r.Markable || !r.Text)
}

// ballast is filler that no other request shares.
type ballast struct {
	tokens int
	seed   uint64
}

// Cached is a priming request's prompt, as it is left in a cache.
func (r *Request) Cached() cachemodel.Prompt {
	if b := r.ballast; b != nil {
		return cachemodel.Prompt{{Key: b.seed, End: b.tokens}}
	}
	return r.Steps().Prompt()
}

// longestBallast keeps each request quick, since attention grows with the square of a prompt.
const longestBallast = 4096

// ballastOf divides some tokens among requests that fit the context, and of which a few at once fit the cache.
func (r *Request) ballastOf(tokens, serial int) (requests []*Request) {
	target := &r.plan.Target
	context := cmp.Or(target.model(r.Model).Context, longestBallast)
	most := min(max(longestBallast, 4*target.Block()), context*3/4, max(target.CacheTokens/8, target.Block()))
	count := (tokens + most - 1) / most
	for n := range count {
		b := &ballast{tokens / count, mix.Of(r.plan.Salt, uint64(serial), uint64(n))}
		requests = append(requests, &Request{Item: r.Item, Output: 1, plan: r.plan, ballast: b})
	}
	return requests
}

func (b *ballast) body(to *api.API) []byte { return to.Prompt(filler.Text(b.tokens, b.seed)).Encode() }
