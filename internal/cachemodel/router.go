package cachemodel

import (
	"math/rand/v2"
	"slices"

	"github.com/tokentape/tokentape/internal/base/mix"
)

// Routings.
const (
	RoundRobin  = "round-robin"
	Random      = "random"
	LeastLoaded = "least-loaded" // the fewest open requests
	BySession   = "session"      // a hash of the session
	ByPrefix    = "prefix"       // as the cache_aware policy of vLLM's router
)

// Routings lists them.
var Routings = []string{RoundRobin, Random, LeastLoaded, BySession, ByPrefix}

// The defaults of vLLM's router.
const (
	goodMatch      = 0.3 // of a prompt
	imbalanceOpen  = 64  // more open requests than the idlest replica has,
	imbalanceRatio = 1.5 // and so many times as many
)

// routerMemory is how many tokens vLLM's router remembers of what it sent to each replica.
const routerMemory = 1 << 22

// Router chooses a replica for each request. It cannot see the replicas' caches, and
// knows only what it has sent them.
type Router struct {
	// TakesTurns spreads requests over the replicas that suit them equally. Without it, routing
	// by prefix takes the first, as vLLM's router does.
	TakesTurns bool

	routing string
	open    []int
	turn    int
	random  *rand.Rand
	seed    uint64
	sent    []*Tiered
	matched []int // of the prompt in hand, by replica
}

// NewRouter takes one of the Routings. It remembers at least as much as each replica's cache
// can hold, which is without limit if that is zero.
func NewRouter(routing string, replicas, cacheTokens int, seed uint64) *Router {
	r := &Router{routing: routing, open: make([]int, replicas), matched: make([]int, replicas), random: rand.New(rand.NewPCG(seed, 1)), seed: seed}
	if cacheTokens > 0 {
		cacheTokens = max(cacheTokens, routerMemory)
	}
	for range replicas {
		r.sent = append(r.sent, NewTiered(cacheTokens, 0, 1))
	}
	return r
}

// Route returns a request's replica. It is open there until [Router.Done].
func (r *Router) Route(prompt Prompt, session uint64) (replica int) {
	switch {
	case len(r.open) == 1:
	case r.routing == RoundRobin:
		replica, r.turn = r.turn, (r.turn+1)%len(r.open)
	case r.routing == Random:
		replica = r.random.IntN(len(r.open))
	case r.routing == BySession:
		replica = int(mix.Of(r.seed, session) % uint64(len(r.open)))
	case r.routing == ByPrefix:
		replica = r.byPrefix(prompt)
	default:
		replica = r.leastLoaded(0, true)
	}
	r.open[replica]++
	return replica
}

// Done ends a request.
func (r *Router) Done(replica int) { r.open[replica]-- }

// leastLoaded chooses among the replicas that have matched so many tokens.
func (r *Router) leastLoaded(matched int, inTurn bool) int {
	best, first := -1, 0
	if inTurn {
		first = r.turn
	}
	for i := range r.open {
		i = (first + i) % len(r.open)
		if r.matched[i] >= matched && (best < 0 || r.open[i] < r.open[best]) {
			best = i
		}
	}
	if matched == 0 {
		r.turn = best + 1
	}
	return best
}

func (r *Router) byPrefix(prompt Prompt) int {
	for i, sent := range r.sent {
		r.matched[i] = sent.Match(prompt)
	}
	best := slices.Max(r.matched)
	least, most := slices.Min(r.open), slices.Max(r.open)
	unbalanced := most-least > imbalanceOpen && float64(most) > imbalanceRatio*float64(least)
	if unbalanced || float64(best) <= goodMatch*float64(prompt.Tokens()) {
		best = 0
	}
	replica := r.leastLoaded(best, r.TakesTurns)
	_, _, lease := r.sent[replica].Start(prompt)
	r.sent[replica].Release(lease)
	return replica
}
