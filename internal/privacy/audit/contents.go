package audit

import (
	"iter"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/privacy/review"
	"github.com/tokentape/tokentape/internal/privacy/shape"
	"github.com/tokentape/tokentape/internal/trace"
)

// strayText is the type of a finding in a shape record that is readable at all.
const strayText = "TEXT_IN_SHAPE_RECORD"

// HasStrayText reports whether a shape record holds text, as none that
// tokentape wrote does.
func HasStrayText(r *format.Record) bool {
	if r.Mode == trace.ModeShape {
		for s := range contents(r) {
			if !s.Number {
				return true
			}
		}
	}
	return false
}

// labels yields a record's own fields that hold free text.
func labels(r *format.Record) iter.Seq2[string, string] {
	fields := [][2]string{
		{"source", r.Source}, {"class", r.Class}, {"model", r.Model},
		{"session", r.Session}, {"parent_session", r.ParentSession}, {"cache_salt", r.CacheSalt},
		{"response_id", r.ResponseID}, {"previous_response_id", r.PreviousResponseID}, {"replica", r.Replica},
	}
	if dialect := api.ByName(r.API); dialect == nil || dialect.Path != r.Path {
		fields = append(fields, [2]string{"path", r.Path})
	}
	if r.Prefix != nil {
		fields = append(fields, [2]string{"prefix.scope", r.Prefix.Scope})
	}
	return func(yield func(string, string) bool) {
		for _, f := range fields {
			if f[1] != "" && !isHex(strings.TrimPrefix(f[1], trace.UnservedPrefix), 16) && !yield(f[0], f[1]) {
				return
			}
		}
	}
}

// contents yields what a body and a reply hold besides the API's own words and
// our hashes. Each path starts with "body", "reply" or "left_out".
func contents(r *format.Record) iter.Seq[review.String] {
	documents := []struct {
		name string
		json []byte
	}{{"body", r.Body}, {"reply", r.Reply}}
	return func(yield func(review.String) bool) {
		if !shape.ValidLeftOut(r.LeftOut) && !yield(review.String{Path: []string{"left_out"}, Value: string(r.LeftOut)}) {
			return
		}
		for _, document := range documents {
			for s := range review.Strings(document.json) {
				if isOurs(r, s) {
					continue
				}
				s.Path = append([]string{document.name}, s.Path...)
				if s.Key {
					s.Path = append(s.Path, s.Value)
				}
				if !yield(s) {
					return
				}
			}
		}
	}
}

// isOurs reports whether a string is a word of the API, or one that sanitizing wrote.
func isOurs(r *format.Record, s review.String) bool {
	field := ""
	if len(s.Path) > 0 {
		field = s.Path[len(s.Path)-1]
	}
	switch {
	case s.Value == "", s.Key && api.IsField(s.Value), s.Structural():
		return true
	case field == "model" && s.Value == r.Model, field == "cache_salt" && isHex(s.Value, 16):
		return true
	default:
		return r.Mode == trace.ModeShape && isShaped(field, s.Value)
	}
}

var schemaWords = strings.Fields(`type object array string number integer boolean null const enum required items
	additionalProperties properties anyOf oneOf allOf prefixItems $defs definitions $ref #`)

func isShaped(field, value string) bool {
	if _, err := shape.ParseText(value); err == nil || IsHashedName(strings.TrimPrefix(value, api.BillingPrefix+"/")) {
		return true
	}
	if !api.HoldsDocument(field) || value[0] != '{' {
		return false
	}
	for i, part := range strings.Split(value, `"`) {
		if quoted := i%2 == 1; !quoted {
			if strings.ContainsAny(part, "0123456789") {
				return false
			}
			continue
		}
		name := strings.TrimPrefix(strings.TrimPrefix(part, "#/$defs/"), "#/definitions/")
		if !IsHashedName(name) && !slices.Contains(schemaWords, part) {
			return false
		}
	}
	return true
}

// IsHashedName reports whether a string is what shape mode puts for a name.
func IsHashedName(s string) bool { return shape.IsName(s) }

func isHex(s string, length int) bool {
	return len(s) == length && strings.Trim(s, "0123456789abcdef") == ""
}
