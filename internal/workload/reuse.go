package workload

import "github.com/tokentape/tokentape/internal/cachemodel"

// Reuse is the share of prompt tokens that an unlimited cache would have held,
// not counting generated ones, or nil if the trace cannot tell.
func (w *Workload) Reuse() *float64 {
	var cache cachemodel.Unlimited
	var reused, sent int
	for r := range w.Scan {
		switch {
		case r.last == 0 || !r.Served() || r.countsOnly():
		case r.bodiless: // its block ids have told already
			reused += r.reused
			sent += *r.Recorded.Prompt
		default:
			prompt := r.Path(Variant{}).Prompt()
			reused += cache.Add(prompt)
			sent += prompt.Tokens()
		}
	}
	if sent == 0 {
		return nil
	}
	return new(float64(reused) / float64(sent))
}
