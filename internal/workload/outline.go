package workload

import (
	"slices"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/privacy/shape"
)

// kind sorts the places where a request holds text by what a chat template
// writes around them. They are probed in this order, each given those before it.
type kind uint8

const (
	kindPrompt    kind = iota // a text that stands alone
	kindDocument              // scored against the prompt before it
	kindSameQuery             // the one prompt of a request, before each later document; embedding models read it once
	kindOpening               // no text: the start of a chat that has no system message
	kindUser
	kindFirstSystem
	kindSystem
	kindAssistant
	kindNextPart
	kindFirstCall
	kindCaller // no text: an assistant message that only calls tools
	kindFirstResult
	kindNextCall
	kindNextResult
	kindPreface // the text of an assistant message that also calls tools
	kindFirstTool
	kindFirstToolAlone // where there is no system message to join
	kindNextTool
	kindDeferredTool
	kindStrict       // no text: the flag on the tool before it
	kindOldReasoning // before the last user message; most templates drop it
	kindNewReasoning
	kindFirstSource // a chat's documents
	kindFirstSourceAlone
	kindNextSource
	kindTitle   // of the source after it
	kindName    // of the next message's speaker
	kindBilling // see api.BillingPrefix
	kinds
)

func (k kind) isTool() bool      { return k >= kindFirstTool && k <= kindStrict }
func (k kind) isSource() bool    { return k >= kindFirstSource && k <= kindNextSource }
func (k kind) isLabel() bool     { return k >= kindTitle && k <= kindBilling }
func (k kind) isReasoning() bool { return k == kindOldReasoning || k == kindNewReasoning }
func (k kind) isCall() bool      { return k == kindFirstCall || k == kindNextCall }
func (k kind) isAssistant() bool { return k == kindAssistant || k == kindCaller || k == kindPreface }

// floats reports whether templates differ on where such text goes.
func (k kind) floats() bool { return k.isTool() || k.isSource() || k == kindTitle }

// isAside reports whether what follows such text is the same without it, since templates may leave it out.
func (k kind) isAside() bool { return k.isReasoning() || k.isLabel() }

// slot is one such place in a parsed body.
type slot struct {
	kind    kind
	message int       // index; -1 outside the messages
	text    *api.Text // nil if there is none
	name    *string   // of a tool, or of the tool called
	media   bool
	part    *api.Part // if the text is one
}

// shaped reads the slot's text, which must be in shape form.
func (s slot) shaped(p *shape.Parser) (shape.Text, error) {
	switch {
	case s.text == nil:
		return shape.Text{}, nil
	case s.kind == kindBilling:
		return shape.Text{Tokens: shape.BlockStart(1), Blocks: []uint64{mix.String(s.text.Value)}}, nil
	case s.media:
		return shape.Text{Tokens: 1, Blocks: []uint64{mix.String(s.text.Value)}}, nil
	}
	return p.Parse(s.text.Value)
}

// outline lists a body's slots in the order that most templates render them:
// system messages, tools, documents, then the conversation.
func outline(body *api.Request) []slot {
	slots := make([]slot, 0, len(body.Messages)+len(body.Tools)+1)
	if body.Standalone() {
		oneQuery := body.OneQuery()
		for i, m := range body.Messages {
			s := slot{kind: kindPrompt, message: i, text: &m.Parts[0].Text}
			if m.Role == api.RoleDocument {
				s.kind = kindDocument
			} else if oneQuery && i > 0 {
				s.kind = kindSameQuery
			}
			slots = append(slots, s)
		}
		return slots
	}

	systems := 0
	for systems < len(body.Messages) && isSystem(body.Messages[systems].Role) {
		systems++
	}
	lastUser := -1
	for i, m := range body.Messages {
		if m.Role == api.RoleUser {
			lastUser = i
		}
	}

	firstTool, firstSource := kindFirstTool, kindFirstSource
	if systems == 0 {
		slots = append(slots, slot{kind: kindOpening, message: -1})
		firstTool, firstSource = kindFirstToolAlone, kindFirstSourceAlone
	} else if body.Billing.Value != "" {
		slots = append(slots, slot{kind: kindBilling, message: -1, text: &body.Billing})
	}
	for i := range systems {
		slots = appendMessage(slots, body.Messages, i, lastUser)
	}
	slots = appendTools(slots, body, firstTool)
	for i := range body.Sources {
		s := &body.Sources[i]
		if s.Title.Value != "" {
			slots = append(slots, slot{kind: kindTitle, message: -1, text: &s.Title})
		}
		slots = append(slots, slot{kind: firstThen(i, firstSource, kindNextSource), message: -1, text: &s.Text})
	}
	for i := systems; i < len(body.Messages); i++ {
		slots = appendMessage(slots, body.Messages, i, lastUser)
	}
	return slots
}

func appendTools(slots []slot, body *api.Request, first kind) []slot {
	// A tool that the client names counts as the first, since SGLang writes no other.
	lead := slices.IndexFunc(body.Tools, func(t api.Tool) bool {
		return !t.Deferred && (body.ToolChoice != "named" || t.Name == body.ChosenTool)
	})
	for i := range body.Tools {
		t := &body.Tools[i]
		s := slot{kind: firstThen(i-lead, first, kindNextTool), message: -1, text: &t.Description, name: &t.Name}
		if t.Deferred {
			s.kind = kindDeferredTool
		}
		if slots = append(slots, s); t.Strict && !t.Deferred {
			slots = append(slots, slot{kind: kindStrict, message: -1})
		}
	}
	return slots
}

func appendMessage(slots []slot, messages []api.Message, i, lastUser int) []slot {
	m := &messages[i]
	if m.Name.Value != "" && m.Role != api.RoleTool {
		slots = append(slots, slot{kind: kindName, message: i, text: &m.Name})
	}
	if m.Reasoning.Value != "" {
		k := kindNewReasoning
		if i < lastUser {
			k = kindOldReasoning
		}
		slots = append(slots, slot{kind: k, message: i, text: &m.Reasoning})
	}
	if len(m.Parts) == 0 {
		slots = append(slots, slot{kind: messageKind(messages, i), message: i})
	}
	for j := range m.Parts {
		p := &m.Parts[j]
		slots = append(slots, slot{kind: firstThen(j, messageKind(messages, i), kindNextPart), message: i, text: &p.Text, media: p.Media != "", part: p})
	}
	for j := range m.Calls {
		c := &m.Calls[j]
		slots = append(slots, slot{kind: firstThen(j, kindFirstCall, kindNextCall), message: i, text: &c.Arguments, name: &c.Name})
	}
	return slots
}

func messageKind(messages []api.Message, i int) kind {
	switch m := messages[i]; {
	case isSystem(m.Role):
		return firstThen(i, kindFirstSystem, kindSystem)
	case m.Role == api.RoleTool && i > 0 && messages[i-1].Role == api.RoleTool:
		return kindNextResult
	case m.Role == api.RoleTool:
		return kindFirstResult
	case m.Role != api.RoleAssistant:
		return kindUser
	case len(m.Calls) == 0:
		return kindAssistant
	case len(m.Parts) == 0 || m.Parts[0].Text.Value == "":
		return kindCaller
	default:
		return kindPreface
	}
}

func isSystem(role string) bool { return role == api.RoleSystem || role == api.RoleDeveloper }

func firstThen(i int, first, next kind) kind {
	if i == 0 {
		return first
	}
	return next
}
