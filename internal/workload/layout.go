package workload

// Variant is one way of sending a recorded request.
type Variant struct {
	// Shared salts the text that several sessions sent, and Private the rest.
	Shared, Private uint64
	// Fresh replaces recorded replies by generated ones, by message index.
	Fresh map[int]Reply
	// If Cut is set, only the first Keep tokens of text are sent, and each later
	// text is one word. The messages remain, so every template accepts the result.
	Cut  bool
	Keep int
}

// Reply is text that the server generated.
type Reply struct {
	Text   string
	Tokens int
}

// passage is a part as one variant sends it.
type passage struct {
	kind    kind
	message int
	pieces  []piece
	fresh   *Reply
	stub    bool // it lies beyond the cut
}

// piece is a span as one variant sends it.
type piece struct {
	*span
	words int
	salt  uint64
}

// TakesFreshReply reports whether the reply that the request sends back can be
// swapped for the one that replay has just generated.
func (r *Request) TakesFreshReply() bool {
	if !r.plainReply || r.parent.Replies != 1 {
		return false
	}
	for p := r.last; p != nil; p = p.previous {
		if p.message == r.ReplyAt && (p.kind == kindCaller || p.kind == kindPreface) {
			return !r.template.dropped[kindPreface]
		}
	}
	return true
}

// verbatim reports whether a kind of text is sent as recorded, whatever the
// variant: cutting or marking real tool text would break its JSON.
func (r *Request) verbatim(k kind) bool {
	return r.Text && (k.isTool() || k.isCall() || k.isReasoning())
}

// layout decides what a variant sends. Each passage depends only on those
// before it, so requests that shared a prefix still do.
func (r *Request) layout(v Variant) []passage {
	parts := r.parts()
	passages := make([]passage, len(parts))
	var spans []*span
	// A fresh reply rarely has the planned length. The text after it makes up the
	// difference, which keeps the prompt's length as recorded.
	surplus, left := 0, v.Keep
	for i, p := range parts {
		out := &passages[i]
		out.kind, out.message = p.kind, p.message
		spans = p.appendSpans(spans[:0])
		reply, replaced := v.Fresh[p.message]

		switch {
		case p.end != nil && p.end.media: // never cut
			out.pieces, left = []piece{{p.end, p.end.tokens, v.salt(p.end)}}, left-p.end.tokens
		case r.template.dropped[p.kind] && !r.Text:
			out.pieces = oneWord(spans, v.Private)
		case r.verbatim(p.kind):
			for _, s := range spans {
				out.pieces = append(out.pieces, piece{s, s.tokens, v.Shared})
				if !r.template.dropped[p.kind] {
					left -= s.tokens
				}
			}
		case v.Cut && left <= 0:
			out.pieces, out.stub = oneWord(spans, ^v.Private), true
		case replaced && p.kind.isAssistant() && (!v.Cut || reply.Tokens <= left):
			out.fresh, left = &reply, left-reply.Tokens
			if p.kind == kindCaller {
				out.kind = kindPreface
			}
			surplus += reply.Tokens - total(spans) + r.template.cost[out.kind] - r.template.cost[p.kind]
		case replaced && p.kind.isCall():
			out.pieces, left = oneWord(spans, v.Private), left-1
			surplus += 1 - total(spans)
		default:
			for _, s := range spans {
				words := s.tokens
				if !r.Text {
					words = max(min(s.tokens, 1), s.tokens-surplus)
					surplus -= s.tokens - words
				}
				if v.Cut {
					words = min(words, left)
				}
				if left -= words; words > 0 {
					out.pieces = append(out.pieces, piece{s, words, v.salt(s)})
				}
			}
		}
	}
	return passages
}

func (v Variant) salt(s *span) uint64 {
	if s.shared {
		return v.Shared
	}
	return v.Private
}

func oneWord(spans []*span, salt uint64) []piece {
	if len(spans) == 0 {
		return nil
	}
	return []piece{{spans[0], 1, salt}}
}

func total(spans []*span) (tokens int) {
	for _, s := range spans {
		tokens += s.tokens
	}
	return tokens
}

// Clip returns a variant whose prompt has at most limit tokens, and false if
// the messages' overhead alone is more than that.
func (r *Request) Clip(v Variant, limit int) (Variant, bool) {
	fixed := r.overhead()
	for _, p := range r.parts() {
		switch {
		case r.template.dropped[p.kind] || p.end == nil && p.kind != kindCaller:
		case r.verbatim(p.kind):
			fixed += total(p.appendSpans(nil))
		case p.kind == kindCaller: // a fresh reply can give it a text
			fixed += max(0, r.template.cost[kindPreface]-r.template.cost[kindCaller])
		default:
			fixed++ // its stub
		}
	}
	room := limit - fixed
	if r.Text {
		room = room * 4 / 5 // where a token falls in real text is only estimated
	}
	v.Cut, v.Keep = true, room+r.verbatimWithin(room)
	return v, room > 0 && (r.Markable || !r.Text)
}

// verbatimWithin counts the verbatim tokens among the first so many others.
// Clip has set room aside for them, and Keep covers them too.
func (r *Request) verbatimWithin(others int) (tokens int) {
	for _, p := range r.parts() {
		switch size := total(p.appendSpans(nil)); {
		case others <= 0:
			return tokens
		case r.verbatim(p.kind) && !r.template.dropped[p.kind]:
			tokens += size
		case !r.verbatim(p.kind):
			others -= size
		}
	}
	return tokens
}

// SteadyState returns the variant that sends what a server under this traffic
// would already hold of the request: the prefix that it shares with other
// sessions, if shared is set, and its history, if underWay is.
func (r *Request) SteadyState(v Variant, shared, underWay bool) Variant {
	history, most := 0, r.PromptTokens
	if underWay {
		history, most = r.history()
	}
	v.Cut, v.Keep = true, 0
	for _, p := range r.parts() {
		if r.template.dropped[p.kind] {
			continue
		}
		for _, s := range p.appendSpans(nil) {
			shared = shared && s.shared
			if !shared && (history == 0 || p.message >= history || v.Keep+s.tokens > most) {
				return v
			}
			v.Keep += s.tokens
		}
	}
	return v
}

// history returns how many of the request's messages the server had seen
// before, and at most how many tokens of them it still held.
func (r *Request) history() (messages, tokens int) {
	if r.lengths != nil {
		if r.parent == nil {
			return 0, 0
		}
		return 1, min(r.lengths.reused, *r.parent.Recorded.Prompt) - r.overhead()
	}
	if r.parent != nil {
		return max(r.parent.Messages, r.ReplyAt+1), r.PromptTokens
	}
	if r.Index != r.session.First.Index {
		return 0, 0
	}
	// The session began before the recording did.
	for p := r.last; p != nil && messages == 0; p = p.previous {
		if p.kind.isAssistant() {
			messages = p.message + 1
		}
	}
	if r.Recorded.Cached != nil {
		return messages, *r.Recorded.Cached
	}
	return messages, r.PromptTokens
}
