package api

import (
	"github.com/tidwall/gjson"
)

// Usage holds the server's token counts; nil is unknown.
type Usage struct{ Prompt, Output, Reasoning, Cached *int }

// update takes in one event's counts. A stream can spread them over several
// events, and fill in the others with zeros.
func (u *Usage) update(next Usage) {
	u.Prompt, u.Output = later(u.Prompt, next.Prompt), later(u.Output, next.Output)
	u.Reasoning, u.Cached = later(u.Reasoning, next.Reasoning), later(u.Cached, next.Cached)
}

func later(known, next *int) *int {
	if next == nil || *next == 0 && known != nil {
		return known
	}
	return next
}

func orZero(n *int) int {
	if n == nil {
		return 0
	}
	return *n
}

func readUsage(v gjson.Result) Usage {
	u := Usage{
		Prompt:    count(v.Get("prompt_tokens")),
		Output:    count(v.Get("completion_tokens")),
		Reasoning: count(v.Get("completion_tokens_details.reasoning_tokens")),
		Cached:    count(v.Get("prompt_tokens_details.cached_tokens")),
	}
	if u.Reasoning == nil {
		u.Reasoning = count(v.Get("reasoning_tokens")) // SGLang
	}
	return u
}

func readResponsesUsage(v gjson.Result) Usage {
	return Usage{
		Prompt: count(v.Get("input_tokens")), Cached: count(v.Get("input_tokens_details.cached_tokens")),
		Output: count(v.Get("output_tokens")), Reasoning: count(v.Get("output_tokens_details.reasoning_tokens")),
	}
}

// promptParts are how Messages counts a prompt: input_tokens leaves out what the
// cache gave and what it took.
type promptParts struct{ input, read, written *int }

func (p promptParts) total() int { return orZero(p.input) + orZero(p.read) + orZero(p.written) }

func (m *Meter) readPromptParts(usage gjson.Result) {
	next := promptParts{
		count(usage.Get("input_tokens")), count(usage.Get("cache_read_input_tokens")), count(usage.Get("cache_creation_input_tokens")),
	}
	p := &m.prompt
	// Zeros say nothing new, and nor does the whole prompt given as input_tokens.
	restated := next.total() == orZero(next.input) && (next.total() == 0 || next.total() == p.total())
	if p.input == nil || next.input != nil && !restated {
		p.input = next.input
	}
	p.read, p.written = later(p.read, next.read), later(p.written, next.written)
	if p.input != nil {
		m.result.Usage.Prompt, m.result.Usage.Cached = new(p.total()), p.read
	}
}

// settleOutput corrects an output count that cannot be that of the whole reply.
func (m *Meter) settleOutput() {
	u := &m.result.Usage
	if u.Output == nil {
		return
	}
	var each, counted int
	for _, c := range m.choices {
		if c.tokens > 0 {
			each, counted = each+c.tokens, counted+1
		}
	}
	switch {
	case counted > 1 && !m.totalled && *u.Output < m.result.Events:
		u.Output = &each // each choice told its own
	case *u.Output == 0 && !m.result.Silent:
		u.Output = nil // a gateway that did not count
	}
}
