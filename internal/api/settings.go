package api

import (
	"math"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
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
	rebuilt := f.record.keep(value)
	if rebuilt != "" {
		r.Settings = append(r.Settings, Setting{Name: f.name, JSON: rebuilt, Template: f.effect == onTemplate})
	}
	switch {
	case f.name == "chat_template_kwargs":
		for name, argument := range jsonscan.Members(value) {
			if templateArgument(name, argument) == "" {
				r.omitMember(atArguments, name, argument)
			}
		}
	case rebuilt == "" && value.Type != gjson.JSON, lacksMember(rebuilt, value), f.name == "priority" && math.Abs(value.Num) > maxPriority:
		r.omit(f, f.name, value)
	}
}

// lacksMember reports whether a rebuilt setting has lost a member that may change the prompt.
func lacksMember(rebuilt string, sent gjson.Result) bool {
	for name, value := range jsonscan.Members(sent) {
		if value.Type != gjson.Null && !slices.Contains(harmlessInSettings, name) && !jsonscan.Member(gjson.Parse(rebuilt), name).Exists() {
			return true
		}
	}
	return false
}

// maxPriority bounds what is kept of a priority. Beyond it, one can be a time or an id.
const maxPriority = 1000

// setting returns the JSON of a setting, or "".
func (r *Request) setting(name string) string {
	for _, s := range r.Settings {
		if s.Name == name {
			return s.JSON
		}
	}
	return ""
}

// TruncateAt is how many tokens of a prompt the server is asked to keep: -1 for
// as many as fit, and zero if it is not asked.
func (r *Request) TruncateAt() (tokens int) {
	if r.setting("truncation") == `"auto"` {
		return -1
	}
	if limit := r.setting("truncate_prompt_tokens"); limit != "" {
		tokens, _ = strconv.Atoi(limit)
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

// nearest is number for a setting whose nearest usual value costs the server the same.
func nearest(least, most float64) func(gjson.Result) string {
	within := number(least, most)
	return func(v gjson.Result) string {
		v.Num = min(max(v.Num, least), most)
		return within(v)
	}
}

// temperature is never rounded to zero, which would skip the sampling.
func temperature(v gjson.Result) string {
	const greedyBelow = 1e-5 // in vLLM
	if v.Num >= greedyBelow {
		v.Num = max(v.Num, 0.01)
	}
	return number(0, 10)(v)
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
	return number(-1, 100)(v)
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

func thinking(v gjson.Result) string {
	kind := v.Get("type").Str
	if !slices.Contains(thinkingTypes, kind) {
		return ""
	}
	var kept Object
	kept.String("type", kind)
	if budget := number(0, maxLimit)(v.Get("budget_tokens")); budget != "" {
		kept.Raw("budget_tokens", budget)
	}
	return string(kept.Bytes())
}

// include keeps the one entry that gives the server work.
func include(v gjson.Result) string {
	for entry := range jsonscan.Elements(v) {
		if entry.Str == includeLogprobs {
			return `["` + includeLogprobs + `"]`
		}
	}
	return ""
}

// templateArgument returns the JSON to keep of an argument, or "".
func templateArgument(name string, value gjson.Result) string {
	for _, group := range templateArguments {
		if slices.Contains(group.names, name) {
			return group.keep(value)
		}
	}
	return ""
}

func templateSwitches(v gjson.Result) string {
	values := map[string]string{}
	for name, value := range jsonscan.Members(v) {
		values[name] = templateArgument(name, value)
	}
	var kept Object
	for _, group := range templateArguments {
		for _, name := range group.names {
			if values[name] != "" {
				kept.Raw(name, values[name])
			}
		}
	}
	if len(kept.buf) == 0 {
		return ""
	}
	return string(kept.Bytes())
}
