package sim

import (
	"math/rand/v2"
	"strings"
)

var replyWords = strings.Fields(`
	the and for with that this from have will can may not but all any one two
	time day year way part work place case point group fact home water room
	road tree river stone light field house town door table paper line page
	good new long small large early late clear plain warm cold quiet open full
	make take give find keep hold turn move show read walk look help start
	here there then now often soon again still also near over under after`)

// A channel is where a generated token shows up in the response.
type channel int

const (
	hidden channel = iota // control tokens, which the server's parsers swallow
	content
	reasoning
	toolName
	toolArguments
)

type output struct {
	id      token
	text    string
	channel channel
}

// A reply is one choice, written in full before the engine paces it out.
type reply struct {
	outputs    []output
	finish     string
	stopString string
}

// sampling is what a request says about its replies.
type sampling struct {
	maxTokens, minTokens int
	ignoreEOS            bool
	stop                 []string
	reasoning            bool
	continues            bool // the reply carries on the prompt's text
	tools                []tool
	toolChoice           string // none, auto, required or named
}

type tool struct{ name, parameter string }

type author struct {
	reply
	rng *rand.Rand
}

func compose(prompt []token, choice int, s sampling) reply {
	a := author{rng: rand.New(rand.NewPCG(hashTokens(0, prompt), uint64(choice)))}
	a.finish = "stop"
	if s.reasoning {
		a.special(thinkStart)
		a.words(reasoning, 8+a.rng.IntN(17), false)
		a.special(thinkEnd)
	}
	length, wantsTool := 20+a.rng.IntN(61), a.rng.IntN(3) == 0
	calls := len(s.tools) > 0 && s.toolChoice != "none" && (s.toolChoice != "auto" || wantsTool && !s.ignoreEOS)
	if calls {
		a.call(s.tools[a.rng.IntN(len(s.tools))])
		if s.toolChoice != "named" {
			a.finish = "tool_calls"
		}
	} else {
		a.words(content, length, s.continues)
	}

	floor := s.minTokens
	if s.ignoreEOS {
		floor = s.maxTokens
	}
	a.words(content, floor-len(a.outputs), !calls)
	a.special(turnEnd)
	if len(a.outputs) > s.maxTokens {
		a.outputs, a.finish = a.outputs[:s.maxTokens], "length"
	}
	a.cutAtStop(s.stop, s.minTokens)
	return a.reply
}

func (a *author) special(id token) { a.outputs = append(a.outputs, output{id: id}) }

func (a *author) text(ch channel, text string) {
	for piece := range pieces(text) {
		a.outputs = append(a.outputs, output{tokenOf(piece), piece, ch})
	}
}

func (a *author) phrase(words int) string {
	var b strings.Builder
	for range words {
		b.WriteByte(' ')
		b.WriteString(replyWords[a.rng.IntN(len(replyWords))])
	}
	return b.String()
}

func (a *author) words(ch channel, n int, leadingSpace bool) {
	text := a.phrase(n)
	if !leadingSpace {
		text = strings.TrimPrefix(text, " ")
	}
	a.text(ch, text)
}

// call writes the tokens that template.call renders for the same call.
func (a *author) call(t tool) {
	a.special(callStart)
	a.text(hidden, callHead(t.name))
	last := &a.outputs[len(a.outputs)-1]
	last.channel, last.text = toolName, t.name
	arguments := "{}"
	if t.parameter != "" {
		arguments = "{" + quote(t.parameter) + ": " + quote(a.phrase(2 + a.rng.IntN(6))[1:]) + "}"
	}
	a.text(toolArguments, arguments)
	a.text(hidden, callTail)
	a.special(callEnd)
}

// cutAtStop ends the reply with the token that completes a stop string, and
// takes that string out of the text.
func (r *reply) cutAtStop(stops []string, minTokens int) {
	if len(stops) == 0 {
		return
	}
	var text strings.Builder
	for i, o := range r.outputs {
		if o.channel != content {
			continue
		}
		before := text.Len()
		text.WriteString(o.text)
		for _, stop := range stops {
			tail := text.String()[max(0, before-len(stop)+1):]
			if at := strings.Index(tail, stop); at >= 0 && i >= minTokens {
				r.outputs, r.finish, r.stopString = r.outputs[:i+1], "stop", stop
				r.trimContent(len(tail) - at)
				return
			}
		}
	}
}

func (r *reply) trimContent(bytes int) {
	for i := len(r.outputs) - 1; bytes > 0; i-- {
		if o := &r.outputs[i]; o.channel == content {
			n := min(bytes, len(o.text))
			o.text, bytes = o.text[:len(o.text)-n], bytes-n
		}
	}
}

func (r *reply) join(ch channel) string {
	var b strings.Builder
	for _, o := range r.outputs {
		if o.channel == ch {
			b.WriteString(o.text)
		}
	}
	return b.String()
}

func (r *reply) count(ch channel) (n int) {
	for _, o := range r.outputs {
		if o.channel == ch {
			n++
		}
	}
	return n
}
