package api

import (
	"math"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
)

// Setting is a request field that changes the server's work and says nothing
// about the user. Its value is rebuilt, never copied: a number can hold an
// account id as well as a string can.
type Setting struct {
	Name string
	JSON string
	// Template is set if the setting changes what the chat template writes.
	Template bool
}

// settingRule returns the JSON to keep for a value, or "" to drop it.
type settingRule struct {
	keep     func(gjson.Result) string
	template bool
}

var settingRules = map[string]settingRule{
	"temperature":            {keep: number(0, 10)},
	"top_p":                  {keep: number(0.01, 1)},
	"min_p":                  {keep: number(0, 1)},
	"top_k":                  {keep: number(-1, 1000)},
	"presence_penalty":       {keep: number(-2, 2)},
	"frequency_penalty":      {keep: number(-2, 2)},
	"repetition_penalty":     {keep: number(0.01, 10)},
	"priority":               {keep: number(-1000, 1000)},
	"top_logprobs":           {keep: number(0, 100)},
	"prompt_logprobs":        {keep: number(0, 100)},
	"logprobs":               {keep: func(v gjson.Result) string { return boolean(v) + number(0, 100)(v) }},
	"echo":                   {keep: boolean},
	"ignore_eos":             {keep: boolean},
	"include_reasoning":      {keep: boolean},
	"parallel_tool_calls":    {keep: boolean},
	"top_n":                  {keep: number(0, 1e5)},
	"dimensions":             {keep: number(1, 1e5)},
	"truncate_prompt_tokens": {keep: number(-1, 1<<24)},
	"encoding_format":        {keep: oneOf("encoding_format")},
	"reasoning":              {keep: reasoning, template: true},
	"add_special_tokens":     {keep: boolean, template: true},
	"add_generation_prompt":  {keep: boolean, template: true},
	"continue_final_message": {keep: boolean, template: true},
	"reasoning_effort":       {keep: oneOf("effort"), template: true},
	"chat_template_kwargs":   {keep: templateSwitches, template: true},
}

func (r *Request) parseSetting(name string, value gjson.Result) {
	rule, known := settingRules[name]
	if !known {
		return
	}
	r.Settings = slices.DeleteFunc(r.Settings, func(s Setting) bool { return s.Name == name })
	if kept := rule.keep(value); kept != "" {
		r.Settings = append(r.Settings, Setting{Name: name, JSON: kept, Template: rule.template})
	}
}

// TruncateAt is how many tokens of a prompt the server is asked to keep: -1 for
// as many as fit, and zero if it is not asked.
func (r *Request) TruncateAt() (tokens int) {
	for _, s := range r.Settings {
		if s.Name == "truncate_prompt_tokens" {
			tokens, _ = strconv.Atoi(s.JSON)
		}
	}
	return tokens
}

func number(least, most float64) func(gjson.Result) string {
	return func(v gjson.Result) string {
		if v.Type != gjson.Number || v.Num < least || v.Num > most {
			return ""
		}
		return strconv.FormatFloat(math.Round(v.Num*100)/100, 'f', -1, 64)
	}
}

func boolean(v gjson.Result) string {
	if !v.IsBool() {
		return ""
	}
	return strconv.FormatBool(v.Bool())
}

// oneOf keeps a value that is among those which the API defines for a field.
func oneOf(field string) func(gjson.Result) string {
	return func(v gjson.Result) string {
		if !slices.Contains(vocabulary[field], str(v)) {
			return ""
		}
		return strconv.Quote(v.Str)
	}
}

func reasoning(v gjson.Result) string {
	if effort := oneOf("effort")(v.Get("effort")); effort != "" {
		return `{"effort":` + effort + `}`
	}
	return ""
}

func templateSwitches(v gjson.Result) string {
	var kept Object
	for _, name := range []string{"enable_thinking", "thinking"} {
		if value := boolean(v.Get(name)); value != "" {
			kept.Raw(name, value)
		}
	}
	if len(kept.buf) == 0 {
		return ""
	}
	return string(kept.Bytes())
}
