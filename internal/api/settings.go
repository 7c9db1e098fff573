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

// keepSetting lets the last of two members with one name win, as Python does.
func (r *Request) keepSetting(f *field, value gjson.Result) {
	r.Settings = slices.DeleteFunc(r.Settings, func(s Setting) bool { return s.Name == f.name })
	if rebuilt := f.record.keep(value); rebuilt != "" {
		r.Settings = append(r.Settings, Setting{Name: f.name, JSON: rebuilt, Template: f.effect == onTemplate})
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

// logprobs is a switch in chat, and a count in text completions.
func logprobs(v gjson.Result) string {
	if v.IsBool() {
		return boolean(v)
	}
	return number(0, 100)(v)
}

// oneOf keeps a value that is among those which the API defines for a field.
func oneOf(name string) func(gjson.Result) string {
	return func(v gjson.Result) string {
		if !slices.Contains(vocabulary[name], str(v)) {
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
