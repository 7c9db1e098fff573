package api

import (
	"regexp"
	"slices"
	"sync"
)

// The values that the APIs themselves define, by the name of their field.
var vocabulary = map[string][]string{
	"role":             {RoleSystem, RoleDeveloper, RoleUser, RoleAssistant, RoleTool, RolePrompt, "function", "other"},
	"type":             {"text", "function", "json_object", "json_schema", "image", "audio", "video", "file", "other", "image_url"},
	"tool_choice":      {"none", "auto", "required"},
	"reasoning_effort": {"none", "minimal", "low", "medium", "high", "xhigh", "max"},
	"name":             {"reply"},
}

var numberedCall = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^call\d{5}$`) })

// IsVocabulary reports whether a field's value says nothing about the user: it
// is a word of the API, or a call id that was replaced by its position.
func IsVocabulary(field, value string) bool {
	if field == "id" || field == "tool_call_id" {
		return value == "" || numberedCall().MatchString(value)
	}
	return slices.Contains(vocabulary[field], value)
}

// HoldsDocument reports whether a field's JSON is of the client's own design,
// such as a schema, so that its keys are the client's text too.
func HoldsDocument(field string) bool {
	return slices.Contains([]string{"parameters", "schema", "guided_json", "json", "arguments", "metadata"}, field)
}
