package workload

import (
	"fmt"
	"slices"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/workload/filler"
)

// probe is a small request in which a text of one kind has the given length,
// and every other text is one word.
func (t *Template) probe(k kind, words int, seed uint64) *api.Request {
	word, subject := filler.Word(seed), filler.Text(words, seed)
	text := func(of kind) api.Text {
		if of == k {
			return api.Text{Value: subject}
		}
		return api.Text{Value: word}
	}
	say := func(role string, of kind) api.Message {
		return api.Message{Role: role, Parts: []api.Part{{Text: text(of)}}}
	}
	call := func(n uint64, of kind) (api.Call, api.Message) {
		c := api.Call{ID: fmt.Sprintf("call%05d", n), Name: filler.Word(n), Arguments: api.Text{Value: arguments(text(of).Value)}}
		result := say(api.RoleTool, firstThen(int(n-1), kindFirstResult, kindNextResult))
		result.CallID = c.ID
		return c, result
	}
	tool := func(n uint64, of kind) api.Tool {
		return api.Tool{Name: filler.Word(n), Description: text(of), Parameters: noParameters}
	}
	source := func(of kind) api.Source { return api.Source{Key: t.sourceKey, Text: text(of)} }
	user, system, assistant := say(api.RoleUser, kinds), say(api.RoleSystem, kindFirstSystem), say(api.RoleAssistant, kindAssistant)
	firstCall, firstResult := call(1, kindFirstCall)
	caller := api.Message{Role: api.RoleAssistant, Calls: []api.Call{firstCall}}

	r := &api.Request{API: t.API, Settings: t.settings}
	switch k {
	case kindPrompt, kindDocument:
		if r.Messages = []api.Message{say(api.RolePrompt, kindPrompt)}; t.API.Pairs() {
			r.Messages = append(r.Messages, say(api.RoleDocument, kindDocument))
		}
	case kindSameQuery:
		r.Messages = slices.Repeat([]api.Message{say(api.RolePrompt, k), say(api.RoleDocument, kindDocument)}, 2)
	case kindOpening:
		r.Messages = []api.Message{say(api.RoleUser, k)}
	case kindUser:
		r.Messages = []api.Message{user, say(api.RoleUser, k)}
	case kindFirstSystem:
		r.Messages = []api.Message{system, user}
	case kindSystem:
		r.Messages = []api.Message{system, say(api.RoleSystem, k), user}
	case kindAssistant:
		r.Messages = []api.Message{user, assistant, user}
	case kindNextPart:
		r.Messages = []api.Message{{Role: api.RoleUser, Listed: true, Parts: []api.Part{user.Parts[0], {Text: text(k)}}}}
	case kindFirstCall, kindCaller, kindFirstResult:
		r.Messages = []api.Message{user, caller, firstResult}
	case kindNextCall, kindNextResult:
		nextCall, nextResult := call(2, kindNextCall)
		caller.Calls = append(caller.Calls, nextCall)
		r.Messages = []api.Message{user, caller, firstResult, nextResult}
	case kindPreface:
		caller.Parts = []api.Part{{Text: text(k)}}
		r.Messages = []api.Message{user, caller, firstResult}
	case kindFirstTool:
		r.Messages, r.Tools = []api.Message{system, user}, []api.Tool{tool(1, k)}
	case kindFirstToolAlone:
		r.Messages, r.Tools = []api.Message{user}, []api.Tool{tool(1, k)}
	case kindNextTool:
		r.Messages, r.Tools = []api.Message{user}, []api.Tool{tool(1, kinds), tool(2, k)}
	case kindDeferredTool:
		r.Messages, r.Tools = []api.Message{user}, []api.Tool{tool(1, kinds), tool(2, k)}
		r.Tools[1].Deferred = true
	case kindStrict:
		r.Messages, r.Tools = []api.Message{user}, []api.Tool{tool(1, kinds)}
		r.Tools[0].Strict = true
	case kindFirstSource:
		r.Messages, r.Sources = []api.Message{system, user}, []api.Source{source(k)}
	case kindFirstSourceAlone:
		r.Messages, r.Sources = []api.Message{user}, []api.Source{source(k)}
	case kindNextSource:
		r.Messages, r.Sources = []api.Message{user}, []api.Source{source(kinds), source(k)}
	case kindTitle:
		r.Messages, r.Sources = []api.Message{user}, []api.Source{source(kinds)}
		r.Sources[0].Title = text(k)
	case kindName:
		user.Name = text(k)
		r.Messages = []api.Message{user}
	case kindBilling:
		r.Messages, r.Billing = []api.Message{system, user}, api.Text{Value: billing(subject)}
	case kindOldReasoning:
		assistant.Reasoning = text(k)
		r.Messages = []api.Message{user, assistant, user}
	case kindNewReasoning:
		caller.Reasoning = text(k)
		r.Messages = []api.Message{user, caller, firstResult}
	}
	// The choice is the requests' own, since some servers write other tools under another.
	r.ToolChoice, r.ChosenTool = t.choice, filler.Word(1)
	if t.choice == "" && !t.autoTools {
		r.ToolChoice = "required"
	}
	return r
}
