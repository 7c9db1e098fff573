package foreign

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
)

// readSpanText gives a record its body and reply, if the span holds the whole prompt.
func readSpanText(s *span, rec *format.Record, to *api.API) {
	a := s.attributes
	messages, whole := spanMessages(a, []string{"gen_ai.input.messages", "gen_ai.prompt"}, "gen_ai.prompt", "llm.input_messages", "llm.prompts")
	// An SDK keeps 128 attributes by default, and a numbered message takes two or more.
	if dropped := s.get("droppedAttributesCount").Int() > 0 && a.numbered != nil; !whole || dropped {
		s.file.note("calls whose text was cut short or redacted are read without it: %d")
		return
	}
	if len(messages) == 0 {
		return
	}
	if system := a.json("gen_ai.system_instructions"); hasValue(system) && messages[0].Role != api.RoleSystem {
		if !system.IsArray() {
			system = gjson.Parse(`[{"type":"text","content":` + quoteJSON(system.String()) + `}]`)
		}
		messages = append(messagesOfParts(a, api.RoleSystem, system), messages...)
	}
	request := api.Request{API: api.Chat, Model: rec.Model, Stream: orZero(rec.Stream), Messages: messages, Tools: spanTools(a)}
	if to == api.Completions && !slices.ContainsFunc(messages, isNoPrompt) {
		request.API, request.Tools = to, nil
		for i := range messages {
			messages[i].Role = api.RolePrompt
		}
	}
	if a.label("gen_ai.operation.name") == "anthropic_messages" && messages[0].Role != api.RoleSystem {
		s.file.note(noSystemPrompt)
	}
	settings, reply := settingsOf(a), spanReply(a)
	if rec.Model == "" {
		settings["model"] = ""
	}
	if choices := len(reply) / max(1, request.Prompts()); choices > 1 { // few instrumentations write n
		settings["n"] = strconv.Itoa(choices)
	}
	if setBody(s.row, rec, request.API, settings.Apply(request.Encode())); len(reply) > 0 {
		rec.Reply = api.EncodeReply(reply)
	}
}

func spanReply(a *attributes) []api.Message {
	reply, _ := spanMessages(a, []string{"gen_ai.output.messages"}, "gen_ai.completion", "llm.output_messages", "llm.completions")
	if text := a.get(a.first("gen_ai.output.text", "gen_ai.completion")).Str; len(reply) == 0 && isWholeText(text) {
		reply = []api.Message{message(api.RoleAssistant, text)}
	}
	said := false
	for i, m := range reply {
		reply[i].Role = api.RoleAssistant
		said = said || len(m.Calls) > 0 || slices.ContainsFunc(m.Parts, func(p api.Part) bool { return p.Text.Value != "" })
	}
	if !said {
		return nil
	}
	return reply
}

func isNoPrompt(m api.Message) bool {
	return m.Role != api.RoleUser || len(m.Parts) != 1 || m.Parts[0].Media != ""
}

// spanMessages reads a list of messages from one attribute, or else from numbered ones.
func spanMessages(a *attributes, names []string, lists ...string) (messages []api.Message, whole bool) {
	name := a.firstGiven(names...)
	if name == "" {
		return numberedMessages(a, lists)
	}
	list := a.json(name)
	if !isWholeText(list.Raw) {
		return nil, false
	}
	if !list.IsArray() {
		// A limit on attributes' length leaves JSON that does not end.
		if name != "gen_ai.prompt" || strings.HasPrefix(list.Str, "[{") {
			return nil, false
		}
		return []api.Message{message(api.RoleUser, list.String())}, true
	}
	for _, m := range a.items(name, list) {
		if parts := m.Get("parts"); parts.IsArray() {
			messages = append(messages, messagesOfParts(a, m.Get("role").Str, parts)...)
			continue
		}
		inChatForm, err := api.Chat.Parse([]byte(`{"messages":[` + m.Raw + `]}`))
		if err != nil || !m.IsObject() {
			a.failField(name, "must be a list of messages")
			return nil, false
		}
		messages = append(messages, inChatForm.Messages...)
	}
	return messages, true
}

// messagesOfParts makes a message of each tool's result, as chat has them, and one of the rest.
func messagesOfParts(a *attributes, role string, parts gjson.Result) (messages []api.Message) {
	m := api.Message{Role: cmp.Or(role, api.RoleUser)}
	for _, part := range a.items("parts", parts) {
		text := api.Text{Value: cmp.Or(part.Get("content").String(), part.Get("text").Str)}
		switch part.Get("type").Str {
		case "text":
			m.Parts = append(m.Parts, api.Part{Text: text})
		case "reasoning":
			m.Reasoning.Value += text.Value
		case "tool_call":
			m.Calls = append(m.Calls, api.Call{ID: part.Get("id").Str, Name: part.Get("name").Str, Arguments: api.Text{Value: cmp.Or(part.Get("arguments").String(), "{}")}})
		case "tool_call_response":
			result := message(api.RoleTool, cmp.Or(part.Get("response").String(), part.Get("result").String()))
			result.CallID = part.Get("id").Str
			messages = append(messages, result)
		default:
			a.file.note("parts of messages that are neither text nor tool calls, such as images, are left out: %d")
		}
	}
	if len(m.Parts)+len(m.Calls) == 0 {
		if len(messages) > 0 {
			return messages
		}
		m.Parts = []api.Part{{}}
	}
	m.Listed = len(m.Parts) > 1
	return append(messages, m)
}

// numberedMessages reads the first of the lists that the span has.
func numberedMessages(a *attributes, lists []string) (messages []api.Message, whole bool) {
	i := slices.IndexFunc(lists, func(name string) bool { return a.numbered[name] != nil })
	if i < 0 {
		return nil, true
	}
	list := a.numbered[lists[i]]
	for n := range len(list) {
		fields := list[strconv.Itoa(n)]
		m := message(cmp.Or(fields["role"].Str, api.RoleUser), cmp.Or(fields["content"].String(), fields["user"].Str, fields["prompt.text"].Str))
		m.CallID = fields["tool_call_id"].Str
		for c := 0; ; c++ {
			of := func(name string) string {
				call := "tool_calls." + strconv.Itoa(c) + "."
				return cmp.Or(fields[call+name].String(), fields[call+"tool_call."+name].String(), fields[call+"tool_call.function."+name].String())
			}
			if of("name") == "" {
				break
			}
			m.Calls = append(m.Calls, api.Call{ID: of("id"), Name: of("name"), Arguments: api.Text{Value: cmp.Or(of("arguments"), "{}")}})
		}
		// With text turned off, some instrumentations still write each role.
		text := m.Parts[0].Text.Value
		if text == "" && len(m.Calls) == 0 && !fields["content"].Exists() || !isWholeText(text) {
			return nil, false
		}
		messages = append(messages, m)
	}
	return messages, true
}

func spanTools(a *attributes) []api.Tool {
	definitions := a.json("gen_ai.tool.definitions")
	if !hasValue(definitions) {
		var listed []string
		for _, name := range []string{"llm.request.functions", "llm.tools"} {
			for n := range len(a.numbered[name]) {
				listed = append(listed, numberedTool(a.numbered[name][strconv.Itoa(n)]))
			}
		}
		definitions = gjson.Parse("[" + strings.Join(listed, ",") + "]")
	}
	return readTools(&row{file: a.file, outer: a.row, within: a.within, names: []string{"tools"}, values: []gjson.Result{definitions}})
}

func numberedTool(fields map[string]gjson.Result) string {
	if schema := fields["json_schema"].String(); gjson.Valid(schema) {
		return schema
	}
	parameters := fields["parameters"].String()
	if !gjson.Valid(parameters) {
		parameters = cmp.Or(fields["parameters"].Raw, "null")
	}
	return `{"name":` + quoteJSON(fields["name"].Str) + `,"description":` + quoteJSON(fields["description"].Str) + `,"parameters":` + parameters + `}`
}
