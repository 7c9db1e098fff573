package api

import (
	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

// Completions is OpenAI's text completions API.
var Completions = &API{
	Name:          "completions",
	Path:          "/v1/completions",
	set:           inCompletions,
	limitField:    "max_tokens",
	usageOptional: true,
	encode:        func(r *Request, body *Object) { encodePrompts(body, "prompt", r.Messages, false) },
	encodeFormat:  encodeResponseFormat,
	readReply:     choiceReader{"text", "text", func(text gjson.Result) delta { return spoken(text, gjson.Result{}) }}.readReply,
}

func readPrompts(p *parser, value gjson.Result) { p.Messages = prompts(value, RolePrompt) }

// prompts reads one text or a list of them.
func prompts(value gjson.Result, role string) (messages []Message) {
	add := func(prompt gjson.Result) {
		m := say(role, textOf(prompt))
		if prompt.IsObject() && prompt.Get("content").Exists() { // a reranker's images
			m.Parts[0].Media = "other"
			for _, p := range (*Request)(nil).parseContent(prompt.Get("content")) {
				m.Parts[0].Remote = m.Parts[0].Remote || p.Remote
			}
		}
		messages = append(messages, m)
	}
	switch {
	case value.Type == gjson.Null:
	case !value.IsArray() || value.Get("0").Type == gjson.Number:
		add(value) // a list of numbers is one prompt of token ids
	default:
		for prompt := range jsonscan.Items(value) {
			add(prompt)
		}
	}
	return messages
}

func encodePrompts(body *Object, name string, prompts []Message, listed bool) {
	if len(prompts) == 1 && !listed {
		body.String(name, prompts[0].Parts[0].Text.Value)
		return
	}
	list := []byte{'['}
	for i, m := range prompts {
		if i > 0 {
			list = append(list, ',')
		}
		list = appendString(list, m.Parts[0].Text.Value)
	}
	body.Raw(name, string(append(list, ']')))
}
