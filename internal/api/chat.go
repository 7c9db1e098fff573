package api

import (
	"strings"

	"github.com/tidwall/gjson"
)

// Chat is OpenAI's chat completions API.
var Chat = &API{
	Name:        "chat",
	Path:        "/v1/chat/completions",
	limitFields: []string{"max_completion_tokens", "max_tokens"},
	parseField:  parseChatField,
	encode:      encodeChat,
	readChoice:  readChatChoice,
}

func parseChatField(r *Request, name string, value gjson.Result) {
	switch name {
	case "messages":
		r.Messages = nil
		for m := range elements(value) {
			r.Messages = append(r.Messages, parseMessage(m))
		}
	case "tools":
		r.Tools = nil
		for t := range elements(value) {
			r.Tools = append(r.Tools, parseTool(t))
		}
	case "tool_choice":
		switch {
		case value.IsObject():
			r.ToolChoice, r.ChosenTool = "named", str(value.Get("function.name"))
		case value.Str == "none", value.Str == "auto", value.Str == "required":
			r.ToolChoice = value.Str
		}
	}
}

func parseMessage(v gjson.Result) Message {
	var m Message
	for name, value := range fields(v) {
		switch name {
		case "role":
			m.Role = str(value)
		case "name":
			m.sentName = str(value)
		case "content":
			m.Parts, m.Listed = parseContent(value), value.IsArray()
		case "reasoning", "reasoning_content":
			if t := textOf(value); t.Value != "" {
				m.Reasoning = t
			}
		case "tool_call_id":
			m.CallID = str(value)
		case "tool_calls":
			m.Calls = nil
			for call := range elements(value) {
				m.Calls = append(m.Calls, Call{
					ID:        str(call.Get("id")),
					Name:      str(call.Get("function.name")),
					Arguments: textOf(call.Get("function.arguments")),
				})
			}
		}
	}
	return m
}

func parseContent(v gjson.Result) []Part {
	if v.Type == gjson.Null {
		return nil
	}
	if !v.IsArray() {
		return []Part{{Text: textOf(v)}}
	}
	var parts []Part
	for part := range elements(v) {
		parts = append(parts, parsePart(part))
	}
	return parts
}

func parsePart(v gjson.Result) Part {
	if !v.IsObject() {
		return Part{Text: textOf(v)}
	}
	var kind string
	var text Text
	var remote bool
	for name, value := range fields(v) {
		switch name {
		case "type":
			kind = str(value)
		case "text", "thinking", "refusal":
			text = textOf(value)
		case "image_url", "audio_url", "video_url", "file_url":
			if !value.IsObject() {
				remote = remote || isRemote(value)
			}
			for key, url := range fields(value) {
				remote = remote || key == "url" && isRemote(url)
			}
		}
	}
	switch kind {
	case "text", "input_text", "output_text", "thinking", "refusal":
		if !remote {
			return Part{Text: text}
		}
	}
	part := Part{Media: "other", Remote: remote, Text: Text{Value: v.Raw}}
	for _, media := range []string{"image", "audio", "video", "file"} {
		if strings.Contains(kind, media) {
			part.Media = media
		}
	}
	return part
}

func isRemote(url gjson.Result) bool {
	return url.Type != gjson.Null && !strings.HasPrefix(url.Str, "data:")
}

func parseTool(v gjson.Result) Tool {
	t := Tool{Name: str(v.Get("function.name")), Description: textOf(v.Get("function.description"))}
	if parameters := v.Get("function.parameters"); parameters.IsObject() {
		t.Parameters = parameters.Raw
	}
	return t
}

func encodeChat(r *Request, body *Object) {
	objects(body, "messages", r.Messages, encodeMessage)
	if len(r.Tools) == 0 {
		return
	}
	objects(body, "tools", r.Tools, func(o *Object, t *Tool) {
		var function Object
		function.String("name", t.Name)
		function.String("description", t.Description.Value)
		if t.Parameters != "" {
			function.Raw("parameters", t.Parameters)
		}
		if t.Strict {
			function.Raw("strict", "true")
		}
		wrapFunction(o, &function)
	})
	switch r.ToolChoice {
	case "":
	case "named":
		var choice, function Object
		function.String("name", r.ChosenTool)
		wrapFunction(&choice, &function)
		body.Raw("tool_choice", string(choice.Bytes()))
	default:
		body.String("tool_choice", r.ToolChoice)
	}
}

func encodeMessage(o *Object, m *Message) {
	o.String("role", m.Role)
	if m.Name != "" {
		o.String("name", m.Name)
	}
	switch {
	case m.Listed:
		objects(o, "content", m.Parts, func(o *Object, p *Part) {
			if p.Media == "" {
				o.String("type", "text")
			} else {
				o.String("type", p.Media)
			}
			o.String("text", p.Text.Value)
		})
	case len(m.Parts) > 0:
		o.String("content", m.Parts[0].Text.Value)
	default:
		o.Raw("content", "null")
	}
	if m.Reasoning.Value != "" {
		// vLLM reads the first key; SGLang, llama.cpp and older vLLM the second.
		o.String("reasoning", m.Reasoning.Value)
		o.String("reasoning_content", m.Reasoning.Value)
	}
	if len(m.Calls) > 0 {
		objects(o, "tool_calls", m.Calls, func(o *Object, c *Call) {
			var function Object
			function.String("name", c.Name)
			function.String("arguments", c.Arguments.Value)
			o.String("id", c.ID)
			wrapFunction(o, &function)
		})
	}
	if m.CallID != "" {
		o.String("tool_call_id", m.CallID)
	}
}

func wrapFunction(o, function *Object) {
	o.String("type", "function")
	o.Raw("function", string(function.Bytes()))
}

func readChatChoice(choice gjson.Result) delta {
	message := choice.Get("delta")
	if !message.Exists() {
		message = choice.Get("message")
	}
	var d delta
	for name, value := range fields(message) {
		switch name {
		case "content", "refusal":
			d.content += str(value)
		case "reasoning", "reasoning_content":
			// Some releases send both keys with the same text.
			if s := str(value); s != "" {
				d.reasoning = s
			}
		case "tool_calls":
			for call := range elements(value) {
				c := callDelta{
					index:     len(d.calls),
					name:      str(call.Get("function.name")),
					arguments: str(call.Get("function.arguments")),
				}
				if index := count(call.Get("index")); index != nil {
					c.index = *index
				}
				d.calls = append(d.calls, c)
			}
		}
	}
	return d
}
