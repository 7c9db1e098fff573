// Package engine is a discrete-event model of vLLM's scheduler, on one replica or several
// behind a router. [Run] plays some [Traffic] with given [Costs]. Times are in milliseconds.
package engine

// Costs say how long a replica's work takes.
type Costs struct {
	// Step is the least that any step takes, as the weights must be read.
	Step float64 `json:"step_ms"`
	// Token is the arithmetic for each token that a step computes.
	Token float64 `json:"token_ms"`
	// Sequence is added for each request that a step decodes.
	Sequence float64 `json:"sequence_ms"`
	// Context is added for each token that those requests hold.
	Context float64 `json:"context_token_ms"`
	// Attention is added for each pair of a prompt token and one before it.
	Attention float64 `json:"attention_pair_ms"`
	// Prefill is added to a step that computes any prompt.
	Prefill float64 `json:"prefill_step_ms"`
	// Outside and OutsideToken pass before the engine sees a request: once, and for each prompt token.
	Outside      float64 `json:"outside_ms"`
	OutsideToken float64 `json:"outside_token_ms"`

	// Overlap is set if arithmetic is free until it outlasts Step, as on a GPU. Otherwise
	// the prompts' arithmetic is added to Step, and Sequence has that of decoding.
	Overlap bool `json:"overlap"`
	// Ahead is set if each step is chosen while the one before it runs, so that a new
	// request waits a step longer.
	Ahead bool `json:"schedules_ahead"`
}

// Terms is how many numbers Costs has.
const Terms = 8

// Terms lists the numbers, in the order of their fields.
func (c *Costs) Terms() [Terms]*float64 {
	return [Terms]*float64{&c.Step, &c.Token, &c.Sequence, &c.Context, &c.Attention, &c.Prefill, &c.Outside, &c.OutsideToken}
}

// Times returns the costs of a replica that takes some multiple of the time.
func (c Costs) Times(factor float64) Costs {
	for _, term := range c.Terms() {
		*term *= factor
	}
	return c
}

// Batch is the work of one step.
type Batch struct {
	Prompt, Pairs    float64 // prompt tokens, and what each attends to
	Decodes, Context float64 // sequences, and their tokens
}

// Of is how long a step takes.
func (c *Costs) Of(b Batch) float64 {
	time := c.Sequence*b.Decodes + c.Context*b.Context + c.Attention*b.Pairs
	if b.Prompt > 0 {
		time += c.Prefill
	}
	if c.Overlap {
		return time + max(c.Step, c.Token*(b.Prompt+b.Decodes))
	}
	return time + c.Step + c.Token*b.Prompt
}

// Work is what replicas did in all.
type Work struct {
	// Steps that computed some prompt, and those that only decoded.
	Mixed, Decoding Steps
	Busy            float64 // the time of all steps
	Preemptions     int
}

// Steps is the sum of some batches.
type Steps struct {
	Count float64
	Sum   Batch
}

func (s *Steps) add(b Batch, count float64) {
	s.Count += count
	s.Sum.Prompt += count * b.Prompt
	s.Sum.Pairs += count * b.Pairs
	s.Sum.Decodes += count * b.Decodes
	s.Sum.Context += count * b.Context
}

func (s Steps) time(c *Costs) float64 {
	if s.Count == 0 {
		return 0
	}
	n := s.Count
	return n * c.Of(Batch{s.Sum.Prompt / n, s.Sum.Pairs / n, s.Sum.Decodes / n, s.Sum.Context / n})
}

// Time is about how long the steps of each kind would take at other costs.
func (w Work) Time(c *Costs) (mixed, decoding float64) { return w.Mixed.time(c), w.Decoding.time(c) }

// MeanDecodes is how many sequences a step decoded on average.
func (w Work) MeanDecodes() float64 {
	return (w.Mixed.Sum.Decodes + w.Decoding.Sum.Decodes) / max(1, w.Mixed.Count+w.Decoding.Count)
}
