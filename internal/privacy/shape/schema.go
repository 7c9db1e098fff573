package shape

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

const maxSchemaDepth = 32

// skeleton keeps a JSON Schema's types and nesting. Names and constants become
// pseudonyms; descriptions, patterns, bounds and unknown keywords are dropped.
func (h Hasher) skeleton(schema string) string {
	b := make([]byte, 0, len(schema))
	jsonscan.Walk(schema, func(v gjson.Result) { b = h.appendSchema(b, v, maxSchemaDepth) })
	return string(b)
}

func (h Hasher) appendSchema(b []byte, v gjson.Result, depth int) []byte {
	if v.IsBool() {
		return strconv.AppendBool(b, v.Bool())
	}
	if !v.IsObject() || depth == 0 {
		return append(b, "{}"...)
	}
	nested := func(b []byte, v gjson.Result) []byte { return h.appendSchema(b, v, depth-1) }
	name := func(b []byte, v gjson.Result) []byte { return h.appendQuotedName(b, v.String()) }

	// Pseudonyms are strings, whatever the constants were.
	constant := isConstant(v)

	b = append(b, '{')
	for keyword, value := range jsonscan.Members(v) {
		switch {
		case keyword == "type" && constant:
		case keyword == "type" && value.IsArray():
			b = appendList(appendKey(b, keyword), value, appendType)
		case keyword == "type":
			b = appendType(appendKey(b, keyword), value)
		case keyword == "const":
			b = name(appendKey(b, keyword), value)
		case keyword == "items", keyword == "additionalProperties":
			b = nested(appendKey(b, keyword), value)
		case keyword == "$ref":
			if ref := h.reference(value.Str); ref != "" {
				b = appendQuoted(appendKey(b, keyword), ref)
			}
		case value.IsArray() && (keyword == "enum" || keyword == "required"):
			b = appendList(appendKey(b, keyword), value, name)
		case value.IsArray() && slices.Contains([]string{"anyOf", "oneOf", "allOf", "prefixItems"}, keyword):
			b = appendList(appendKey(b, keyword), value, nested)
		case value.IsObject() && slices.Contains([]string{"properties", "$defs", "definitions"}, keyword):
			b = append(appendKey(b, keyword), '{')
			for key, member := range jsonscan.Members(value) {
				b = h.appendQuotedName(separate(b), key)
				b = nested(append(b, ':'), member)
			}
			b = append(b, '}')
		}
	}
	return append(b, '}')
}

func isConstant(schema gjson.Result) bool {
	for keyword := range jsonscan.Keys(schema) {
		if keyword == "enum" || keyword == "const" {
			return schema.Get("enum").IsArray() || schema.Get("const").Exists()
		}
	}
	return false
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

func appendType(b []byte, v gjson.Result) []byte {
	if !slices.Contains([]string{"object", "array", "number", "integer", "boolean", "null"}, v.Str) {
		return appendQuoted(b, "string")
	}
	return appendQuoted(b, v.Str)
}

func appendList(b []byte, v gjson.Result, each func([]byte, gjson.Result) []byte) []byte {
	b = append(b, '[')
	for item := range jsonscan.Elements(v) {
		b = each(separate(b), item)
	}
	return append(b, ']')
}

func (h Hasher) appendQuotedName(b []byte, value string) []byte {
	return append(h.appendName(append(b, '"'), value), '"')
}

// appendQuoted is for words of our own, which need no escape.
func appendQuoted(b []byte, word string) []byte {
	b = append(b, '"')
	b = append(b, word...)
	return append(b, '"')
}

func appendKey(b []byte, keyword string) []byte {
	return append(appendQuoted(separate(b), keyword), ':')
}

// separate begins the next item of the open object or array.
func separate(b []byte) []byte {
	if last := b[len(b)-1]; last == '{' || last == '[' {
		return b
	}
	return append(b, ',')
}
