package workload

import "github.com/tokentape/tokentape/internal/cachemodel"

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
	// Primes is set if nothing beyond the cut may be left in a cache, even at the cost of a few more tokens.
	Primes bool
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
	span
	words int
	salt  uint64
}

// TakesFreshReply reports whether the reply that the request sends back can be
// swapped for the one that replay has just generated.
func (r *Request) TakesFreshReply() bool {
	if !r.plainReply || r.workload.requests.Row(r.Parent).Int(requestReplies) != 1 {
		return false
	}
	for p := range r.backward {
		if int(p.message) == r.ReplyAt && (p.kind == kindCaller || p.kind == kindPreface) {
			return !r.rendering.dropped[kindPreface]
		}
	}
	return true
}

// verbatim reports whether a kind of text is sent as recorded, whatever the
// variant: cutting or marking real tool text would break its JSON, and does
// nothing to a document that the template leaves out.
func (r *Request) verbatim(k kind) bool {
	return r.Text && (k.isTool() || k.isCall() || k.isAside() || k.isSource() && r.rendering.dropped[k])
}

// layout decides what a variant sends. Each passage depends only on those
// before it, so requests that shared a prefix still do.
func (r *Request) layout(v Variant) []passage {
	parts := r.parts()
	passages := make([]passage, len(parts))
	spans, pieces := make([]span, 0, 8), make([]piece, 0, len(parts)+4)
	// A fresh reply rarely has the planned length. The text after it makes up the
	// difference, which keeps the prompt's length as recorded.
	surplus, left, spoiled := 0, v.Keep, false
	for i, p := range parts {
		out := &passages[i]
		out.kind, out.message = p.kind, int(p.message)
		spans = r.appendSpans(spans[:0], p)
		reply, replaced := v.Fresh[int(p.message)]

		switch {
		case p.end != 0 && spans[len(spans)-1].is(markMedia): // never cut
			s := spans[len(spans)-1]
			pieces = append(pieces, piece{s, r.sizing.tokens(s), v.salt(s)})
			left -= r.sizing.tokens(s)
		case r.rendering.dropped[p.kind] && !r.Text:
			pieces = appendWord(pieces, spans, v.Private)
		case r.verbatim(p.kind):
			// A tool cannot be cut, so the first that does not fit is spoiled, or all would be cached.
			out.stub = v.Primes && !spoiled && p.kind.isTool() && !r.rendering.dropped[p.kind] && left < r.sizing.total(spans) && p.end != 0
			spoiled = spoiled || out.stub
			for _, s := range spans {
				salt := v.Shared
				if out.stub {
					salt = ^v.Private
				}
				if p.kind.isLabel() {
					salt = v.salt(s) // the text after it carries the marker
				}
				pieces = append(pieces, piece{s, r.sizing.tokens(s), salt})
				if !r.rendering.dropped[p.kind] {
					left -= r.sizing.tokens(s)
				}
			}
		case v.Cut && left <= 0:
			pieces, out.stub = appendWord(pieces, spans, ^v.Private), true
		case replaced && p.kind.isAssistant() && (!v.Cut || reply.Tokens <= left):
			out.fresh, left = new(reply), left-reply.Tokens
			if p.kind == kindCaller {
				out.kind = kindPreface
			}
			surplus += reply.Tokens - r.sizing.total(spans) + r.rendering.cost[out.kind] - r.rendering.cost[p.kind]
		case replaced && p.kind.isCall():
			pieces, left = appendWord(pieces, spans, v.Private), left-1
			surplus += 1 - r.sizing.total(spans)
		default:
			for _, s := range spans {
				words := r.sizing.tokens(s)
				if !r.Text {
					words = max(min(r.sizing.tokens(s), 1), r.sizing.tokens(s)-surplus)
					surplus -= r.sizing.tokens(s) - words
				}
				if v.Cut {
					words = min(words, left)
				}
				left -= words
				if words > 0 {
					pieces = append(pieces, piece{s, words, v.salt(s)})
				}
			}
		}
		out.pieces, pieces = pieces, pieces[len(pieces):]
	}
	return passages
}

func (v Variant) salt(s span) uint64 {
	if s.is(markShared) {
		return v.Shared
	}
	return v.Private
}

// appendWord adds one word in the place of a text, if there is one.
func appendWord(pieces []piece, text []span, salt uint64) []piece {
	if len(text) == 0 {
		return pieces
	}
	return append(pieces, piece{text[0], 1, salt})
}

// Clip returns a variant whose prompt has at most limit tokens, and false if
// the messages' overhead alone is more than that.
func (r *Request) Clip(v Variant, limit int) (Variant, bool) {
	fixed := r.overhead()
	for _, p := range r.parts() {
		switch {
		case r.rendering.dropped[p.kind] || p.end == 0 && p.kind != kindCaller:
		case r.verbatim(p.kind):
			fixed += r.sizing.total(r.appendSpans(nil, p))
		case p.kind == kindCaller: // a fresh reply can give it a text
			fixed += max(0, r.rendering.cost[kindPreface]-r.rendering.cost[kindCaller])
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
		switch size := r.sizing.total(r.appendSpans(nil, p)); {
		case others <= 0:
			return tokens
		case r.verbatim(p.kind) && !r.rendering.dropped[p.kind]:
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
		if r.rendering.dropped[p.kind] {
			continue
		}
		for _, s := range r.appendSpans(nil, p) {
			shared = shared && s.is(markShared)
			if !shared && (history == 0 || int(p.message) >= history || v.Keep+r.sizing.tokens(s) > most) {
				return v
			}
			v.Keep += r.sizing.tokens(s)
		}
	}
	return v
}

// history returns how many of the request's messages the server had seen
// before, and at most how many tokens of them it still held.
func (r *Request) history() (messages, tokens int) {
	if r.bodiless {
		if r.Parent == None {
			return 0, 0
		}
		return 1, min(r.reused, r.workload.recordedPrompt(r.Parent)) - r.overhead()
	}
	if r.Parent != None {
		return max(r.workload.requests.Row(r.Parent).Int(requestMessages), r.ReplyAt+1), r.PromptTokens
	}
	if r.Index != r.workload.sessions.Row(r.Session.Index).Int(sessionFirst) {
		return 0, 0
	}
	// The session began before the recording did.
	for p := range r.backward {
		if p.kind.isAssistant() {
			messages = int(p.message) + 1
			break
		}
	}
	switch hit := r.Recorded.Cached; {
	case hit == nil:
		return messages, r.PromptTokens
	case *hit == 0:
		return messages, 0
	default: // a large cache block hides the end of what was held
		return messages, *hit + max(0, r.workload.recordedBlock(r.Index).likely-cachemodel.DefaultBlockSize)
	}
}
