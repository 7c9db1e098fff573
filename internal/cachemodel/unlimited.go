package cachemodel

import "github.com/tokentape/tokentape/internal/base/keyset"

// Unlimited is a cache that never evicts. It knows nothing of blocks: see [Hit].
// The zero value is empty.
type Unlimited struct {
	keys keyset.Set
}

// Match returns how many of the prompt's first tokens the cache holds.
func (c *Unlimited) Match(prompt Prompt) (tokens int) {
	for _, step := range prompt {
		if !c.keys.Has(step.Key) {
			break
		}
		tokens = step.End
	}
	return tokens
}

// Add caches a prompt, and returns how many of its tokens were held already.
// That is what Match would have returned, except for several prompts laid end to
// end, each with keys of its own: Add counts the held start of every one.
func (c *Unlimited) Add(prompt Prompt) (held int) {
	start := 0
	for _, step := range prompt {
		isNew := c.keys.Add(step.Key)
		if !isNew {
			held += step.End - start
		}
		start = step.End
	}
	return held
}
