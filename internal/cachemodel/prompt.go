// Package cachemodel works out what a server's prefix cache holds, from the
// prompts that it was sent. [Unlimited] forgets nothing, [Bounded] evicts as vLLM
// does, [Tiered] adds a tier in the CPU's memory, and a [Router] divides requests
// among several. None is safe for concurrent use.
package cachemodel

// DefaultBlockSize is vLLM's, and stands in when a server does not tell its own.
const DefaultBlockSize = 16

// Prompt is a prompt as a prefix cache sees it. Two prompts that agree part of
// the way share whole steps.
type Prompt []Step

// Step is a stretch of a prompt. It may be empty, and need not end with a block.
type Step struct {
	// Key stands for everything up to the step's end. Its bits look random.
	Key uint64
	// End is how many tokens that is.
	End int
}

// Tokens is the prompt's length.
func (p Prompt) Tokens() int {
	if len(p) == 0 {
		return 0
	}
	return p[len(p)-1].End
}

// Hit is how many tokens a server takes from its cache when that holds the first
// matched tokens of a prompt: whole blocks only, and never the prompt's last
// token, which it must compute to begin the reply.
func Hit(matched, promptTokens, blockSize int) int {
	usable := max(0, min(matched, promptTokens-1))
	return usable / blockSize * blockSize
}
