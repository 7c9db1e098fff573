package redact

import (
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api"
)

// Why a request cannot be kept as text.
var (
	errMedia      = errors.New("an image, sound or file cannot be redacted")
	errTokens     = errors.New("a prompt of token ids cannot be redacted")
	errOpaque     = errors.New("token ids or headers inside a field cannot be redacted")
	errBrokenJSON = errors.New("a replacement broke the JSON around it")
)

// Rewrite passes all the user's text in a request and its replies through
// change, in place. Names go through rename instead, which must leave them
// valid as names. After an error, neither may be stored.
func Rewrite(r *api.Request, replies []api.Message, change, rename func(string) string) error {
	w := rewriter{change: change, rename: rename}
	for i := range r.Messages {
		w.message(&r.Messages[i])
	}
	api.NumberCalls(r.Messages)
	for i := range replies {
		w.message(&replies[i])
		api.NumberCalls(replies[i : i+1])
	}
	for i := range r.Tools {
		t := &r.Tools[i]
		t.Name, t.Description.Value, t.Parameters = rename(t.Name), w.text(t.Description.Value), w.text(t.Parameters)
		if group := t.Namespace; group != nil && (i == 0 || group != r.Tools[i-1].Namespace) {
			group.Name, group.Description = rename(group.Name), w.text(group.Description)
		}
	}
	for i := range r.Sources {
		s := &r.Sources[i]
		s.Title.Value, s.Text.Value = w.text(s.Title.Value), w.text(s.Text.Value)
	}
	if r.Billing.Value != "" {
		r.Billing.Value = api.BillingPrefix + w.text(strings.TrimPrefix(r.Billing.Value, api.BillingPrefix))
	}
	r.ChosenTool, r.Schema = rename(r.ChosenTool), w.text(r.Schema)
	if seed := rename(r.Seed); json.Valid([]byte(seed)) {
		r.Seed = seed
	} else {
		r.Seed = ""
	}
	r.RewriteTexts(w.field, rename)
	return w.err
}

type rewriter struct {
	change, rename func(string) string
	err            error
}

func (w *rewriter) message(m *api.Message) {
	m.Role, m.Name.Value, m.Reasoning.Value = w.rename(m.Role), w.rename(m.Name.Value), w.text(m.Reasoning.Value)
	for i := range m.Parts {
		p := &m.Parts[i]
		switch {
		case p.Reference:
			p.Text.Value = w.rename(p.Text.Value)
			continue
		case p.Media != "":
			w.err = errMedia
		case !p.Text.Editable() && strings.HasPrefix(p.Text.Value, "[") && (m.Role == api.RolePrompt || m.Role == api.RoleDocument):
			w.err = errTokens
		}
		p.Text.Value = w.text(p.Text.Value)
	}
	for i := range m.Calls {
		c := &m.Calls[i]
		c.Name, c.Namespace, c.Arguments.Value = w.rename(c.Name), w.rename(c.Namespace), w.text(c.Arguments.Value)
	}
}

var inlineMedia = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:^|")data:[^\s",]*;base64,`) })

// opaque finds a long list of numbers, and an object of headers, which is no schema.
var opaque = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\[(?:\d+,){16}|(?i:headers)":\{"(?:[^"]*-[^"]*|(?i:authorization|cookie|\w*key|\w*token))":"`)
})

// field is text for a field of the client's design, in which no part is marked as media.
func (w *rewriter) field(before string) string {
	if strings.Contains(before, ";base64,") && inlineMedia().MatchString(before) {
		w.err = errMedia
	}
	if opaque().MatchString(before) {
		w.err = errOpaque
	}
	return w.text(before)
}

func (w *rewriter) text(before string) string {
	if w.err != nil || before == "" {
		return ""
	}
	after := w.change(before)
	first := byteAt(strings.TrimSpace(before), 0)
	mayBeJSON := first == '{' || first == '['
	if after != before && mayBeJSON && !json.Valid([]byte(after)) && gjson.Valid(before) {
		w.err = errBrokenJSON
	}
	return after
}
