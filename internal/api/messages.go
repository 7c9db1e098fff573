package api

import (
	"cmp"
	"encoding/json"
	"strconv"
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
	adapt:        adaptMessages,
}

func adaptMessages(body []byte, f Fields) {
	limit, limited := f["max_tokens"]
	if !limited {
		return
	}
	f.drop("stop_sequences")
	// Servers refuse a budget that is not below the limit, and it could not be used up.
	tokens, _ := strconv.Atoi(limit)
	for _, thinking := range jsonscan.Named(gjson.Parse(jsonscan.View(body)), "thinking") {
		if thinking.Get("type").Str == "enabled" && thinking.Get("budget_tokens").Num >= float64(tokens) {
			f["thinking"] = `{"type":"adaptive"}`
		}
	}
}

var messagesParts = partStyle{"text", "tool_name", func(o *Object, url string) {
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
	parts := p.takeBilling(p.parseContent(value), value.IsArray())
	p.setInstructions(parts, value.IsArray())
}

func readMessagesTurns(p *parser, value gjson.Result) {
	p.Messages, p.toolChanges = nil, nil
	for m := range jsonscan.Items(value) {
		p.Messages = append(p.Messages, p.parseBlocks(m)...)
	}
}

func readMessagesTools(p *parser, value gjson.Result) {
	p.Tools = nil
	for t := range jsonscan.Items(value) {
		p.Tools = append(p.Tools, p.parseFunction(t, "input_schema"))
	}
}

func readMessagesToolChoice(p *parser, value gjson.Result) {
	p.ToolChoice = messagesChoices[value.Get("type").Str]
	p.ChosenTool = str(value.Get("name"))
	p.oneCall = value.Get("disable_parallel_tool_use").Type == gjson.True
}

var messagesChoices = map[string]string{"auto": "auto", "none": "none", "any": "required", "tool": "named"}

// parseBlocks splits a message as vLLM does: tool results come before the rest.
func (r *Request) parseBlocks(v gjson.Result) (messages []Message) {
	var m Message
	var content gjson.Result
	for name, value := range jsonscan.Members(v) {
		switch name {
		case "role":
			m.Role = knownRole(str(value))
		case "content":
			content, m.Listed = value, value.IsArray()
		default:
			r.omitMember(atMessage, name, value)
		}
	}
	changes := len(r.toolChanges)
	if !m.Listed {
		m.Parts = r.parseContent(content)
	}
	for block := range jsonscan.Items(content) {
		switch kind := jsonscan.Member(block, "type").Str; kind {
		case "tool_use":
			m.Calls = append(m.Calls, Call{
				ID:        str(jsonscan.Member(block, "id")),
				Name:      str(jsonscan.Member(block, "name")),
				Arguments: textOf(jsonscan.Member(block, "input")),
			})
		case "tool_result":
			messages = append(messages, r.toolResult(jsonscan.Member(block, "tool_use_id"), jsonscan.Member(block, "content")))
		case "thinking":
			m.Reasoning = textOf(jsonscan.Member(block, "thinking"))
		case "redacted_thinking":
		case "tool_addition", "tool_removal":
			r.toolChanges = append(r.toolChanges, r.parseToolChange(block, kind == "tool_removal"))
		default:
			m.Parts = append(m.Parts, r.parsePart(block))
		}
	}
	if (len(messages) > 0 || len(r.toolChanges) > changes) && len(m.Parts)+len(m.Calls) == 0 {
		return messages
	}
	return append(messages, m)
}

func (r *Request) toolResult(callID, content gjson.Result) Message {
	return Message{Role: RoleTool, CallID: str(callID), Parts: r.parseContent(content), Listed: content.IsArray()}
}

func encodeMessages(r *Request, body *Object) {
	messages := r.billed()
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
			if r.oneCall {
				choice.Raw("disable_parallel_tool_use", "true")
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

// outputConfig holds a format, which has its own place in a Request, and an effort, which is a setting.
const outputConfig = "output_config"

func readOutputConfig(p *parser, value gjson.Result) {
	readInnerFormat(p, value)
	p.keepSetting(&field{name: outputConfig, effect: onTemplate, record: kept(reasoning)}, value)
}

func encodeOutputFormat(r *Request, body *Object) {
	format := Fields{"format": `{"type":"json_schema","schema":` + cmp.Or(r.Schema, `{"type":"object"}`) + `}`}
	body.Raw(outputConfig, string(format.Apply([]byte(r.setting(outputConfig)))))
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
		for _, said := range new(Request).parseBlocks(event) {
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
