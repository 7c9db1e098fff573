package workload

import (
	"cmp"
	"math"
	"slices"
)

// demand says that some of a request's spans add up to a number of tokens.
type demand struct {
	tokens  int
	request int32
	through spanID // zero for the whole request
	// Or just these parts of it, if there are any.
	firstPart, parts int32
}

func (d demand) whole() bool { return d.through == 0 && d.parts == 0 }

// compare puts the shortest demand first. Among equals, anchors lead, and a
// request's inputs come before the whole of it.
func (d demand) compare(other demand) int {
	if d.tokens != other.tokens {
		return cmp.Compare(d.tokens, other.tokens)
	}
	return cmp.Or(cmp.Compare(min(other.through, 1), min(d.through, 1)), cmp.Compare(d.request, other.request),
		cmp.Compare(other.parts, d.parts), cmp.Compare(d.firstPart, other.firstPart))
}

// Size gives every span its token count, so that each request has its recorded
// prompt length under its template. Nothing else may use the plan meanwhile.
func (p *Plan) Size() {
	p.sizeLengths()
	if !slices.ContainsFunc(p.traits, func(t traits) bool { return t.template != nil && !t.bodiless }) {
		return
	}
	demands := make([]demand, 0, p.Len()+len(p.votes)/minVotes)
	for r := range p.shaped {
		if r.Recorded.Prompt != nil {
			demands = append(r.appendTruncations(demands), demand{request: int32(r.Index), tokens: *r.Recorded.Prompt - r.overhead()})
		}
	}
	known := p.newTally()
	p.meet(demands, known)
	if anchors := p.anchors(); len(anchors) > 0 {
		p.meet(append(demands, anchors...), known)
	}
}

// shaped is Scan for the requests that have a usable body.
func (p *Plan) shaped(yield func(*Request) bool) {
	for r := range p.Scan {
		if r.last != 0 && !r.bodiless && !yield(r) {
			return
		}
	}
}

// meet takes the shortest demand first: what it shares with longer ones then
// fits inside each of them, and leaves them tokens for their own spans.
func (p *Plan) meet(demands []demand, known *tally) {
	known.forget()
	for r := range p.shaped {
		spans, _ := known.unsettled(r)
		for _, s := range spans {
			s.Set(spanTokens, s.Int(spanFixed))
			s.mark(markSized, s.tokens() > 0)
		}
		known.settle(r) // only so as not to come here again
	}
	known.forget()

	slices.SortFunc(demands, demand.compare)
	var room fetched
	var withMedia []demand
	var spans []span
	var estimated, counted, rest int
	for _, d := range demands {
		r := p.fetch(int(d.request), &room)
		if r.hasUnsizedMedia() {
			withMedia = append(withMedia, d)
			continue
		}
		spans, rest = d.open(r, spans, known)
		share(spans, rest)
		for _, s := range spans {
			estimated, counted = estimated+s.estimate(), counted+s.tokens()
		}
		if d.whole() {
			known.settle(r)
		}
	}

	// What no count covers gets its estimate, corrected by how the others fared.
	correction := 1.0
	if estimated > 0 {
		correction = float64(counted) / float64(estimated)
	}
	guess := func(s span) {
		if !s.is(markSized) {
			s.resize(max(1, int(min(math.Round(float64(s.estimate())*correction), maxCount))))
		}
	}

	// An image can be any number of tokens, so it takes what the text leaves.
	for _, d := range withMedia {
		r := p.fetch(int(d.request), &room)
		for _, s := range r.rendered(spans) {
			if !s.is(markMedia) {
				guess(s)
			}
		}
		share(d.open(r, spans, known))
	}

	for r := range p.shaped {
		spans, _ := known.unsettled(r)
		for _, s := range spans {
			guess(s)
		}
		r.row().Set(requestPromptTokens, r.overhead()+known.settle(r))
	}
}

func (r *Request) hasUnsizedMedia() bool {
	return r.hasMedia && slices.ContainsFunc(r.rendered(nil), func(s span) bool { return s.is(markMedia) && s.Int(spanFixed) == 0 })
}

// open returns the demand's spans that have no size yet, and the tokens left for them.
func (d demand) open(r *Request, buffer []span, known *tally) (open []span, tokens int) {
	spans, settled := buffer[:0], 0
	switch {
	case d.whole():
		spans, settled = known.unsettled(r)
	case d.through != 0:
		spans = r.rendered(spans)
		spans = spans[:through(spans, d.through)]
	default:
		for _, p := range r.parts()[d.firstPart:][:d.parts] {
			spans = r.appendSpans(spans, p)
		}
	}
	open, tokens = buffer[:0], d.tokens-settled
	for _, s := range spans {
		if s.is(markSized) {
			tokens -= s.tokens()
		} else {
			open = append(open, s)
		}
	}
	return open, tokens
}

// share divides tokens among spans that have no size, in proportion to their
// estimates. Each gets one if there are enough, and a text's first span in any
// case: an empty message is another message to a template.
func share(spans []span, tokens int) {
	enough := tokens >= len(spans)
	weight := 0
	var repeats map[spanID]int // the prompts of a list can hold a span many times
	distinct := make([]span, 0, 16)
	for _, s := range spans {
		switch {
		case !s.is(markSized):
			distinct = append(distinct, s)
		case repeats == nil:
			repeats = map[spanID]int{s.id: 1}
		default:
			repeats[s.id]++
		}
		least := 0
		if enough || s.start() == 0 {
			least = 1
		}
		s.resize(least)
		tokens, weight = tokens-least, weight+s.weight()
	}
	if repeats != nil {
		// Those used once come last, since they can take up any remainder.
		slices.SortStableFunc(distinct, func(a, b span) int { return cmp.Compare(repeats[b.id], repeats[a.id]) })
	}
	for _, s := range distinct {
		if tokens <= 0 {
			return
		}
		n, uses := (tokens*s.weight()+weight/2)/weight, repeats[s.id]+1
		s.resize(s.tokens() + n)
		tokens, weight = tokens-n*uses, weight-s.weight()*uses
	}
}

func (s span) weight() int { return max(1, s.estimate()-1) }
