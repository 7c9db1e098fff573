package foreign

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api"
)

// maxValueDepth bounds the lists and maps within an attribute.
const maxValueDepth = 64

// attributes are a span's, with OTLP's typed values made plain JSON.
type attributes struct {
	*row
	// numbered holds those such as gen_ai.prompt.0.role, by the list's name and the number.
	numbered map[string]map[string]map[string]gjson.Result
}

var numberedName = regexp.MustCompile(`^(gen_ai\.(?:prompt|completion)|llm\.(?:prompts|completions|input_messages|output_messages|request\.functions|tools))\.(\d+)\.(?:message\.|tool\.)?(.+)$`)

// attributesOf reads a map, or OTLP's list of keys and values.
func attributesOf(r *row, field string) *attributes {
	a := &attributes{row: r.nested(field, gjson.Result{})}
	all, count := r.jsonObject(field), 0
	if hasValue(all) && all.Type != gjson.JSON {
		r.failField(field, "must be an object, or a list of keys and values")
		return a
	}
	for key, value := range all.ForEach {
		if count++; count > api.MaxItems {
			r.failField(field, overlong)
			break
		}
		if all.IsArray() {
			key, value = value.Get("key"), a.plain(value.Get("value"), 0)
		}
		a.set(key.Str, value)
	}
	return a
}

func (a *attributes) set(name string, value gjson.Result) {
	var m []string
	if strings.ContainsAny(name, "0123456789") {
		m = numberedName.FindStringSubmatch(name)
	}
	if m == nil {
		a.names, a.values = append(a.names, a.file.fold(name)), append(a.values, value)
		return
	}
	if a.numbered == nil {
		a.numbered = map[string]map[string]map[string]gjson.Result{}
	}
	if a.numbered[m[1]] == nil {
		a.numbered[m[1]] = map[string]map[string]gjson.Result{}
	}
	list := a.numbered[m[1]]
	if list[m[2]] == nil {
		list[m[2]] = map[string]gjson.Result{}
	}
	list[m[2]][m[3]] = value
}

// plain unwraps a value such as {"intValue":"3"}.
func (a *attributes) plain(typed gjson.Result, depth int) gjson.Result {
	if depth > maxValueDepth {
		a.failField("value", fmt.Sprintf("is nested over %d deep", maxValueDepth))
		return gjson.Result{}
	}
	for kind, value := range typed.ForEach {
		switch a.file.fold(kind.Str) {
		case "intvalue":
			if number := gjson.Parse(value.Str); number.Type == gjson.Number && gjson.Valid(value.Str) {
				return number
			}
		case "arrayvalue":
			var items []string
			for _, item := range a.items("value", value.Get("values")) {
				items = append(items, jsonOf(a.plain(item, depth+1)))
			}
			return gjson.Parse("[" + strings.Join(items, ",") + "]")
		case "kvlistvalue":
			var members []string
			for _, item := range a.items("value", value.Get("values")) {
				members = append(members, quoteJSON(item.Get("key").Str)+":"+jsonOf(a.plain(item.Get("value"), depth+1)))
			}
			return gjson.Parse("{" + strings.Join(members, ",") + "}")
		}
		return value
	}
	return gjson.Result{}
}

// first returns the first of an attribute's names that has a value, or else the first name.
func (a *attributes) first(names ...string) string {
	if name := a.firstGiven(names...); name != "" {
		return name
	}
	return names[0]
}

func jsonOf(v gjson.Result) string {
	if v.Raw == "" {
		return "null"
	}
	return v.Raw
}
