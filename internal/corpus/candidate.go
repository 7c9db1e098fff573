package corpus

import (
	"maps"
	"math/bits"
	"slices"
	"strings"
	"unicode"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/privacy/shape"
	"github.com/tokentape/tokentape/internal/workload"
)

// candidate is what sampling needs to know of a request.
type candidate struct {
	*family
	index, session int32 // in the workload
	prompt, output int32 // tokens; output is zero if it is only estimated
	recorded       int32 // output tokens, or -1

	rank  uint64   // its place in the seeded order
	cases []string // the boundary cases that it is an example of

	identity uint64 // equal for exact duplicates
	*sketches
}

// family is what many candidates have alike.
type family struct {
	stratum
	text, constrained bool
}

// stratum is a kind of routine request.
type stratum struct {
	api, model, class string
	tools             bool
	lengthBits        int // prompt lengths are sorted by powers of two
}

// sketches are compared one by one: a long system prompt or history would otherwise
// make different questions look alike.
type sketches struct{ setting, conversation, question sketch }

// noSketches are those of every record without text.
var noSketches = new(sketches)

// Boundary cases. Each script other than Latin is one too.
const (
	caseLongestPrompt = "longest prompt"
	caseLongestReply  = "longest reply"
	caseEmptyMessage  = "empty message"
	caseEmptyReply    = "empty reply"
	caseTools         = "tools"
	caseToolCall      = "tool call"
	caseStructured    = "structured output"
	caseLengthStop    = "length stop"
)

// text is what is worked out once for each distinct text, since every turn
// repeats its history.
type text struct {
	sketch  sketch
	scripts []string
}

type reader struct {
	texts    map[uint64]text
	families map[family]*family
}

// maxRemembered bounds the memory for texts, at some 100 MB.
const maxRemembered = 100_000

func (rd *reader) text(value string) text {
	key := mix.String(value)
	t, known := rd.texts[key]
	if !known {
		if len(rd.texts) >= maxRemembered {
			clear(rd.texts)
		}
		t = text{newSketch(value), scripts(value)}
		rd.texts[key] = t
	}
	return t
}

func (rd *reader) read(r *workload.Request, record *format.Record, seed uint64) *candidate {
	c := &candidate{
		index: int32(r.Index), session: int32(r.Session.Index), prompt: int32(r.PromptTokens), recorded: -1,
		rank: mix.Of(seed, mix.String(string(r.ID[:]))), sketches: noSketches,
	}
	if !r.OutputEstimated {
		c.output = int32(r.OutputTokens)
	}
	if r.Recorded.Output != nil {
		c.recorded = int32(*r.Recorded.Output)
	}
	cases := map[string]bool{
		caseLengthStop: record.FinishReason == "length",
		caseToolCall:   record.FinishReason == "tool_calls",
	}
	for _, reply := range api.ParseReply(record.Reply) {
		cases[caseToolCall] = cases[caseToolCall] || len(reply.Calls) > 0
		cases[caseEmptyReply] = cases[caseEmptyReply] || record.FinishReason != "" && isEmpty(reply)
	}

	c.identity = c.rank // an imported record without a body has no duplicates that we can see
	if body, err := r.API.Parse(record.Body); err == nil {
		cases[caseTools], cases[caseStructured] = len(body.Tools) > 0, body.Format != ""
		rd.readMessages(c, r, body, cases)
	}
	maps.DeleteFunc(cases, func(_ string, is bool) bool { return !is })
	c.cases = slices.Sorted(maps.Keys(cases))
	s := family{stratum{r.APIName(), r.Model, r.Class, cases[caseTools], bits.Len(uint(r.PromptTokens))}, r.Text, r.Constrained}
	if c.family = rd.families[s]; c.family == nil {
		c.family = new(s)
		rd.families[s] = c.family
	}
	return c
}

func (rd *reader) readMessages(c *candidate, r *workload.Request, body *api.Request, cases map[string]bool) {
	c.identity = mix.Of(mix.String(r.Model), mix.String(body.Format+body.Schema))
	var own sketches
	take := func(into *sketch, value string) {
		if !r.Text {
			c.identity = mix.Of(c.identity, shape.Identity(value))
			return
		}
		t := rd.text(value)
		c.identity, *into = mix.Of(c.identity, mix.String(value)), into.with(t.sketch)
		for _, script := range t.scripts {
			cases[script+" script"] = true
		}
	}
	take(&own.setting, body.Schema)
	for _, tool := range body.Tools {
		take(&own.setting, tool.Name+" "+tool.Description.Value)
	}
	for _, m := range body.Messages {
		if m.Role == api.RoleSystem || m.Role == api.RoleDeveloper {
			for _, p := range m.Parts {
				take(&own.setting, p.Text.Value)
			}
			continue
		}
		c.identity, own.question = mix.Of(c.identity, mix.String(m.Role)), nil
		for _, p := range m.Parts {
			take(&own.question, p.Text.Value)
		}
		for _, call := range m.Calls {
			take(&own.question, call.Name+" "+call.Arguments.Value)
		}
		own.conversation = own.conversation.with(own.question)
	}
	if r.Text {
		c.sketches = new(own)
	}
	cases[caseEmptyMessage] = isEmpty(body.Messages[len(body.Messages)-1])
}

func isEmpty(m api.Message) bool {
	return len(m.Calls) == 0 && !slices.ContainsFunc(m.Parts, func(p api.Part) bool { return strings.TrimSpace(p.Text.Value) != "" })
}

// A script counts from this many letters: fewer are a symbol or a name.
const minScriptLetters = 4

func scripts(value string) (names []string) {
	letters := map[string]int{}
	var last string
	for _, r := range value {
		if r <= unicode.MaxLatin1 || !unicode.IsLetter(r) {
			continue
		}
		if last == "" || !unicode.Is(unicode.Scripts[last], r) {
			last = scriptOf(r)
		}
		if letters[last]++; letters[last] == minScriptLetters && last != "" && last != "Latin" && last != "Common" {
			names = append(names, last)
		}
	}
	return names
}

func scriptOf(r rune) string {
	for name, table := range unicode.Scripts {
		if unicode.Is(table, r) {
			return name
		}
	}
	return ""
}
