package workload

import "fmt"

// Recording is what a trace shows of the cache of the servers that it was recorded
// on. Counts that make no sense are not in any request's Recorded.Cached, and a zero
// that a server left out is.
type Recording struct {
	// Counted is how many requests have a cached count, and Hits how many of those
	// are above zero. Counts without a hit may come from a server with no cache.
	Counted, Hits int

	// BlockSize is the tokens in the server's cache block, or zero without hits. Where
	// there are too few different hits to tell, it is the usual size, and the real one
	// can be up to MaxBlockSize. Of several servers, these are the largest.
	BlockSize, MaxBlockSize int

	abovePrompt, decoded, zeros int // counts set aside for either reason, and filled in
	lists                       int // counts that may be of one prompt among several
}

// Recording returns what was inferred about the recorded cached counts.
func (w *Workload) Recording() Recording { return w.recording }

// SplitPrefill reports whether the counts look like those of a server whose prompts another computes.
func (c Recording) SplitPrefill() bool { return c.decoded > 0 }

// Usable reports whether any request has a cached count that makes sense.
func (c Recording) Usable() bool { return c.Counted > 0 }

// Why says why the counts are not usable, and is empty if they are.
func (c Recording) Why() string {
	switch {
	case c.Usable():
		return ""
	case c.decoded > 0:
		return "the recorded server called new prompts wholly cached"
	case c.abovePrompt > 0:
		return "the recorded server reported more cached tokens than prompt tokens"
	}
	return "the trace has no cached counts"
}

func (c Recording) warnings() (warnings []string) {
	if c.decoded > 0 {
		warnings = append(warnings, fmt.Sprintf("the recorded cached counts of %d requests are set aside: the server called new prompts wholly cached, "+
			"as a decoder does when prefill runs on another server, or one that had been sent the same prompts before the recording", c.decoded))
	}
	if c.abovePrompt > 0 {
		warnings = append(warnings, fmt.Sprintf("the recorded cached counts of %d requests are set aside: the server reported more cached tokens than prompt tokens; "+
			"if it leaves cached tokens out of its prompt count, the recorded prompts are too short as well", c.abovePrompt))
	}
	if c.zeros > 0 {
		warnings = append(warnings, fmt.Sprintf("%d requests with no recorded cached count are taken to have had none cached: "+
			"the server reported hits and never a zero, as SGLang and older vLLM do", c.zeros))
	}
	if c.lists > 0 {
		warnings = append(warnings, fmt.Sprintf("%d requests are lists of prompts, of which vLLM reports the cached tokens of only one, "+
			"so a cached share from its counts is too low", c.lists))
	}
	return warnings
}
