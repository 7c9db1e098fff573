package workload

import "slices"

// An estimate this far above the limit is taken to mean that the text was cut.
const surelyTruncated = 1.2

// appendTruncations adds demands that say that each input which the server cut had exactly the tokens
// that it kept. Sized by its estimate, it would take its neighbours' tokens and
// lose them again on replay.
func (r *Request) appendTruncations(demands []demand) []demand {
	limit := r.truncateAt
	if limit < 0 {
		limit = r.rendering.Context
	}
	if limit <= 0 || r.Prompts < 2 || r.workload.parts.at(r.last).kind > kindSameQuery {
		return demands
	}
	together := 1
	if r.API.Pairs() && !r.rendering.dropped[kindSameQuery] {
		together = 2 // a cross-encoder cuts the pair
	}
	var first int32
	for input := range slices.Chunk(r.parts(), together) {
		d, estimate := demand{request: int32(r.Index), firstPart: first, parts: int32(len(input)), tokens: limit}, 0
		first += d.parts
		for _, p := range input {
			d.tokens -= r.rendering.cost[p.kind]
			for _, s := range r.appendSpans(nil, p) {
				estimate += s.estimate()
			}
		}
		if together == 1 && r.API.Pairs() {
			// Each later pair costs one text's overhead.
			d.tokens = limit - r.rendering.cost[kindSameQuery]
		}
		if float64(estimate) > surelyTruncated*float64(limit) {
			demands = append(demands, d)
		}
	}
	return demands
}
