package api

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// The values that the APIs themselves define, by the name of their field.
var vocabulary = map[string][]string{
	"role": {RoleSystem, RoleDeveloper, RoleUser, RoleAssistant, RoleTool, RolePrompt, "function", "other"},
	"type": strings.Fields(`text function json_object json_schema image audio video file other image_url message reasoning
		input_text reasoning_text function_call function_call_output tool_use tool_result thinking auto none any tool
		enabled disabled adaptive namespace tool_reference output_text`),
	"tool_choice":      {"none", "auto", "required"},
	"reasoning_effort": efforts,
	"effort":           efforts,
	"encoding_format":  {"float", "base64", "bytes"},
	"embed_dtype":      {"float32", "float16", "bfloat16", "fp8_e4m3", "fp8_e5m2"},
	"padding":          {"max_length", "do_not_pad"},
	"truncation":       {"auto", "disabled"},
	"truncation_side":  {"left", "right"},
	"thinking_mode":    {"thinking", "chat", "enabled", "disabled", "adaptive"},
	"include":          {includeLogprobs},
	"status":           {"incomplete"},
	"name":             {"reply"},
}

var efforts = []string{"none", "minimal", "low", "medium", "high", "xhigh", "max"}

var thinkingTypes = []string{"enabled", "disabled", "adaptive"}

const includeLogprobs = "message.output_text.logprobs"

var numberedCall = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^call\d{5}$`) })

// IsVocabulary reports whether a field's value says nothing about the user: it
// is a word of the API, or a call id that was replaced by its position.
func IsVocabulary(field, value string) bool {
	if slices.Contains([]string{"id", "tool_call_id", "call_id", "tool_use_id"}, field) {
		return value == "" || numberedCall().MatchString(value)
	}
	return slices.Contains(vocabulary[field], value)
}

// HoldsDocument reports whether a field's JSON is of the client's own design,
// such as a schema, so that its keys are the client's text too.
func HoldsDocument(field string) bool {
	return slices.Contains([]string{"parameters", "input_schema", "schema", "guided_json", "json", "arguments", "metadata"}, field)
}

// otherKeys are the keys within fields, those of a reply, and the common fields
// whose own value no sanitized body holds.
var otherKeys = strings.Fields(`role content type text name reasoning_content tool_calls tool_call_id id function
	arguments description parameters strict include_usage json_schema schema json regex choice grammar
	image_url url enable_thinking thinking width height remote call_id output summary format effort
	input_schema tool_use_id signature defer_loading disable_parallel_tool_use budget_tokens namespace tool_name title
	status annotations structural_tag
	choices
	cache_salt previous_response_id metadata user store stream_options`)

var ownKeys = func() map[string]bool {
	keys := map[string]bool{}
	for _, key := range slices.Concat(otherKeys, sourceKeys) {
		keys[key] = true
	}
	for _, group := range templateArguments {
		for _, key := range group.names {
			keys[key] = true
		}
	}
	for _, f := range requestFields {
		if f.record.kind != isLeftOut && f.record.kind != isPseudonym {
			keys[f.name] = true
		}
	}
	return keys
}()

// IsField reports whether a key is one of the APIs' own. Any other is taken for
// the client's text.
func IsField(key string) bool { return ownKeys[key] }

// NumberCalls replaces call ids by their position. Nine letters and digits are
// what Mistral's templates insist on.
func NumberCalls(messages []Message) {
	numbers, calls := map[string]int{}, 0
	id := func(n int) string {
		digits := strconv.Itoa(n)
		padding := "00000"[min(len(digits), 5):]
		return "call" + padding + digits
	}
	for i := range messages {
		m := &messages[i]
		if m.CallID != "" {
			m.CallID = id(numbers[m.CallID])
		}
		for j := range m.Calls {
			calls++
			numbers[m.Calls[j].ID] = calls
			m.Calls[j].ID = id(calls)
		}
	}
}
