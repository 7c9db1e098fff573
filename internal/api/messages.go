package api

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

// Messages is Anthropic's Messages API. It has no way to force a reply's length.
var Messages = &API{
	Name:         "messages",
	Path:         "/v1/messages",
	set:          inMessages,
	limitField:   "max_tokens",
	encode:       encodeMessages,
	encodeFormat: encodeOutputFormat,
	readReply:    readMessageEvent,
	adapt: func(f Fields) {
		if _, limited := f["max_tokens"]; limited {
			f.drop("stop_sequences")
		}
	},
}

var messagesParts = partStyle{"text", func(o *Object, url string) {
	var source Object
	if header, data, inline := strings.Cut(url, ";base64,"); inline && strings.HasPrefix(header, "data:") {
		source.String("type", "base64")
		source.String("media_type", strings.TrimPrefix(header, "data:"))
		source.String("data", data)
	} else {
		source.String("type", "url")
		source.String("url", url)
	}
	o.String("type", "image")
	o.Raw("source", string(source.Bytes()))
}}

func readSystem(p *parser, value gjson.Result) {
	// Claude Code's billing block changes with every request, and vLLM leaves it out of the prompt.
	parts := slices.DeleteFunc(parseContent(value), func(part Part) bool {
		return strings.HasPrefix(part.Text.Value, "x-anthropic-billing-header")
	})
	p.setInstructions(parts, value.IsArray())
}

func readMessagesTurns(p *parser, value gjson.Result) {
	p.Messages = nil
	for m := range jsonscan.Elements(value) {
		p.Messages = append(p.Messages, parseBlocks(m)...)
	}
}

func readMessagesTools(p *parser, value gjson.Result) {
	p.Tools = nil
	for t := range jsonscan.Elements(value) {
		p.Tools = append(p.Tools, parseFunction(t, "input_schema"))
	}
}

func readMessagesToolChoice(p *parser, value gjson.Result) {
	p.ToolChoice = messagesChoices[value.Get("type").Str]
	p.ChosenTool = str(value.Get("name"))
}

var messagesChoices = map[string]string{"auto": "auto", "none": "none", "any": "required", "tool": "named"}

// parseBlocks splits a message as vLLM does: tool results come before the rest.
func parseBlocks(v gjson.Result) (messages []Message) {
	content := jsonscan.Member(v, "content")
	m := Message{Role: knownRole(str(jsonscan.Member(v, "role"))), Listed: content.IsArray()}
	if !m.Listed {
		m.Parts = parseContent(content)
	}
	for block := range jsonscan.Elements(content) {
		switch jsonscan.Member(block, "type").Str {
		case "tool_use":
			m.Calls = append(m.Calls, Call{
				ID:        str(jsonscan.Member(block, "id")),
				Name:      str(jsonscan.Member(block, "name")),
				Arguments: textOf(jsonscan.Member(block, "input")),
			})
		case "tool_result":
			messages = append(messages, toolResult(jsonscan.Member(block, "tool_use_id"), jsonscan.Member(block, "content")))
		case "thinking":
			m.Reasoning = textOf(jsonscan.Member(block, "thinking"))
		case "redacted_thinking":
		default:
			m.Parts = append(m.Parts, parsePart(block))
		}
	}
	if len(messages) > 0 && len(m.Parts)+len(m.Calls) == 0 {
		return messages
	}
	return append(messages, m)
}

func toolResult(callID, content gjson.Result) Message {
	return Message{Role: RoleTool, CallID: str(callID), Parts: parseContent(content), Listed: content.IsArray()}
}

func encodeMessages(r *Request, body *Object) {
	messages := r.Messages
	if len(messages) > 1 && messages[0].Role == RoleSystem {
		messagesParts.content(body, "system", &messages[0], "")
		messages = messages[1:]
	}
	// Results of parallel calls belong in one message.
	var turns [][]Message
	for i, m := range messages {
		if i > 0 && m.Role == RoleTool && messages[i-1].Role == RoleTool {
			turns[len(turns)-1] = append(turns[len(turns)-1], m)
		} else {
			turns = append(turns, []Message{m})
		}
	}
	objects(body, "messages", turns, func(o *Object, turn *[]Message) { encodeTurn(o, *turn) })
	if len(r.Tools) == 0 {
		return
	}
	objects(body, "tools", r.Tools, func(o *Object, t *Tool) { encodeFunction(o, t, "input_schema") })
	for theirs, ours := range messagesChoices {
		if ours == r.ToolChoice {
			var choice Object
			choice.String("type", theirs)
			if ours == "named" {
				choice.String("name", r.ChosenTool)
			}
			body.Raw("tool_choice", string(choice.Bytes()))
		}
	}
}

func encodeTurn(o *Object, turn []Message) {
	m := &turn[0]
	if m.Role == RoleTool {
		o.String("role", RoleUser)
		objects(o, "content", turn, func(o *Object, result *Message) {
			o.String("type", "tool_result")
			o.String("tool_use_id", result.CallID)
			messagesParts.content(o, "content", result, "")
		})
		return
	}
	o.String("role", m.Role)
	if len(m.Calls) == 0 && m.Reasoning.Value == "" {
		messagesParts.content(o, "content", m, "")
		return
	}
	var blocks []func(*Object)
	if m.Reasoning.Value != "" {
		blocks = append(blocks, func(o *Object) {
			o.String("type", "thinking")
			o.String("thinking", m.Reasoning.Value)
			o.String("signature", "")
		})
	}
	for i := range m.Parts {
		blocks = append(blocks, func(o *Object) { messagesParts.encode(o, &m.Parts[i]) })
	}
	for _, c := range m.Calls {
		blocks = append(blocks, func(o *Object) {
			o.String("type", "tool_use")
			o.String("id", c.ID)
			o.String("name", c.Name)
			if input := c.Arguments.Value; strings.HasPrefix(input, "{") && json.Valid([]byte(input)) {
				o.Raw("input", input)
			} else {
				o.String("input", input) // in shape form
			}
		})
	}
	objects(o, "content", blocks, func(o *Object, fill *func(*Object)) { (*fill)(o) })
}

func encodeOutputFormat(r *Request, body *Object) {
	body.Raw("output_config", `{"format":{"type":"json_schema","schema":`+cmp.Or(r.Schema, `{"type":"object"}`)+`}}`)
}

func readMessageEvent(m *Meter, event gjson.Result) output {
	switch jsonscan.Member(event, "type").Str {
	case "content_block_delta":
		change := jsonscan.Member(event, "delta")
		if arguments := jsonscan.Member(change, "partial_json"); arguments.Exists() {
			return m.add(0, m.extendCall(arguments))
		}
		return m.add(0, spoken(jsonscan.Member(change, "text"), jsonscan.Member(change, "thinking")))
	case "content_block_start":
		if block := jsonscan.Member(event, "content_block"); jsonscan.Member(block, "type").Str == "tool_use" {
			return m.add(0, m.openCall(str(jsonscan.Member(block, "name")), ""))
		}
	case "message_start":
		m.identify(jsonscan.Member(event, "message"))
		m.readPromptParts(event.Get("message.usage"))
	case "message_delta":
		endMessage(m, jsonscan.Member(event, "delta"), jsonscan.Member(event, "usage"))
	case "message":
		m.identify(event)
		for _, said := range parseBlocks(event) {
			m.addMessage(said)
		}
		endMessage(m, event, jsonscan.Member(event, "usage"))
	default:
		m.identify(event) // for an error
	}
	return output{}
}

func endMessage(m *Meter, ending, usage gjson.Result) {
	m.readPromptParts(usage)
	m.result.Usage.update(Usage{Output: count(usage.Get("output_tokens"))})
	reasons := map[string]string{"end_turn": "stop", "stop_sequence": "stop", "max_tokens": "length", "tool_use": "tool_calls", "refusal": "content_filter"}
	if reason := str(ending.Get("stop_reason")); reason != "" {
		m.finish(0, cmp.Or(reasons[reason], "other"))
	}
}
