package workload

import (
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/privacy/shape"
	"github.com/tokentape/tokentape/internal/workload/filler"
)

// Salting is how a text trace's requests are kept apart in the server's cache.
// A shape trace needs none: its salt seeds the filler.
type Salting string

// Saltings.
const (
	SaltField  Salting = "cache_salt"
	SaltMarker Salting = "marker" // a few words at the start of the prompt
	SaltNone   Salting = "none"
)

// MarkerTokens is at most what the markers add to a prompt.
const MarkerTokens = 3 * (markerWords + 2)

const markerWords = 4

// noParameters stands for every tool's schema. The description takes its tokens,
// which gives all tools one overhead.
const noParameters = `{"type":"object","properties":{}}`

func arguments(words string) string { return `{"input": "` + words + `"}` }

func billing(words string) string { return api.BillingPrefix + ": " + words }

// Body builds a variant of a request. The caller sets the model and the output
// length, by adding to the fields and applying them.
func (r *Request) Body(v Variant, salting Salting) ([]byte, api.Fields, error) {
	if r.bodiless {
		return r.fill(onePrompt(r.API), v), api.Fields{}, nil
	}
	stored, body, err := r.read()
	if err != nil {
		return nil, nil, err
	}
	if r.Text {
		text, fields := r.edit(stored, body, v, salting)
		return text, fields, nil
	}
	return r.fill(body, v), api.Fields{}, nil
}

// read returns the request's stored body, as bytes and parsed.
func (r *Request) read() ([]byte, *api.Request, error) {
	record, err := r.workload.records.At(r.record)
	if err != nil {
		return nil, nil, err
	}
	stored, body, err := r.workload.parse(r, record)
	if err != nil {
		return nil, nil, fmt.Errorf("record %s: %w", r.ID, err)
	}
	return stored, r.workload.withArguments(r, record, body), nil
}

var wordRoom = sync.Pool{New: func() any { return new([]byte) }}

// fill puts filler in the place of each shaped text.
func (r *Request) fill(body *api.Request, v Variant) []byte {
	w := r.workload
	passages := r.layout(v)
	room := wordRoom.Get().(*[]byte)
	defer wordRoom.Put(room)
	for i, s := range outline(body) {
		passage := &passages[i]
		if passage.fresh != nil {
			m := &body.Messages[s.message]
			m.Parts, m.Listed = []api.Part{{Text: api.Text{Value: passage.fresh.Text}}}, false
			continue
		}
		if s.text == nil {
			continue
		}
		if s.kind == kindSameQuery {
			*s.text = body.Messages[0].Parts[0].Text
			continue
		}
		if s.media {
			paint(s.part, passage.pieces[0].salt)
			continue
		}
		words := (*room)[:0]
		for _, piece := range passage.pieces {
			words = piece.appendWords(words, &w.spans)
		}
		*room = words
		s.text.Value = string(words)
		if s.kind.isCall() {
			s.text.Value = arguments(s.text.Value)
		}
		if s.kind == kindBilling {
			s.text.Value = billing(s.text.Value)
		}
		if s.name != nil {
			*s.name = filler.Word(w.names[*s.name])
		}
	}
	for i := range body.Tools {
		body.Tools[i].Parameters = noParameters
	}
	for i := range body.Messages {
		if m := &body.Messages[i]; m.Role == shape.RoleOther {
			m.Role = api.RoleUser
		}
	}
	if body.Instructed && (body.API == api.Messages || len(body.Messages[0].Parts) > 1) {
		joinParts(&body.Messages[0])
	}
	body.ChosenTool = filler.Word(w.names[body.ChosenTool])
	return body.Encode()
}

// joinParts makes one text of a system prompt's blocks, which vLLM would run
// together with nothing between them. The Responses API takes no list there.
func joinParts(m *api.Message) {
	var texts []string
	for _, p := range m.Parts {
		texts = append(texts, p.Text.Value)
	}
	m.Parts, m.Listed = []api.Part{{Text: api.Text{Value: strings.Join(texts, "\n")}}}, false
}

// appendWords numbers siblings' first words instead of hashing them, so that
// texts which differed do so from their first token.
func (p piece) appendWords(text []byte, spans *spanTable) []byte {
	after := spans.at(p.previous()).Uint(spanLastHash)
	return filler.Append(text, p.words, mix.Of(after, p.salt)>>1+p.Uint(spanSibling), mix.Of(p.hash(), p.salt))
}

// stretch is how far a row of texts has been salted.
type stretch struct {
	lead     string // goes before the next text that can take it
	diverged bool   // from the request's copies
}

// edit salts and cuts a body that holds real text, and leaves its other bytes alone.
func (r *Request) edit(original []byte, body *api.Request, v Variant, salting Salting) ([]byte, api.Fields) {
	fields := api.Fields{}
	fields.DropRouting()
	fields.DropCredentials()
	fields.DropCacheSalt()
	var opening string // what starts the prompt
	if salt := mix.Of(v.Shared, mix.String(body.CacheSalt)); v.Shared != 0 || r.Salted {
		switch salting {
		case SaltField:
			fields.SetCacheSalt(fmt.Sprintf("%016x", salt))
		case SaltMarker:
			opening = marker(salt)
		}
	}

	var edits []api.Edit
	passages := r.layout(v)
	start := stretch{lead: opening, diverged: v.Private == v.Shared}
	conversation, sources := start, start // either may come first
	for i, s := range outline(body) {
		at, pieces := &conversation, passages[i].pieces
		switch {
		case s.kind == kindPrompt:
			conversation = start
		case s.kind.isSource(), s.kind == kindTitle:
			at = &sources
		}
		if s.kind.isLabel() && !r.rendering.dropped[s.kind] && !at.diverged && len(pieces) > 0 && pieces[0].salt != v.Shared {
			at.lead, at.diverged = at.lead+marker(pieces[0].salt), true
		}
		if s.kind.isTool() && s.text != nil {
			edits = markTool(edits, s.text, s.text == &body.Tools[0].Description, opening, &passages[i])
		}
		if s.text == nil || !s.text.Editable() || r.verbatim(s.kind) || s.kind == kindSameQuery {
			continue
		}
		text := at.lead + passages[i].text(s.text.Value, v, &at.diverged, r.sizing)
		if at.lead = ""; text != s.text.Value {
			edits = append(edits, api.Edit{At: *s.text, Value: text})
		}
	}
	return api.Splice(original, edits), fields
}

// markTool salts the first tool, which some templates put first, and spoils one that lies beyond a cut.
func markTool(edits []api.Edit, description *api.Text, isFirst bool, opening string, p *passage) []api.Edit {
	lead := ""
	if isFirst {
		lead = opening
	}
	if p.stub {
		lead += marker(p.pieces[0].salt)
	}
	if lead == "" {
		return edits
	}
	return append(edits, api.Edit{At: *description, Value: lead + description.Value})
}

// text returns what a passage makes of its recorded text. Unless the request has
// diverged from its copies already, it does so where the private text begins.
func (p *passage) text(recorded string, v Variant, diverged *bool, z *Sizing) string {
	switch {
	case p.fresh != nil:
		return p.fresh.Text
	case len(p.pieces) == 0:
		return recorded
	case p.stub:
		return string(p.pieces[0].appendWords(nil, &z.workload.spans))
	}
	text := recorded
	if last := p.pieces[len(p.pieces)-1]; v.Cut {
		from, to := shape.Offset(text, last.start()), shape.Offset(text, last.start()+last.blocks())
		if last.words < z.tokens(last.span) {
			to = from + (to-from)*last.words/z.tokens(last.span)
			for to < len(text) && !utf8.RuneStart(text[to]) {
				to++
			}
		}
		text = text[:to]
	}
	for _, piece := range p.pieces {
		if !*diverged && piece.salt != v.Shared {
			*diverged = true
			at := min(shape.Offset(recorded, piece.start()), len(text))
			return strings.Join([]string{text[:at], marker(piece.salt), text[at:]}, "")
		}
	}
	return text
}

func marker(salt uint64) string { return filler.Text(markerWords, salt) + "\n" }
