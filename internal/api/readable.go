package api

import (
	"strings"

	"github.com/tidwall/gjson"
)

var redactOnlyFields = fieldNames(func(f *field) bool { return f.record.kind == isRedactOnly })

// ParseReadable is Parse, and also keeps what changes the answer but not the
// load: speakers' names, strictness, stop strings and grammars. They are the
// user's text, so Parse has no room for them; pass them through RewriteTexts.
func (a *API) ParseReadable(body []byte) (*Request, error) {
	// As in Parse, the last of two members with one name wins.
	members := map[string]gjson.Result{}
	r, err := a.parse(string(body), func(name string, value gjson.Result) {
		value.Indexes = nil // the outline is gone once parse returns
		members[name] = value
	})
	if err != nil {
		return nil, err
	}
	for i := range r.Messages {
		r.Messages[i].Name = r.Messages[i].sentName
	}
	for i := range r.Tools {
		r.Tools[i].Strict = r.Tools[i].sentStrict
	}
	r.schemaName = r.sentSchemaName

	keep := func(within, name string, value gjson.Result) {
		if texts, ok := textsOf(value); ok {
			r.texts = append(r.texts, textField{within, name, texts, value.IsArray()})
		}
	}
	for _, name := range redactOnlyFields {
		if findField(name, a.set) != nil {
			keep("", name, members[name])
		}
	}
	// A server takes one constraint, so the first will do.
	others := len(r.texts)
	for _, name := range []string{"json", "regex", "choice", "grammar"} {
		if r.Format == "other" && len(r.texts) == others {
			keep("structured_outputs", name, members["structured_outputs"].Get(name))
			keep("", "guided_"+name, members["guided_"+name])
		}
	}
	return r, nil
}

// textField is a member whose value is a string, or a list of them.
type textField struct {
	within, name string
	texts        []string
	listed       bool
}

func textsOf(v gjson.Result) (texts []string, ok bool) {
	for _, item := range v.Array() {
		if item.Type != gjson.String {
			return nil, false
		}
		texts = append(texts, item.Str)
	}
	return texts, len(texts) > 0
}

// RewriteTexts changes the texts and the name that only ParseReadable keeps.
func (r *Request) RewriteTexts(change, rename func(string) string) {
	r.schemaName = rename(r.schemaName)
	for _, f := range r.texts {
		for i, text := range f.texts {
			f.texts[i] = change(text)
		}
	}
}

func (f textField) encode(body *Object) {
	quoted := make([]string, len(f.texts))
	for i, text := range f.texts {
		quoted[i] = string(appendString(nil, text))
	}
	value := strings.Join(quoted, ",")
	if f.listed {
		value = "[" + value + "]"
	}
	if f.within == "" {
		body.Raw(f.name, value)
		return
	}
	var inner Object
	inner.Raw(f.name, value)
	body.Raw(f.within, string(inner.Bytes()))
}
