package foreign

import (
	"cmp"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api"
)

// readSystem returns the system message of a row that has a column for it.
func readSystem(r *row) []api.Message {
	name := r.firstGiven("system", "system_prompt")
	if name == "" || r.peek(name).Type != gjson.String {
		return nil
	}
	text := r.get(name).Str
	if !utf8.ValidString(text) {
		r.failField(name, "is not UTF-8; save the file as UTF-8")
	}
	return []api.Message{message(api.RoleSystem, text)}
}

// readTools reads a column of functions, each bare or wrapped as in a chat request.
func readTools(r *row) (tools []api.Tool) {
	name := r.firstGiven("tools", "functions")
	if name == "" {
		return nil
	}
	for _, function := range r.items(name, r.json(name)) {
		if inner := function.Get("function"); inner.IsObject() {
			function = inner
		}
		tool := api.Tool{Name: function.Get("name").Str, Description: api.Text{Value: function.Get("description").Str}}
		if !function.IsObject() || tool.Name == "" {
			r.file.note("tools that are not JSON functions with a name are left out: %d")
			continue
		}
		if schema := cmp.Or(function.Get("parameters").Raw, function.Get("input_schema").Raw); gjson.Parse(schema).IsObject() {
			tool.Parameters = schema
		} else if schema != "" && schema != "null" {
			r.file.note("tools' parameters that are not a JSON object are left out: %d")
		}
		tools = append(tools, tool)
	}
	return tools
}
