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

// sizer holds what is needed only while a sizing is worked out.
type sizer struct {
	*Sizing
	known *tally
	sized []bool         // by span: it has a count that later demands leave alone
	fixed map[spanID]int // an image's tokens, as the target counts them, and those that reconcile pins
}

// sizeBodies sizes the requests that have a body.
func (z *Sizing) sizeBodies() {
	w := z.workload
	if !slices.ContainsFunc(w.traits, func(t traits) bool { return t.template != nil && !t.bodiless }) {
		return
	}
	s := sizer{Sizing: z, known: z.newTally(), sized: make([]bool, w.spans.Len()), fixed: map[spanID]int{}}
	for i, t := range w.Templates {
		for size, tokens := range z.renderings[i].images {
			for id := range t.images[size] {
				s.fixed[id] = tokens
			}
		}
	}

	demands := make([]demand, 0, w.Len()+len(w.samples)/minSamples)
	for r := range z.shaped {
		if r.Recorded.Prompt != nil {
			demands = r.appendTruncations(demands)
			demands = append(demands, demand{request: int32(r.Index), tokens: *r.Recorded.Prompt - r.overhead()})
		}
	}
	s.meet(demands)
	if anchors := z.anchors(); len(anchors) > 0 {
		demands = append(demands, anchors...)
		s.meet(demands)
	}
	s.reconcile(demands)
}

// shaped is Scan for the requests that have a usable body.
func (z *Sizing) shaped(yield func(*Request) bool) {
	for r := range z.Scan {
		if r.last != 0 && !r.bodiless && !yield(r) {
			return
		}
	}
}

func (z *sizer) resize(s span, tokens int) {
	z.spanTokens[s.id] = int32(tokens)
	z.sized[s.id] = true
}

// meet takes the shortest demand first: what it shares with longer ones then
// fits inside each of them, and leaves them tokens for their own spans.
func (z *sizer) meet(demands []demand) {
	z.known.forget()
	clear(z.sized)
	for id, tokens := range z.fixed {
		z.resize(z.workload.spans.at(id), tokens)
	}

	slices.SortFunc(demands, demand.compare)
	var room fetched
	var withMedia []demand
	var spans []span
	var estimated, counted, rest int
	for _, d := range demands {
		r := z.fetch(int(d.request), &room)
		if z.hasUnsizedMedia(r) {
			withMedia = append(withMedia, d)
			continue
		}
		spans, rest = z.open(d, r, spans)
		z.share(spans, rest)
		for _, s := range spans {
			estimated += s.estimate()
			counted += z.tokens(s)
		}
		if d.whole() {
			z.known.settle(r)
		}
	}

	// What no count covers gets its estimate, corrected by how the others fared.
	correction := 1.0
	if estimated > 0 {
		correction = float64(counted) / float64(estimated)
	}
	guess := func(s span) {
		if !z.sized[s.id] {
			tokens := min(math.Round(float64(s.estimate())*correction), maxCount)
			z.resize(s, max(1, int(tokens)))
		}
	}

	// An image can be any number of tokens, so it takes what the text leaves.
	for _, d := range withMedia {
		r := z.fetch(int(d.request), &room)
		for _, s := range r.rendered(spans) {
			if !s.is(markMedia) {
				guess(s)
			}
		}
		z.share(z.open(d, r, spans))
	}

	for r := range z.shaped {
		spans, _ := z.known.unsettled(r)
		for _, s := range spans {
			guess(s)
		}
		z.promptTokens[r.Index] = r.overhead() + z.known.settle(r)
	}
}

func (z *sizer) hasUnsizedMedia(r *Request) bool {
	unsized := func(s span) bool { return s.is(markMedia) && z.fixed[s.id] == 0 }
	return r.hasMedia && slices.ContainsFunc(r.rendered(nil), unsized)
}

// open returns the demand's spans that have no size yet, and the tokens left for them.
func (z *sizer) open(d demand, r *Request, buffer []span) (open []span, tokens int) {
	spans, settled := buffer[:0], 0
	switch {
	case d.whole():
		spans, settled = z.known.unsettled(r)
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
		if z.sized[s.id] {
			tokens -= z.tokens(s)
		} else {
			open = append(open, s)
		}
	}
	return open, tokens
}

// share divides tokens among spans that have no size, in proportion to their
// estimates. Each gets one if there are enough, and a text's first span in any
// case: an empty message is another message to a template.
func (z *sizer) share(spans []span, tokens int) {
	enough := tokens >= len(spans)
	weight := 0
	var repeats map[spanID]int // the prompts of a list can hold a span many times
	distinct := make([]span, 0, 16)
	for _, s := range spans {
		switch {
		case !z.sized[s.id]:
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
		z.resize(s, least)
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
		z.resize(s, z.tokens(s)+n)
		tokens, weight = tokens-n*uses, weight-s.weight()*uses
	}
}

func (s span) weight() int { return max(1, s.estimate()-1) }
