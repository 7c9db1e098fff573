package cachemodel

// Counts weighs the cached counts that one server reported.
type Counts struct {
	Hits        int // counts above zero
	AbovePrompt int // those of them that cannot be true
	Divisor     int // of the hits that must be whole blocks; zero if there are none
}

// Add takes in a request's counts, and reports whether its hit must be whole blocks.
func (c *Counts) Add(prompt, cached int) (inBlocks bool) {
	if cached > 0 {
		c.Hits++
	}
	if cached > prompt {
		c.AbovePrompt++
	}
	// A hit on all but the last token need not be whole blocks.
	if inBlocks = cached > 0 && prompt-cached > 1; inBlocks {
		c.Divisor = gcd(c.Divisor, cached)
	}
	return inBlocks
}

// Miscounts reports whether so many counts are impossible that the rest are wrong too.
func (c Counts) Miscounts() bool { return c.AbovePrompt > 1 && 20*c.AbovePrompt > c.Hits }

// UsualBlock is the largest block that divides both the hits and the default block.
func (c Counts) UsualBlock() int { return gcd(c.Divisor, DefaultBlockSize) }

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// Route counts what a server reported by one API, streamed or not. One route says little of another.
type Route struct {
	Hits, Zeros int
	Due         int // requests that had cause to report a hit
}

// With adds a request's cached count, which is nil if it had none.
func (r Route) With(cached *int, due bool) Route {
	switch {
	case cached == nil:
	case *cached == 0:
		r.Zeros++
	default:
		r.Hits++
	}
	if due {
		r.Due++
	}
	return r
}

// OmitsZeros reports whether a missing count is a zero, given all the routes of the API.
// A route that had cause to report a hit and never did may report nothing at all.
func (r Route) OmitsZeros(all Route) bool {
	return all.Hits > 0 && all.Zeros == 0 && (r.Hits > 0 || r.Due == 0)
}
