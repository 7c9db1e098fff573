package api

import "github.com/tidwall/gjson"

// Completions is OpenAI's text completions API.
var Completions = &API{
	Name:        "completions",
	Path:        "/v1/completions",
	limitFields: []string{"max_tokens"},
	parseField:  parseCompletionsField,
	encode:      encodeCompletions,
	readChoice:  func(choice gjson.Result) delta { return delta{content: str(choice.Get("text"))} },
}

func parseCompletionsField(r *Request, name string, value gjson.Result) {
	if name != "prompt" || value.Type == gjson.Null {
		return
	}
	r.Messages = nil
	add := func(prompt gjson.Result) {
		r.Messages = append(r.Messages, Message{Role: RolePrompt, Parts: []Part{{Text: textOf(prompt)}}})
	}
	// A list of numbers is one prompt of token ids, not a list of prompts.
	if !value.IsArray() || value.Get("0").Type == gjson.Number {
		add(value)
		return
	}
	for prompt := range elements(value) {
		add(prompt)
	}
}

func encodeCompletions(r *Request, body *Object) {
	if len(r.Messages) == 1 {
		body.String("prompt", r.Messages[0].Parts[0].Text.Value)
		return
	}
	list := []byte{'['}
	for i, m := range r.Messages {
		if i > 0 {
			list = append(list, ',')
		}
		list = appendString(list, m.Parts[0].Text.Value)
	}
	body.Raw("prompt", string(append(list, ']')))
}
