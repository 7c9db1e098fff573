package sim_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tokentape/tokentape/internal/sim"
)

func TestOnlyFullLeadingBlocksHit(t *testing.T) {
	c := start(t, sim.Config{Instant: true})
	equal(t, "first sight", c.cached(ids(100, 64)), 0)
	equal(t, "same prompt, whose last token is recomputed", c.cached(ids(100, 64)), 48)
	equal(t, "one token longer", c.cached(ids(100, 65)), 64)
	changed := ids(100, 65)
	changed[20] = 9999
	equal(t, "change in the second block", c.cached(changed), 16)
	equal(t, "same blocks after another parent", c.cached(ids(116, 49)), 0)

	equal(t, "queries", c.metric("prefix_cache_queries_total"), 64+64+65+65+49)
	equal(t, "hits", c.metric("prefix_cache_hits_total"), 48+64+16)
}

func TestBlockSize(t *testing.T) {
	c := start(t, sim.Config{Instant: true, BlockSize: 128})
	c.cached(ids(100, 250))
	equal(t, "hit", c.cached(ids(100, 250)), 128)
}

func TestSalt(t *testing.T) {
	for ignore, want := range map[bool][4]int{false: {0, 32, 0, 0}, true: {0, 32, 32, 32}} {
		c := start(t, sim.Config{Instant: true, IgnoreSalt: ignore})
		p := ids(100, 40)
		equal(t, fmt.Sprint("IgnoreSalt ", ignore), [4]int{c.cached(p, "a"), c.cached(p, "a"), c.cached(p, "b"), c.cached(p)}, want)
	}
}

func TestEvictionTakesTheOldestTailFirst(t *testing.T) {
	c := start(t, sim.Config{Instant: true, CacheTokens: 10 * 16})
	a, b := ids(1000, 65), ids(2000, 65)
	c.cached(a)
	c.cached(b)
	c.cached(a)
	c.cached(ids(3000, 64)) // needs two of the eight cached blocks
	equal(t, "recently used", c.cached(a), 64)
	equal(t, "least recently used, less one more block for the request above", c.cached(b), 16)
}

func TestRunningRequestsPinTheirBlocks(t *testing.T) {
	c := start(t, sim.Config{CacheTokens: 4096})
	defer c.hold(ids(100, 65))()
	for i := range 10 {
		c.cached(ids(10000*(i+1), 500))
	}
	equal(t, "pinned", c.cached(ids(100, 65)), 64)
	equal(t, "unpinned", c.cached(ids(10000, 500)), 0)
}

func TestFollowUpHitsOnTheReply(t *testing.T) {
	toolResult := fields{"role": "tool", "tool_call_id": "x", "content": "sunny"}
	for name, tc := range map[string]struct {
		reasoning bool
		request   fields
		next      fields
		dropped   bool
	}{
		"text":                  {request: fields{}, next: user("More")},
		"forced length":         {request: fields{"ignore_eos": true, "max_tokens": 200}, next: user("More")},
		"tool call":             {request: fields{"tools": weatherTools, "tool_choice": "required"}, next: toolResult},
		"reasoning in the turn": {reasoning: true, request: fields{"tools": weatherTools, "tool_choice": "required"}, next: toolResult},
		"reasoning of the past": {reasoning: true, request: fields{}, next: user("More"), dropped: true},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, sim.Config{Instant: true, BlockSize: 1, Reasoning: tc.reasoning})
			for i := range 10 {
				messages := []any{user(fmt.Sprint("Question ", i))}
				tc.request["messages"] = messages
				first := c.ok(chatPath, tc.request)
				tc.request["messages"] = append(slices.Clip(messages), first.Get("choices.0.message").Value(), tc.next)
				want := number(t, first, "usage.total_tokens") - 1 // the last token never ran through the model
				if tc.dropped {
					want = number(t, first, "usage.prompt_tokens")
				}
				equal(t, "hit", number(t, c.ok(chatPath, tc.request), "usage.prompt_tokens_details.cached_tokens"), want)
			}
		})
	}
}

func TestContinuedCompletionHitsOnTheReply(t *testing.T) {
	c := start(t, sim.Config{Instant: true, BlockSize: 1})
	first := c.ok(textPath, fields{"prompt": "Once upon a"})
	equal(t, "hit", c.cached("Once upon a"+first.Get("choices.0.text").Str+" and"), 3+16-1)
}

func TestReset(t *testing.T) {
	c := start(t, sim.Config{})
	p := ids(100, 40)
	hangUp := c.hold(p)
	equal(t, "reset while running", c.ok("/reset_prefix_cache", "").Raw, `{"success":false}`)
	equal(t, "hit after a refused reset", c.cached(p), 32)
	hangUp()
	c.await("num_requests_running", 0)
	equal(t, "reset while idle", c.ok("/reset_prefix_cache", "").Raw, `{"success":true}`)
	equal(t, "hit after a reset", c.cached(p), 0)

	c = start(t, sim.Config{Instant: true, FakeReset: true})
	c.cached(p)
	equal(t, "fake reset", c.ok("/reset_prefix_cache", "").Raw, `{"success":true}`)
	equal(t, "hit after a fake reset", c.cached(p), 32)

	equal(t, "NoReset", start(t, sim.Config{NoReset: true}).do("/reset_prefix_cache", "").status, 404)
}
