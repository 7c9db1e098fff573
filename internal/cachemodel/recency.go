package cachemodel

import "github.com/tokentape/tokentape/internal/base/compact"

// Recency tells how large a cache must be to still hold each part of a prompt, and so
// answers for every size at once. It evicts in the order that [Bounded] does, if
// requests end in the order in which they came.
type Recency struct {
	steps *compact.Map // by key: its place in uses
	uses  []stepUses
	// held is a Fenwick tree of the tokens that each request was the last to use.
	held  []int
	total int
}

type stepUses struct {
	firstTag int32
	last     int32 // counts the requests from one
}

// Age is a stretch of a prompt that was seen before.
type Age struct {
	From, To int // tokens
	// Distance is the room that all else takes which is to be evicted after its first token.
	Distance int
	// Tag is that of the request which first sent it.
	Tag int

	last int32
}

// Held is how many of a prompt's first tokens a cache of some size holds.
func Held(ages []Age, cacheTokens int) (tokens int) {
	for _, a := range ages {
		if tokens = min(a.To, a.From+max(0, cacheTokens-a.Distance)); tokens < a.To {
			break
		}
	}
	return tokens
}

// Add caches a request, and appends the ages of the start of its prompt. The echoed
// tokens, which follow that start, are the reply to the request that last sent it.
func (c *Recency) Add(ages []Age, r Request, echoed int) []Age {
	if c.steps == nil {
		c.steps, c.held = compact.NewMap(), []int{0}
	}
	now, first, start, known := int32(len(c.held)), len(ages), 0, true
	for _, step := range r.Prompt {
		at := 0
		if known {
			at, known = c.steps.Get(step.Key)
		}
		if !known {
			c.steps.Set(step.Key, len(c.uses))
			c.uses = append(c.uses, stepUses{int32(r.Tag), now})
			continue
		}
		use := &c.uses[at]
		ages = c.extend(ages, first, Age{From: start, To: step.End, Tag: int(use.firstTag), last: use.last})
		start, use.last = step.End, now
	}
	if len(ages) > first {
		ages[len(ages)-1].To += echoed
	}
	for _, a := range ages[first:] {
		c.change(int(a.last), a.From-a.To)
	}
	c.push(r.Prompt.Tokens() + r.OutputTokens)
	return ages
}

func (c *Recency) extend(ages []Age, first int, next Age) []Age {
	if len(ages) == first || ages[len(ages)-1].last != next.last {
		next.Distance = c.total - c.upTo(int(next.last))
		return append(ages, next)
	}
	previous := &ages[len(ages)-1]
	if next.Distance = previous.Distance + previous.To - previous.From; previous.Tag != next.Tag {
		return append(ages, next)
	}
	previous.To = next.To
	return ages
}

func (c *Recency) upTo(request int) (tokens int) {
	for ; request > 0; request &= request - 1 {
		tokens += c.held[request]
	}
	return tokens
}

func (c *Recency) change(request, tokens int) {
	c.total += tokens
	for ; request < len(c.held); request += request & -request {
		c.held[request] += tokens
	}
}

func (c *Recency) push(tokens int) {
	next := len(c.held)
	c.total += tokens
	c.held = append(c.held, c.total-c.upTo(next&(next-1)))
}
