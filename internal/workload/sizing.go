package workload

import (
	"cmp"
	"math"
	"slices"
)

// demand says that some spans add up to a number of tokens.
type demand struct {
	request *Request
	through *span   // nil for the whole request
	only    []*part // or just these parts of it
	tokens  int
}

// Size gives every span its token count, so that each request has its recorded
// prompt length under its template.
func (p *Plan) Size() {
	p.sizeLengths()
	var shaped []*Request
	var demands []demand
	for _, r := range p.requests {
		if r.last == nil || r.lengths != nil {
			continue
		}
		if shaped = append(shaped, r); r.Recorded.Prompt != nil {
			demands = append(demands, r.truncations()...)
			demands = append(demands, demand{request: r, tokens: *r.Recorded.Prompt - r.overhead()})
		}
	}
	meet(shaped, demands)
	if anchors := p.anchors(); len(anchors) > 0 {
		meet(shaped, append(anchors, demands...))
	}
}

// meet takes the shortest demand first: what it shares with longer ones then
// fits inside each of them, and leaves them tokens for their own spans.
func meet(requests []*Request, demands []demand) {
	var spans []*span
	for _, r := range requests {
		spans = r.appendRendered(spans[:0], nil)
		for _, s := range spans {
			s.tokens, s.sized = s.fixed, s.fixed > 0
		}
	}

	slices.SortStableFunc(demands, func(a, b demand) int { return cmp.Compare(a.tokens, b.tokens) })
	var estimated, counted int
	for _, d := range demands {
		if d.request.hasUnsizedMedia() {
			continue
		}
		open, rest := d.open(spans[:0])
		share(open, rest)
		for _, s := range open {
			estimated, counted = estimated+s.estimate, counted+s.tokens
		}
		spans = open
	}

	// What no count covers gets its estimate, corrected by how the others fared.
	correction := 1.0
	if estimated > 0 {
		correction = float64(counted) / float64(estimated)
	}
	guess := func(s *span) {
		if !s.sized {
			s.tokens, s.sized = max(1, int(min(math.Round(float64(s.estimate)*correction), maxCount))), true
		}
	}

	// An image can be any number of tokens, so it takes what the text leaves.
	for _, d := range demands {
		if !d.request.hasUnsizedMedia() {
			continue
		}
		for _, s := range d.request.appendRendered(spans[:0], nil) {
			if !s.media {
				guess(s)
			}
		}
		share(d.open(spans[:0]))
	}

	for _, r := range requests {
		r.PromptTokens = r.overhead()
		spans = r.appendRendered(spans[:0], nil)
		for _, s := range spans {
			guess(s)
			r.PromptTokens += s.tokens
		}
	}
}

func (r *Request) hasUnsizedMedia() bool {
	return r.hasMedia && slices.ContainsFunc(r.appendRendered(nil, nil), func(s *span) bool { return s.media && s.fixed == 0 })
}

// open returns the demand's spans that have no size yet, and the tokens left for them.
func (d demand) open(buffer []*span) (spans []*span, tokens int) {
	tokens = d.tokens
	if d.only != nil {
		spans = buffer
		for _, p := range d.only {
			spans = p.appendSpans(spans)
		}
	} else {
		spans = d.request.appendRendered(buffer, d.through)
	}
	spans = slices.DeleteFunc(spans, func(s *span) bool {
		if s.sized {
			tokens -= s.tokens
		}
		return s.sized
	})
	return spans, tokens
}

// share divides tokens among spans in proportion to their estimates. Each gets
// one if there are enough, and a text's first span in any case: an empty
// message is another message to a template.
func share(spans []*span, tokens int) {
	enough := tokens >= len(spans)
	weight := 0
	uses := make(map[*span]int, len(spans)) // the prompts of a list can hold a span many times
	var distinct []*span
	for _, s := range spans {
		if uses[s]++; uses[s] == 1 {
			distinct = append(distinct, s)
		}
		s.tokens, s.sized = 0, true
		if enough || s.firstBlock == 0 {
			s.tokens = 1
		}
		tokens, weight = tokens-s.tokens, weight+s.weight()
	}
	// Those used once come last, since they can take up any remainder.
	slices.SortStableFunc(distinct, func(a, b *span) int { return cmp.Compare(uses[b], uses[a]) })
	for _, s := range distinct {
		if tokens <= 0 {
			return
		}
		n := (tokens*s.weight() + weight/2) / weight
		s.tokens, tokens, weight = s.tokens+n, tokens-n*uses[s], weight-s.weight()*uses[s]
	}
}

func (s *span) weight() int { return max(1, s.estimate-1) }

// overhead is the tokens that the template adds to the request.
func (r *Request) overhead() int {
	tokens := 0
	for p := r.last; p != nil; p = p.previous {
		tokens += r.template.cost[p.kind]
	}
	return tokens
}

// appendRendered adds the spans that count towards the prompt, up to and
// including one of them, or all if that is nil.
func (r *Request) appendRendered(spans []*span, through *span) []*span {
	for _, p := range r.parts() {
		if !r.template.dropped[p.kind] {
			spans = p.appendSpans(spans)
		}
	}
	if through != nil {
		return spans[:slices.Index(spans, through)+1]
	}
	return spans
}
