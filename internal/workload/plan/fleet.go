package plan

import (
	"cmp"
	"slices"

	"github.com/tokentape/tokentape/internal/base/keyset"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/cachemodel"
)

// Reach is where a priming request goes when the target has several replicas.
type Reach uint8

// Reaches.
const (
	Routed     Reach = iota // where the router sends it, so that the router knows of it
	Everywhere              // to each replica, none of which holds it yet
	Refresh                 // to each again, for its place in the order of eviction
)

// assumedReplicaCache bounds what a hot run copies to replicas that do not tell their size.
const assumedReplicaCache = 1 << 20

// Over returns the priming of a target with so many replicas. Every primer still
// goes through the router, and those for what all replicas would hold are added.
func (g Priming) Over(replicas int) *Priming {
	if replicas < 2 || len(g.primers) == 0 {
		return &g
	}
	g.Leeway = 0         // a router that goes by load uses no more replicas than there are open requests
	sessions := replicas // fewer cannot have brought a prefix to every replica
	if g.plan.Cache == CacheHot {
		if g.fits(cmp.Or(g.plan.Target.CacheTokens/replicas, assumedReplicaCache)) {
			g.primers = g.allEverywhere()
			return &g
		}
		g.LeftToRouter, sessions = true, 2
	}
	g.primers = g.sharedEverywhere(g.sharedBy(sessions))
	return &g
}

// text is what a primer leaves of the run's own prompts.
func (g *Priming) text(p primer) cachemodel.Prompt {
	r := g.plan.Request(int(p.position))
	if p.ballast > 0 || r.Skipped() {
		return nil
	}
	return r.primers(p, 0)[0].Steps().Kept().Prompt()
}

// fits reports whether one cache holds all that is primed, and the replies to it.
func (g *Priming) fits(room int) bool {
	var held cachemodel.Unlimited
	for _, p := range g.primers {
		prompt := g.text(p)
		if room -= prompt.Tokens() - held.Add(prompt) + g.plan.Request(int(p.position)).MostOutput(); room < 0 {
			return false
		}
	}
	return true
}

func (g *Priming) allEverywhere() (primers []primer) {
	for _, p := range g.primers {
		primers = append(primers, primer{position: p.position, reach: Everywhere}, p)
	}
	return primers
}

// sharedBy finds the primed steps that at least so many sessions use, in the run or in the past that the cache still holds.
func (g *Priming) sharedBy(sessions int) func(step uint64) bool {
	var primed, used, usedIn keyset.Set
	for _, p := range g.primers {
		for _, step := range g.text(p) {
			primed.Add(step.Key)
		}
	}
	others := map[uint64]int{} // sessions after the first, which most steps never have
	note := func(r *Request) {
		if r.Skipped() {
			return
		}
		for _, step := range r.Steps().Prompt() {
			if !primed.Has(step.Key) {
				return
			}
			if others[step.Key] < sessions-1 && usedIn.Add(mix.Of(step.Key, r.Session.Key, uint64(r.Copy))) && !used.Add(step.Key) {
				others[step.Key]++
			}
		}
	}
	for i := range g.count {
		note(g.plan.Request(i))
	}
	for i := g.oldest; g.past != nil && i < g.past.Schedule.Len(); i++ {
		if r := g.past.Request(i); r.Served() {
			note(r)
		}
	}
	return func(step uint64) bool { return others[step] == sessions-1 }
}

// sharedEverywhere puts each shared prefix before the first primer that holds it, while
// a miss still shows a new replica, and again after the last, which is its age.
func (g *Priming) sharedEverywhere(shared func(step uint64) bool) (primers []primer) {
	type use struct {
		primer
		first, last int
	}
	uses, endsIn := map[uint64]*use{}, make([]*use, len(g.primers))
	block := g.plan.Target.Block()
	var spread cachemodel.Unlimited
	for n, p := range g.primers {
		prompt := g.text(p)
		if end := slices.IndexFunc(prompt, func(s cachemodel.Step) bool { return !shared(s.Key) }); end >= 0 {
			prompt = prompt[:end]
		}
		if len(prompt) == 0 {
			continue
		}
		tip := prompt[len(prompt)-1].Key
		if uses[tip] == nil {
			r := g.plan.Request(int(p.position))
			keep := r.Steps().Words(prompt.Tokens())
			if !r.canPrime(keep) || spread.Match(prompt)/block == prompt.Tokens()/block {
				continue
			}
			spread.Add(prompt)
			uses[tip] = &use{primer: primer{position: p.position, keep: int32(keep)}, first: n}
		}
		uses[tip].last, endsIn[n] = n, uses[tip]
	}
	for n, p := range g.primers {
		switch u := endsIn[n]; {
		case u != nil && n == u.first:
			primers = append(primers, primer{position: u.position, keep: u.keep, reach: Everywhere}, p)
		case u != nil && n == u.last:
			primers = append(primers, p, primer{position: u.position, keep: u.keep, reach: Refresh})
		default:
			primers = append(primers, p)
		}
	}
	return primers
}
