package server

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tokentape/tokentape/internal/trace"
)

// triesPerReplica leaves a replica about one chance in 100,000 of being passed over by a router that hashes or draws lots.
const triesPerReplica = 12

// Spreader brings prompts to every replica through their router, by sending each again
// under other sessions. A replica misses a prompt only once, so the misses count them.
type Spreader struct {
	Replicas int
	// Verified counts the prompts that the hits have shown on every replica, and Short those
	// that got to fewer, at worst to Reached. No more is tried once those are the majority.
	Verified, Short, Reached int

	sessions []string // that have each led to another replica
	serial   int
}

// Send makes a call until every replica has had it, or it fails. Misses
// are counted only for a prompt that is new.
func (s *Spreader) Send(session string, isNew bool, call func(session string) *Answer) {
	if s.Short > s.Verified {
		return
	}
	var tried []string
	var cached []int
	for n := range triesPerReplica * s.Replicas {
		if !isNew && n == s.Replicas {
			return
		}
		next := fmt.Sprintf("%s-%d", session, s.serial)
		if s.serial++; n < len(s.sessions) {
			next = s.sessions[n]
		}
		a := call(next)
		if a.Outcome != trace.OK {
			return
		}
		tried, cached = append(tried, next), append(cached, *cmp.Or(a.Usage.Cached, new(0)))
		switch missed := misses(tried, cached); {
		case len(missed) >= s.Replicas:
			s.sessions, s.Verified = missed, s.Verified+1
			return
		case len(missed) == 0 && n >= s.Replicas:
			return // one of these was a repeat, and it does not show
		}
	}
	s.Short++
	s.Reached = min(cmp.Or(s.Reached, s.Replicas), len(misses(tried, cached)))
}

// misses needs no block size: a hit is the highest count that the same prompt has had.
func misses(sessions []string, cached []int) (missed []string) {
	hit := slices.Max(cached)
	for i, tokens := range cached {
		if tokens < hit {
			missed = append(missed, sessions[i])
		}
	}
	return missed
}
