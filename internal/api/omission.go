package api

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A Loss is what it does to a replay that a field is left out. Zero is nothing.
type Loss int

// Losses.
const (
	Slight      Loss = iota + 1 // worth saying, and no reason to doubt a run
	Easier                      // the server has less to do
	Harder                      // or more
	Rescheduled                 // requests run in another order or place
	OfLength                    // replies end elsewhere, unless their length is forced
	OfMedia                     // images become another number of tokens
	OfPrompt                    // it is meant to change the prompt; the recorded counts show whether it did
	Unknown                     // nobody here knows the field
)

// Places other than a body's top level. A field's path is its place and its name.
const (
	atMessage   = "messages/"
	atPart      = "content/"
	atTool      = "tools/"
	atArguments = "chat_template_kwargs/"
	atHeader    = "headers/"
)

// otherGrammar is the path of any constraint but a JSON Schema, whichever field held it.
const otherGrammar = "constraint"

// maxUnknown bounds the unknown fields that are noted of one request.
const maxUnknown = 16

// Omission is a field that a request had, and that Encode does not write.
type Omission struct {
	Place, Name string
	// Known is set if the name is one of the table's. Any other is the client's text.
	Known bool
	Value string // the client's text; for a field in several messages, the first
	// Unsent is set if replay removes the field from a raw body too.
	Unsent bool
}

// Loss is what leaving it out does.
func (o Omission) Loss() Loss {
	if !o.Known {
		return unknownLoss(o.Place)
	}
	return LossOf(o.Place + o.Name)
}

func unknownLoss(place string) Loss {
	if place == atArguments {
		return OfPrompt
	}
	return Unknown
}

// SplitPath returns the place and the name of a field that a record says was left out.
func SplitPath(path string) (place, name string) {
	for _, place := range []string{atMessage, atPart, atTool, atArguments, atHeader} {
		if name, found := strings.CutPrefix(path, place); found {
			return place, name
		}
	}
	return "", path
}

// IsArgument reports whether a path is that of one of a chat template's arguments.
func IsArgument(path string) bool { return strings.HasPrefix(path, atArguments) }

// IsKnown reports whether the table has a field of that path.
func IsKnown(path string) bool { return len(fieldsByName[path]) > 0 || innerFields[path] != 0 }

// LossOf is what it does to leave out the field of a path.
func LossOf(path string) Loss {
	if loss := innerFields[path]; loss != 0 {
		return loss
	}
	rows := fieldsByName[path]
	for _, f := range rows {
		if f.loss != 0 {
			return f.loss
		}
	}
	switch {
	case len(rows) == 0:
		place, _ := SplitPath(path)
		return unknownLoss(place)
	case rows[0].effect == onTemplate: // a setting whose value could not be kept
		return OfPrompt
	}
	return Slight
}

// omit notes a field of the table.
func (r *Request) omit(f *field, name string, value gjson.Result) {
	if !isBlank(value) {
		unsent := f.removed == whenReplayed || f.notSentTo&r.API.set != 0
		r.note(Omission{Name: name, Known: true, Value: textOf(value).Value, Unsent: unsent})
	}
}

// omitMember notes a member that its parser has no use for, unless it is known not to matter.
// A nil request takes no notes.
func (r *Request) omitMember(place, name string, value gjson.Result) {
	if r == nil || value.Type == gjson.Null || slices.Contains(harmlessMembers[place], name) {
		return
	}
	known := place != "" && innerFields[place+name] != 0
	if !known && len(r.Omitted) >= maxUnknown || known && isBlank(value) {
		return
	}
	r.note(Omission{Place: place, Name: name, Known: known, Value: textOf(value).Value})
}

func (r *Request) note(o Omission) {
	if !slices.ContainsFunc(r.Omitted, func(had Omission) bool { return had.Place == o.Place && had.Name == o.Name }) {
		r.Omitted = append(r.Omitted, o)
	}
}

// forget takes back the notes of what is kept after all: one field, or with no name all those of a place.
func (r *Request) forget(place, name string) {
	r.Omitted = slices.DeleteFunc(r.Omitted, func(o Omission) bool { return o.Place == place && (name == "" || o.Name == name) })
}

// isBlank reports whether a value is one that clients send to say "none".
func isBlank(v gjson.Result) bool {
	switch v.Type {
	case gjson.String:
		return v.Str == ""
	case gjson.JSON:
		return strings.Trim(v.Raw, "[]{} \t\r\n") == ""
	}
	return v.Type == gjson.Null || v.Type == gjson.False
}
