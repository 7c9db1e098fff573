package api

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

// Chat is OpenAI's chat completions API.
var Chat = &API{
	Name:          "chat",
	Path:          "/v1/chat/completions",
	set:           inChat,
	limitField:    "max_tokens",
	encode:        encodeChat,
	encodeFormat:  encodeResponseFormat,
	usageOptional: true,
	readReply:     choiceReader{"delta", "message", readChatDelta}.readReply,
}

func readChatMessages(p *parser, value gjson.Result) {
	p.Messages = make([]Message, 0, jsonscan.Length(value))
	for m := range jsonscan.Items(value) {
		p.Messages = append(p.Messages, p.parseMessage(m))
	}
	if len(p.Messages) > 0 && p.Messages[0].Role == RoleSystem {
		p.Messages[0].Parts = p.takeBilling(p.Messages[0].Parts, false)
	}
}

func readChatTools(p *parser, value gjson.Result) {
	p.Tools = slices.Grow([]Tool(nil), jsonscan.Length(value))
	for t := range jsonscan.Items(value) {
		var tool Tool
		var deferred bool
		for name, member := range jsonscan.Members(t) {
			switch name {
			case "function":
				tool = p.parseFunction(member, "parameters")
			case "defer_loading":
				deferred = member.Type == gjson.True
			case "type":
			default:
				p.omitMember(atTool, name, member)
			}
		}
		tool.Deferred = tool.Deferred || deferred
		p.Tools = append(p.Tools, tool)
	}
}

func readChatToolChoice(p *parser, value gjson.Result) { p.parseToolChoice(value, "function.name") }

// parseMessage reads a message of no request, such as a reply.
func parseMessage(v gjson.Result) Message { return (*Request)(nil).parseMessage(v) }

func (r *Request) parseMessage(v gjson.Result) Message {
	var m Message
	for name, value := range jsonscan.Members(v) {
		switch name {
		case "role":
			m.Role = knownRole(str(value))
		case "name":
			m.Name = stringOf(value)
		case "content":
			m.Parts, m.Listed = r.parseContent(value), value.IsArray()
		case "reasoning", "reasoning_content":
			if t := textOf(value); t.Value != "" {
				m.Reasoning = t
			}
		case "tool_call_id":
			m.CallID = str(value)
		case "tool_calls":
			m.Calls = nil
			for call := range jsonscan.Items(value) {
				m.Calls = append(m.Calls, parseCall(call))
			}
		default:
			r.omitMember(atMessage, name, value)
		}
	}
	return m
}

func parseCall(v gjson.Result) (c Call) {
	for name, value := range jsonscan.Named(v, "id", "function") {
		if name == "id" {
			c.ID = str(value)
			continue
		}
		for name, member := range jsonscan.Members(value) {
			switch name {
			case "name":
				c.Name = str(member)
			case "arguments":
				c.Arguments = textOf(member)
			}
		}
	}
	return c
}

func (r *Request) parseContent(v gjson.Result) []Part {
	if v.Type == gjson.Null {
		return nil
	}
	if !v.IsArray() {
		return []Part{{Text: textOf(v)}}
	}
	var parts []Part
	for part := range jsonscan.Items(v) {
		parts = append(parts, r.parsePart(part))
	}
	return parts
}

func (r *Request) parseToolChoice(value gjson.Result, namePath string) {
	switch name := str(value.Get(namePath)); {
	case name != "":
		r.ToolChoice, r.ChosenTool = "named", name
	case value.Str == "none", value.Str == "auto", value.Str == "required":
		r.ToolChoice = value.Str
	}
}

// knownRole keeps a client from using a role that means something else to us.
func knownRole(role string) string {
	if role == RolePrompt || role == RoleDocument {
		return "other"
	}
	return role
}

var chatParts = partStyle{"text", "name", func(o *Object, url string) {
	var link Object
	link.String("url", url)
	o.String("type", "image_url")
	o.Raw("image_url", string(link.Bytes()))
}}

func encodeChat(r *Request, body *Object) {
	objects(body, "messages", r.billed(), encodeMessage)
	if len(r.Sources) > 0 {
		objects(body, "documents", r.Sources, encodeSource)
	}
	if len(r.Tools) == 0 {
		return
	}
	objects(body, "tools", r.Tools, func(o *Object, t *Tool) {
		wrapFunction(o, func() { encodeFunction(o, t, "parameters") })
	})
	switch r.ToolChoice {
	case "":
	case "named":
		body.Object("tool_choice", func() {
			wrapFunction(body, func() { body.String("name", r.ChosenTool) })
		})
	default:
		body.String("tool_choice", r.ToolChoice)
	}
}

func encodeMessage(o *Object, m *Message) {
	o.String("role", m.Role)
	if m.Name.Value != "" {
		o.String("name", m.Name.Value)
	}
	if m.texts != nil {
		for _, f := range *m.texts {
			f.encode(o)
		}
	}
	chatParts.content(o, "content", m, "null")
	if m.Reasoning.Value != "" {
		// vLLM reads the first key; SGLang, llama.cpp and older vLLM the second.
		o.String("reasoning", m.Reasoning.Value)
		o.String("reasoning_content", m.Reasoning.Value)
	}
	if len(m.Calls) > 0 {
		objects(o, "tool_calls", m.Calls, func(o *Object, c *Call) {
			o.String("id", c.ID)
			wrapFunction(o, func() {
				o.String("name", c.Name)
				o.String("arguments", c.Arguments.Value)
			})
		})
	}
	if m.CallID != "" {
		o.String("tool_call_id", m.CallID)
	}
}

func wrapFunction(o *Object, fill func()) {
	o.String("type", "function")
	o.Object("function", fill)
}

func readChatDelta(message gjson.Result) (d delta) {
	for name, value := range jsonscan.Members(message) {
		switch name {
		case "content", "refusal":
			d.content += d.take(value)
		case "reasoning", "reasoning_content":
			// Some releases send both keys with the same text.
			if s := d.take(value); s != "" {
				d.reasoning = s
			}
		case "tool_calls":
			for call := range jsonscan.Items(value) {
				function := jsonscan.Member(call, "function")
				c := callDelta{index: len(d.calls), name: str(jsonscan.Member(function, "name")), arguments: d.take(jsonscan.Member(function, "arguments"))}
				if index := count(jsonscan.Member(call, "index")); index != nil {
					c.index = *index
				}
				d.calls = append(d.calls, c)
			}
		}
	}
	return d
}
