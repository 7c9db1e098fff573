package api

import (
	"math"
	"time"
)

const (
	// Events that open a stream were held back on the way, and not generated as they
	// came, if they follow a real wait, take a small part of it, and are closer
	// together than engines decode.
	heldWait  = 50 * time.Millisecond
	heldShare = 10
	heldGap   = time.Millisecond
	realGap   = 5 * time.Millisecond

	// FewTokens can arrive together by chance, or be markup that no event shows.
	FewTokens = 8
)

// Pace is how fast a stream's tokens came. The replies of one request add up.
type Pace struct {
	// Tokens came within Time, after those that arrived first. Zero is unknown.
	Tokens int
	Time   time.Duration
	// Estimated is set if the server counted more tokens than the text can hold, so
	// that Tokens is from the text.
	Estimated bool
	// Lump is set if more than a few tokens came, and all at once.
	Lump bool
}

// bulk measures streamed text without a tokenizer.
type bulk struct {
	events  int
	bytes   int
	pieces  int // words, and bytes that are in none
	letters int // in the words
	phrases int // events with a space after other text, which no one token has
}

func (b *bulk) add(other bulk) {
	b.events += other.events
	b.bytes += other.bytes
	b.pieces += other.pieces
	b.letters += other.letters
	b.phrases += other.phrases
}

func (b *bulk) read(text string) {
	const longestWord = 16
	b.bytes += len(text)
	word, begun := 0, false
	for i := range len(text) {
		c := text[i]
		if lower := c | 0x20; lower >= 'a' && lower <= 'z' {
			if word%longestWord == 0 {
				b.pieces++
			}
			b.letters++
			word, begun = word+1, true
			continue
		}
		leadsWord := c == ' ' && i+1 < len(text) && text[i+1] > ' '
		if !leadsWord {
			b.pieces++
		} else if begun {
			b.phrases = 1
		}
		word, begun = 0, begun || c > ' '
	}
}

func bulkOf(d delta) bulk {
	b := bulk{events: 1}
	b.read(d.reasoning)
	b.read(d.content)
	for _, c := range d.calls {
		b.read(c.name)
		b.read(c.arguments)
	}
	return b
}

// batched reports whether events often hold several tokens.
func (b bulk) batched() bool { return 10*b.phrases >= b.events }

// mostTokens is generous. Only in a batch can one event's word be several tokens.
func (b bulk) mostTokens() int {
	most := b.pieces
	if b.batched() {
		most += b.letters / 3
	}
	return most + max(FewTokens, most/10)
}

func (b bulk) likelyTokens() int {
	if b.batched() {
		return b.pieces
	}
	return b.events
}

// flow is the events of one reply.
type flow struct {
	first, opened, last time.Duration
	all, opening        bulk // the opening is what arrived with the first event, until opened
}

func (f *flow) add(event bulk, at time.Duration) {
	if f.all.events == 0 {
		f.first = at
	}
	held := f.first >= heldWait && at-f.first < min(f.first/heldShare, heldGap*time.Duration(f.all.events))
	held = held && at-f.last < realGap && f.opening.events == f.all.events // the opening ends for good at a real gap
	f.last = at
	if f.all.add(event); held || f.all.events == 1 {
		f.opening, f.opened = f.all, at
	}
}

// flows are a reply's events with its reasoning, and without.
type flows struct{ whole, answer flow }

func (f *flows) add(d delta, at time.Duration) {
	event := bulkOf(d)
	f.whole.add(event, at)
	if d.size() > len(d.reasoning) {
		f.answer.add(event, at)
	}
}

// shown returns the flows whose tokens were streamed, and how many the server
// counted for them. Reasoning that was hidden or summarized is in neither.
func (m *Meter) shown() (shown []flow, tokens *int) {
	var whole, answer []flow
	var reasoningBytes, answerEvents int
	for _, c := range m.choices {
		if f := c.flows; f != nil {
			whole, answer = append(whole, f.whole), append(answer, f.answer)
			reasoningBytes += f.whole.all.bytes - f.answer.all.bytes
			answerEvents += f.answer.all.events
		}
	}
	output, reasoning := m.result.Usage.Output, m.result.Usage.Reasoning
	switch {
	case output != nil && reasoning != nil && (m.summarized || *reasoning > reasoningBytes):
		if rest := *output - *reasoning; rest >= answerEvents/2 {
			return answer, &rest
		}
		return answer, output // some servers count the reasoning apart
	case m.summarized:
		return answer, output
	}
	return whole, output
}

func (m *Meter) pace() (p Pace) {
	shown, counted := m.shown()
	var all, opening bulk
	for _, f := range shown {
		all.add(f.all)
		opening.add(f.opening)
		p.Time += f.last - f.opened
	}
	if all.events == 0 {
		return Pace{}
	}
	tokens := all.likelyTokens()
	switch {
	case counted == nil:
	case *counted > all.mostTokens():
		p.Estimated = true
	case *counted == all.events+len(shown) && !all.batched() && m.result.FinishReason != "length":
		// The token that ends a reply is counted, and not shown.
	default:
		tokens = *counted
	}
	if opening.events == all.events {
		return Pace{Lump: tokens >= FewTokens*len(shown)}
	}
	if counted == nil || p.Time == 0 { // a quick reply can come in one read
		return Pace{}
	}

	first := opening.events
	if m.atFirst > 0 && opening.events == 1 && len(m.choices) == 1 && tokens == *m.result.Usage.Output {
		first = m.atFirst
	} else if opening.pieces > opening.events {
		share := int(math.Round(float64(tokens*opening.pieces) / float64(all.pieces)))
		later := all.events - opening.events // each has a token at least
		first = max(first, min(share, tokens-later))
	}
	if tokens <= first {
		return Pace{}
	}
	p.Tokens = tokens - first
	return p
}
