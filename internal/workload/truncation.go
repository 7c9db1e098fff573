package workload

import "math"

// An estimate this far above the limit is taken to mean that the text was cut.
const surelyTruncated = 1.2

// truncations say that each input which the server cut had exactly the tokens
// that it kept. Sized by its estimate, it would take its neighbours' tokens and
// lose them again on replay.
func (r *Request) truncations() (demands []demand) {
	limit := r.truncateAt
	if limit < 0 {
		limit = r.template.Context
	}
	if limit <= 0 || r.Prompts < 2 || r.API.Pairs() {
		return nil
	}
	for _, p := range r.parts() {
		estimate := 0
		for _, s := range p.appendSpans(nil) {
			estimate += s.estimate
		}
		if estimate > int(math.Ceil(surelyTruncated*float64(limit))) {
			demands = append(demands, demand{request: r, only: p, tokens: limit - r.template.cost[p.kind]})
		}
	}
	return demands
}
