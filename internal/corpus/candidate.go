package corpus

import (
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"unicode"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/mix"
	"github.com/tokentape/tokentape/internal/workload"
)

// candidate is what sampling needs to know of a request.
type candidate struct {
	*workload.Request
	rank    uint64   // its place in the seeded order
	stratum string   // the kind of routine request that it is
	cases   []string // the boundary cases that it is an example of
	tools   bool

	identity uint64 // equal for exact duplicates
	// Compared one by one: a long system prompt or history would otherwise make
	// different questions look alike. All are empty in a shape record.
	setting, conversation, question sketch
}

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

type reader struct{ texts map[uint64]text }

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
	c := &candidate{Request: r, rank: mix.Of(seed, mix.String(string(r.ID[:])))}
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
		c.tools = len(body.Tools) > 0
		cases[caseTools], cases[caseStructured] = c.tools, body.Format != ""
		rd.readMessages(c, body, cases)
	}
	maps.DeleteFunc(cases, func(_ string, is bool) bool { return !is })
	c.cases = slices.Sorted(maps.Keys(cases))
	// Prompt lengths are sorted by powers of two.
	c.stratum = fmt.Sprint(r.APIName(), "\x00", r.Model, "\x00", r.Class, "\x00", c.tools, bits.Len(uint(r.PromptTokens)))
	return c
}

func (rd *reader) readMessages(c *candidate, body *api.Request, cases map[string]bool) {
	c.identity = mix.Of(mix.String(c.Model), mix.String(body.Format+body.Schema))
	take := func(into *sketch, value string) {
		if c.identity = mix.Of(c.identity, mix.String(value)); c.Text {
			t := rd.text(value)
			*into = into.with(t.sketch)
			for _, script := range t.scripts {
				cases[script+" script"] = true
			}
		}
	}
	take(&c.setting, body.Schema)
	for _, tool := range body.Tools {
		take(&c.setting, tool.Name+" "+tool.Description.Value)
	}
	for _, m := range body.Messages {
		if m.Role == api.RoleSystem || m.Role == api.RoleDeveloper {
			for _, p := range m.Parts {
				take(&c.setting, p.Text.Value)
			}
			continue
		}
		c.identity, c.question = mix.Of(c.identity, mix.String(m.Role)), nil
		for _, p := range m.Parts {
			take(&c.question, p.Text.Value)
		}
		for _, call := range m.Calls {
			take(&c.question, call.Name+" "+call.Arguments.Value)
		}
		c.conversation = c.conversation.with(c.question)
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
