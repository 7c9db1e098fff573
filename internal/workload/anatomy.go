package workload

import (
	"slices"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/cachemodel"
)

// The roles of passages that are not messages.
const (
	RoleTools     = "tools"
	RoleReasoning = "reasoning"
)

// Anatomy is a prompt with the place of each of its texts, in the order that most templates write them.
type Anatomy struct {
	Prompt   cachemodel.Prompt
	Passages []Passage
	// Billing numbers the request's billing block, which some servers put first and others drop. It is zero without one.
	Billing int

	pieces []Piece
	parts  []part
	spans  []span
}

// Passage is one text of a prompt.
type Passage struct {
	Role       string
	Message    int // its index, or -1
	Start, End int // tokens of the prompt
	// Estimate is its length by its bytes alone, and so is equal for equal texts wherever they stand.
	Estimate int
	Tool     int // numbers a tool's name
	Pieces   []Piece

	slot int
}

// Piece is a stretch of a text. Two have the same ID, below [Workload.Pieces], if they and all
// before them are equal. Tools, documents and messages each count only their own kind as before.
type Piece struct{ ID, Estimate int }

// ID is that of the passage's last piece.
func (p *Passage) ID() int { return p.Pieces[len(p.Pieces)-1].ID }

// Pieces is one more than the greatest ID.
func (w *Workload) Pieces() int { return w.spans.Len() }

// Told reports whether the trace tells what the request's one prompt shares with others.
func (r *Request) Told() bool { return r.last != 0 && !r.countsOnly() && !r.pools() && r.Prompts == 1 }

// HasRoles reports whether it also tells what the prompt is made of.
func (r *Request) HasRoles() bool { return r.Told() && !r.bodiless }

// Dissect fills in the anatomy of a request that is Told, and reuses its memory.
func (r *Request) Dissect(a *Anatomy) {
	a.Prompt, a.Passages, a.Billing, a.pieces = a.Prompt[:0], a.Passages[:0], 0, a.pieces[:0]
	a.parts = slices.AppendSeq(a.parts[:0], r.backward)
	slices.Reverse(a.parts)
	var at cachemodel.Step
	role := api.RoleSystem
	for slot, p := range a.parts {
		if p.kind == kindBilling {
			a.Billing = int(p.end)
		}
		if p.end == 0 || r.rendering.dropped[p.kind] {
			continue
		}
		if p.kind != kindNextPart {
			role = p.kind.role()
		}
		passage := Passage{Role: role, Message: int(p.message), Start: at.End, Tool: int(p.tool), slot: slot}
		at.Key = mix.Of(at.Key, uint64(p.kind))
		first := len(a.pieces)
		a.spans = r.appendSpans(a.spans[:0], p)
		for _, s := range a.spans {
			at = cachemodel.Step{Key: mix.Of(at.Key, uint64(s.id)), End: at.End + r.sizing.tokens(s)}
			a.Prompt, a.pieces = append(a.Prompt, at), append(a.pieces, Piece{int(s.id), s.estimate()})
			passage.Estimate += s.estimate()
		}
		passage.End, passage.Pieces = at.End, a.pieces[first:]
		a.Passages = append(a.Passages, passage)
	}
}

func (k kind) role() string {
	switch {
	case k.isTool():
		return RoleTools
	case k.isReasoning():
		return RoleReasoning
	case k.isSource(), k == kindTitle:
		return api.RoleDocument
	case k.isAssistant(), k.isCall():
		return api.RoleAssistant
	case k == kindFirstSystem, k == kindSystem:
		return api.RoleSystem
	case k == kindFirstResult, k == kindNextResult:
		return api.RoleTool
	case k == kindPrompt:
		return api.RolePrompt
	}
	return api.RoleUser
}

// Texts returns the words of each passage, from a trace that holds them. It returns
// none for a turn whose history the server kept, which would take all earlier turns to read.
func (r *Request) Texts(a *Anatomy) ([]string, error) {
	if !r.Text || r.continues != None {
		return nil, nil
	}
	_, body, err := r.read()
	if err != nil {
		return nil, err
	}
	body.Flatten()
	slots, texts := outline(body), make([]string, len(a.Passages))
	if len(slots) != len(a.parts) {
		return nil, nil
	}
	for i, p := range a.Passages {
		if s := slots[p.slot]; s.text != nil && !s.media {
			texts[i] = s.text.Value
		}
	}
	return texts, nil
}
