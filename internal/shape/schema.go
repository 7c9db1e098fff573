package shape

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api"
)

const maxSchemaDepth = 32

// skeleton keeps a JSON Schema's types and nesting. Names and constants become
// pseudonyms; descriptions, patterns, bounds and unknown keywords are dropped.
func (h Hasher) skeleton(schema string) string {
	if schema == "" {
		return ""
	}
	return h.schema(gjson.Parse(schema), maxSchemaDepth)
}

func (h Hasher) schema(v gjson.Result, depth int) string {
	if v.IsBool() {
		return strconv.FormatBool(v.Bool())
	}
	if !v.IsObject() || depth == 0 {
		return "{}"
	}
	nested := func(v gjson.Result) string { return h.schema(v, depth-1) }
	name := func(v gjson.Result) string { return strconv.Quote(h.name(v.String())) }
	// Pseudonyms are strings, whatever the constants were.
	constant := v.Get("enum").IsArray() || v.Get("const").Exists()

	var out api.Object
	v.ForEach(func(key, value gjson.Result) bool {
		switch keyword := key.Str; {
		case keyword == "type" && !constant && value.IsArray():
			out.Raw(keyword, list(value, typeName))
		case keyword == "type" && !constant:
			out.Raw(keyword, typeName(value))
		case keyword == "const":
			out.Raw(keyword, name(value))
		case keyword == "items", keyword == "additionalProperties":
			out.Raw(keyword, nested(value))
		case keyword == "$ref":
			if ref := h.reference(value.Str); ref != "" {
				out.String(keyword, ref)
			}
		case value.IsArray() && (keyword == "enum" || keyword == "required"):
			out.Raw(keyword, list(value, name))
		case value.IsArray() && slices.Contains([]string{"anyOf", "oneOf", "allOf", "prefixItems"}, keyword):
			out.Raw(keyword, list(value, nested))
		case value.IsObject() && slices.Contains([]string{"properties", "$defs", "definitions"}, keyword):
			var members api.Object
			value.ForEach(func(key, member gjson.Result) bool {
				members.Raw(h.name(key.Str), nested(member))
				return true
			})
			out.Raw(keyword, string(members.Bytes()))
		}
		return true
	})
	return string(out.Bytes())
}

// reference keeps the local references that still resolve after renaming.
func (h Hasher) reference(ref string) string {
	if ref == "#" {
		return ref
	}
	for _, prefix := range []string{"#/$defs/", "#/definitions/"} {
		if name, ok := strings.CutPrefix(ref, prefix); ok && !strings.ContainsAny(name, "/~%") {
			return prefix + h.name(name)
		}
	}
	return ""
}

func typeName(v gjson.Result) string {
	if !slices.Contains([]string{"object", "array", "number", "integer", "boolean", "null"}, v.Str) {
		return `"string"`
	}
	return strconv.Quote(v.Str)
}

func list(v gjson.Result, each func(gjson.Result) string) string {
	var items []string
	for _, item := range v.Array() {
		items = append(items, each(item))
	}
	return "[" + strings.Join(items, ",") + "]"
}
