package api

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

// Responses is OpenAI's Responses API.
var Responses = &API{
	Name:         "responses",
	Path:         "/v1/responses",
	set:          inResponses,
	limitField:   "max_output_tokens",
	encode:       encodeResponses,
	encodeFormat: encodeTextFormat,
	readReply:    readResponse,
	adapt: func(_ []byte, f Fields) {
		if limit, set := f["max_tokens"]; set {
			f["max_output_tokens"] = limit
		}
		f["store"] = "false" // vLLM's store never evicts
	},
}

var responsesParts = partStyle{"input_text", "name", func(o *Object, url string) {
	o.String("type", "input_image")
	o.String("image_url", url)
	o.String("detail", "auto")
}}

func readInstructions(p *parser, value gjson.Result) {
	p.setInstructions(p.parseContent(value), value.IsArray())
}

func readItems(p *parser, value gjson.Result) {
	p.Messages = nil
	if value.Type == gjson.String {
		p.Messages = []Message{say(RoleUser, textOf(value))}
	}
	var last gjson.Result
	for item := range jsonscan.Items(value) {
		p.addItem(item)
		last = item
	}
	kind, status := jsonscan.Member(last, "type").Str, jsonscan.Member(last, "status").Str
	p.unfinished = (status == "incomplete" || status == "in_progress") && (kind == "" || kind == "message" || kind == "reasoning")
}

func readPreviousID(p *parser, value gjson.Result) { p.PreviousID = str(value) }

func readResponsesTools(p *parser, value gjson.Result) {
	p.Tools = nil
	for t := range jsonscan.Items(value) {
		p.addResponsesTool(t, nil)
	}
}

func readResponsesToolChoice(p *parser, value gjson.Result) { p.parseToolChoice(value, "name") }

// addItem joins an assistant's reasoning, text and calls, which are separate items.
func (r *Request) addItem(item gjson.Result) {
	switch kind := jsonscan.Member(item, "type").Str; {
	case kind == "reasoning":
		r.beginReply().Reasoning = textOf(either(item, "content.0.text", "summary.0.text"))
	case strings.HasSuffix(kind, "_call"):
		m := r.lastReply()
		m.Calls = append(m.Calls, Call{
			ID:        str(jsonscan.Member(item, "call_id")),
			Name:      str(jsonscan.Member(item, "name")),
			Namespace: str(jsonscan.Member(item, "namespace")),
			Arguments: textOf(either(item, "arguments", "input")),
		})
	case strings.HasSuffix(kind, "_output"):
		r.Messages = append(r.Messages, r.toolResult(jsonscan.Member(item, "call_id"), jsonscan.Member(item, "output")))
	case jsonscan.Member(item, "role").Str == RoleAssistant:
		m := r.lastReply()
		if len(m.Parts)+len(m.Calls) > 0 { // only reasoning comes before a reply's text
			m = r.beginReply()
		}
		said := r.parseMessage(item)
		m.Parts, m.Listed = said.Parts, said.Listed
	default:
		m := r.parseMessage(item)
		m.Name = Text{} // this API has none
		r.Messages = append(r.Messages, m)
	}
}

func (r *Request) beginReply() *Message {
	r.Messages = append(r.Messages, Message{Role: RoleAssistant})
	return &r.Messages[len(r.Messages)-1]
}

// lastReply returns the last message if it is the assistant's, or else begins one.
func (r *Request) lastReply() *Message {
	if n := len(r.Messages); n > 0 && r.Messages[n-1].Role == RoleAssistant {
		return &r.Messages[n-1]
	}
	return r.beginReply()
}

// either returns the first of two paths that exists.
func either(v gjson.Result, first, second string) gjson.Result {
	if found := v.Get(first); found.Exists() {
		return found
	}
	return v.Get(second)
}

func encodeResponses(r *Request, body *Object) {
	messages := r.Messages
	if r.Instructed && !messages[0].Listed {
		responsesParts.content(body, "instructions", &messages[0], "")
		messages = messages[1:]
	}
	body.Raw("input", encodeItems(messages, r.unfinished))
	if len(r.Tools) == 0 {
		return
	}
	encodeResponsesTools(body, r.Tools)
	switch r.ToolChoice {
	case "":
	case "named":
		var choice Object
		choice.String("type", "function")
		choice.String("name", r.ChosenTool)
		body.Raw("tool_choice", string(choice.Bytes()))
	default:
		body.String("tool_choice", r.ToolChoice)
	}
}

func encodeItems(messages []Message, unfinished bool) string {
	var items []string
	add := func(kind string, fill func(*Object)) {
		var item Object
		item.String("type", kind)
		fill(&item)
		items = append(items, string(item.Bytes()))
	}
	for i := range messages {
		m := messages[i]
		if m.Role == RoleTool {
			add("function_call_output", func(o *Object) {
				o.String("call_id", m.CallID)
				responsesParts.content(o, "output", &m, "")
			})
			continue
		}
		open := unfinished && i == len(messages)-1 && m.Role == RoleAssistant && len(m.Calls) == 0
		if m.Reasoning.Value != "" && m.Role == RoleAssistant {
			add("reasoning", func(o *Object) {
				o.Raw("summary", "[]")
				objects(o, "content", []Part{{Text: m.Reasoning}}, partStyle{text: "reasoning_text"}.encode)
				if open && len(m.Parts) == 0 {
					leaveOpen(o)
				}
			})
		}
		switch {
		case open && len(m.Parts) > 0:
			add("message", func(o *Object) {
				o.String("role", m.Role)
				objects(o, "content", m.Parts, func(o *Object, p *Part) {
					partStyle{"output_text", "name", responsesParts.image}.encode(o, p)
					o.Raw("annotations", "[]")
				})
				leaveOpen(o)
			})
		case open && m.Reasoning.Value != "":
		case len(m.Parts) > 0 || len(m.Calls) == 0:
			// Servers are fussy about an assistant's list, and all take a string.
			if m.Role == RoleAssistant && len(m.Parts) == 1 && m.Parts[0].Media == "" {
				m.Listed = false
			}
			add("message", func(o *Object) {
				o.String("role", m.Role)
				responsesParts.content(o, "content", &m, "")
			})
		}
		for _, c := range m.Calls {
			add("function_call", func(o *Object) {
				o.String("call_id", c.ID)
				o.String("name", c.Name)
				if c.Namespace != "" {
					o.String("namespace", c.Namespace)
				}
				o.String("arguments", c.Arguments.Value)
			})
		}
	}
	return "[" + strings.Join(items, ",") + "]"
}

// leaveOpen asks the server to continue an item. Only an item with an id has a status.
func leaveOpen(item *Object) {
	item.String("id", "call00000")
	item.String("status", "incomplete")
}

func encodeTextFormat(r *Request, body *Object) {
	var format Object
	format.String("type", r.Format)
	if r.Format == "json_schema" {
		r.encodeSchema(&format)
	}
	body.Raw("text", `{"format":`+string(format.Bytes())+`}`)
}

// Stored is a request and its reply, as a trace holds them.
type Stored struct{ Body, Reply []byte }

// Inline returns a Responses body that spells out the history which it named by
// previous_response_id, given the earlier turns from the first on. As in vLLM,
// system messages do not carry over, and of a reply only its text does.
func Inline(body []byte, earlier []Stored) ([]byte, error) {
	var history []Message
	for _, turn := range earlier {
		request, err := Responses.Parse(turn.Body)
		if err != nil {
			return nil, err
		}
		history = append(history, slices.DeleteFunc(request.Messages, func(m Message) bool { return m.Role == RoleSystem })...)
		for _, reply := range ParseReply(turn.Reply) {
			if len(reply.Parts) > 0 {
				history = append(history, Message{Role: RoleAssistant, Parts: reply.Parts})
			}
		}
	}
	// The request's own items keep their bytes.
	own := gjson.GetBytes(body, "input")
	items := strings.TrimSpace(own.Raw)
	if !own.IsArray() {
		items = encodeItems([]Message{say(RoleUser, textOf(own))}, false)
	}
	var lists []string
	for _, list := range []string{encodeItems(history, false), items} {
		if inner := strings.TrimSpace(list[1 : len(list)-1]); inner != "" {
			lists = append(lists, inner)
		}
	}
	return Fields{"input": "[" + strings.Join(lists, ",") + "]", "previous_response_id": ""}.Apply(body), nil
}

func readResponse(m *Meter, event gjson.Result) output {
	switch kind := jsonscan.Member(event, "type").Str; kind {
	case "response.output_text.delta", "response.refusal.delta":
		return m.add(0, spoken(jsonscan.Member(event, "delta"), gjson.Result{}))
	case "response.reasoning_text.delta", "response.reasoning_summary_text.delta":
		m.summarized = m.summarized || kind == "response.reasoning_summary_text.delta"
		return m.add(0, spoken(gjson.Result{}, jsonscan.Member(event, "delta")))
	case "response.output_item.added":
		if item := jsonscan.Member(event, "item"); strings.HasSuffix(jsonscan.Member(item, "type").Str, "_call") {
			return m.add(0, m.openCall(str(jsonscan.Member(item, "name")), ""))
		}
	case "response.function_call_arguments.delta", "response.custom_tool_call_input.delta":
		return m.add(0, m.extendCall(jsonscan.Member(event, "delta")))
	case "response.created", "response.in_progress":
		m.identify(jsonscan.Member(event, "response"))
		if early := readResponsesUsage(event.Get("response.usage")); orZero(early.Prompt) > 0 {
			m.result.Usage.update(Usage{Prompt: early.Prompt, Cached: early.Cached})
		}
	case "response.completed", "response.incomplete", "response.failed":
		endResponse(m, jsonscan.Member(event, "response"))
	case "error":
		m.failed = true
		m.readRefusal(either(event, "error", "@this"))
	case "": // a whole reply, or an error in chat's form
		var reply Request
		for item := range jsonscan.Items(jsonscan.Member(event, "output")) {
			reply.addItem(item)
		}
		for _, said := range reply.Messages {
			m.addMessage(said)
		}
		endResponse(m, event)
	}
	return output{}
}

func endResponse(m *Meter, response gjson.Result) {
	m.identify(response)
	m.result.Usage.update(readResponsesUsage(response.Get("usage")))
	reasons := map[string]string{"completed": "stop", "incomplete": "length", "failed": "error", "cancelled": "abort"}
	if m.calls > 0 {
		reasons["completed"] = "tool_calls"
	}
	if status := str(response.Get("status")); status != "" {
		m.finish(0, cmp.Or(reasons[status], "other"))
	}
}
