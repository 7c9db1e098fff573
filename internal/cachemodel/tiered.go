package cachemodel

// Tiered is a replica's cache on the GPU, and behind it a tier in the CPU's memory. As in
// vLLM, that tier takes a copy of every prompt and of no reply, and evicts the least
// recently used. So it adds little unless it is the larger of the two.
type Tiered struct {
	*Bounded
	offload *Bounded // nil without one
}

// noLimit is more tokens than any trace has.
const noLimit = 1 << 56

// NewTiered returns an empty cache. Zero tokens are no limit on the GPU, and no CPU tier.
func NewTiered(tokens, offloadTokens, blockSize int) *Tiered {
	if tokens == 0 {
		tokens = noLimit
	}
	c := &Tiered{Bounded: NewBounded(tokens, blockSize)}
	if offloadTokens > 0 {
		c.offload = NewBounded(offloadTokens, blockSize)
	}
	return c
}

// Start admits a prompt. It returns how many of its tokens were cached in either tier, and
// how many of those had to be loaded from the CPU's.
func (c *Tiered) Start(prompt Prompt) (hit, loaded int, lease *Lease) {
	hit, lease = c.Admit(Request{Prompt: prompt})
	if c.offload == nil {
		return hit, 0, lease
	}
	held, stored := c.offload.Admit(Request{Prompt: prompt})
	c.offload.Release(stored)
	return max(hit, held), max(0, held-hit), lease
}
