package api

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

var redactOnlyFields = fieldNames(func(f *field) bool { return f.record.kind == isRedactOnly })

// ParseReadable is Parse, and also keeps what a shape record has no place for:
// stop strings, grammars, template arguments and the like. They are the user's
// text, so pass them through RewriteTexts.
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
	r.schemaName = r.sentSchemaName
	for i := range r.Tools {
		r.Tools[i].lax = r.Tools[i].sentLax
	}
	for _, name := range redactOnlyFields {
		if findField(name, a.set) != nil && r.keepText("", name, members[name]) {
			r.forget("", name)
		}
	}
	if len(r.Sources) > 0 && r.keepText("", "documents", members["documents"]) {
		r.Sources = nil
	}
	r.keepArguments(members["chat_template_kwargs"])
	if a == Chat {
		r.keepMessageTexts(members["messages"])
	}
	if r.Format == "other" && r.keepGrammar(members) {
		r.forget("", otherGrammar)
	}
	return r, nil
}

// keepArguments keeps all of a template's arguments if the setting lacks any.
func (r *Request) keepArguments(arguments gjson.Result) {
	const name = "chat_template_kwargs"
	for key, value := range jsonscan.Members(arguments) {
		if value.Type != gjson.Null && templateArgument(key, value) == "" {
			r.Settings = slices.DeleteFunc(r.Settings, func(s Setting) bool { return s.Name == name })
			r.keepText("", name, arguments)
			r.forget(atArguments, "")
			return
		}
	}
}

// keepMessageTexts keeps the other members of a message that servers hand to the template.
func (r *Request) keepMessageTexts(messages gjson.Result) {
	for _, name := range []string{"tools", "task"} {
		if !slices.ContainsFunc(r.Omitted, func(o Omission) bool { return o.Place == atMessage && o.Name == name }) {
			continue
		}
		r.forget(atMessage, name)
		for i, message := range messages.Array() {
			if f, ok := newTextField("", name, message.Get(name)); ok {
				m := &r.Messages[i]
				m.texts = cmp.Or(m.texts, new([]textField))
				*m.texts = append(*m.texts, f)
			}
		}
	}
}

// keepGrammar keeps the first constraint that it finds, since a server takes one.
func (r *Request) keepGrammar(members map[string]gjson.Result) bool {
	for _, name := range []string{"json", "regex", "choice", "grammar", "structural_tag"} {
		if r.keepText("structured_outputs", name, members["structured_outputs"].Get(name)) {
			return true
		}
	}
	for _, name := range strings.Fields("guided_json guided_regex guided_choice guided_grammar regex ebnf grammar") {
		if r.keepText("", name, members[name]) {
			return true
		}
	}
	format := members["response_format"]
	return format.Get("type").Str == "structural_tag" && r.keepText("", "response_format", format)
}

func (r *Request) keepText(within, name string, value gjson.Result) bool {
	f, ok := newTextField(within, name, value)
	if ok {
		r.texts = append(r.texts, f)
	}
	return ok
}

// textField is a member whose value is a string, a list of them, or a document.
type textField struct {
	within, name string
	texts        []string
	listed       bool
	document     bool // its one text is JSON
}

func newTextField(within, name string, v gjson.Result) (f textField, ok bool) {
	f = textField{within: within, name: name, listed: v.IsArray()}
	items := []gjson.Result{v}
	if f.listed {
		items = slices.Collect(jsonscan.Items(v))
	}
	if slices.ContainsFunc(items, gjson.Result.IsObject) {
		f.texts, f.listed, f.document = []string{jsonscan.Compact(v.Raw)}, false, true
		return f, true
	}
	for _, item := range items {
		if item.Type != gjson.String { // numbers could be token ids
			return f, false
		}
		f.texts = append(f.texts, item.Str)
	}
	return f, len(f.texts) > 0
}

// RewriteTexts changes the texts and the name that only ParseReadable keeps.
func (r *Request) RewriteTexts(change, rename func(string) string) {
	r.schemaName = rename(r.schemaName)
	fields := slices.Clone(r.texts)
	for _, m := range r.Messages {
		if m.texts != nil {
			fields = append(fields, *m.texts...)
		}
	}
	for _, f := range fields {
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
	switch {
	case f.listed:
		value = "[" + value + "]"
	case f.document:
		value = f.texts[0]
	}
	if f.within == "" {
		body.Raw(f.name, value)
		return
	}
	var inner Object
	inner.Raw(f.name, value)
	body.Raw(f.within, string(inner.Bytes()))
}
