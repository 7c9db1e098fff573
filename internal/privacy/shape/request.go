package shape

import (
	"strconv"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/api/jsonscan"
	"github.com/tokentape/tokentape/internal/privacy/picture"
)

// RoleOther stands for a role that the client made up.
const RoleOther = "other"

// Apply replaces, in place, all the user's data in a request and its replies.
// A reply is hashed as the next request's assistant message would be, which
// shows later whether the client sent it back.
func (h Hasher) Apply(r *api.Request, replies []api.Message) { h.ApplyAfter(Earlier{}, r, replies) }

// Earlier is what is known from before a request.
type Earlier struct {
	// With a Memory, history that it knows is abridged. Arrival is the request's.
	Memory  *Memory
	Arrival int64

	// If Messages is set, so many leading messages stand in for a history that ended in State.
	Messages int
	State    uint64
}

// ApplyAfter is Apply for a request that others came before. It returns the state that its messages end in.
func (h Hasher) ApplyAfter(earlier Earlier, r *api.Request, replies []api.Message) (state uint64) {
	// A server shares no cache entry across models or salts, so nor do we.
	root := chain{key: h.BlockKey, scratch: scratches.Get().(*scratch)}
	defer scratches.Put(root.scratch)
	for _, scope := range []string{r.API.Family(), r.Model, r.CacheSalt} {
		root.mix(tagScope, scope)
	}

	r.Flatten()
	spellReferences(r)
	history := 0
	if earlier.Memory != nil && !r.Standalone() && !r.API.Pools {
		history = historyOf(r)
		root.memory, root.arrival, root.history = earlier.Memory, earlier.Arrival, history > 0 || r.PreviousID != ""
	}

	// Templates put tools in different places, so they have a chain of their own.
	// Deferred ones have another, since a template may leave them out.
	tools, deferred := root, root
	deferred.mix(tagDeferred, "")
	for i := range r.Tools {
		t, c := &r.Tools[i], &tools
		if t.Deferred {
			c = &deferred
		}
		h.tool(c, t, r.Constrained())
	}

	// So do documents. Not every template writes a title, so the rest must not depend on it.
	sources := root
	for i := range r.Sources {
		s, aside := &r.Sources[i], sources
		s.Title.Value, s.Text.Value = aside.text(tagTitle, s.Title.Value), sources.text(tagSource, s.Text.Value)
	}
	if r.Billing.Value != "" {
		r.Billing.Value = api.BillingPrefix + "/" + h.name(r.Billing.Value)
	}

	messages, instructions := root, 0
	if r.Instructed {
		instructions = 1
	}
	for i := range r.Messages {
		m := &r.Messages[i]
		if m.Role == api.RolePrompt {
			messages = root // each prompt of a list stands alone
		}
		if i > 0 && i == earlier.Messages {
			messages.state = earlier.State
		}
		if messages.history, messages.kept = i < history, 0; i == 0 {
			messages.kept = keptBlocks
		}
		if r.PreviousID != "" && i == instructions {
			messages.mix(tagScope, r.PreviousID) // in place of the history that it names
		}
		if m.Role == api.RoleTool {
			m.Name = api.Text{} // it says no more than the call did
		}
		h.message(&messages, m)
		if !knownRole(m.Role) {
			m.Role = RoleOther
		}
	}
	api.NumberCalls(r.Messages)
	messages.history = false
	for i := range replies {
		fork := messages
		replies[i].Role, replies[i].CallID = api.RoleAssistant, ""
		h.message(&fork, &replies[i])
		api.NumberCalls(replies[i : i+1])
	}

	r.Schema = h.skeleton(r.Schema)
	if r.ToolChoice == "named" {
		r.ChosenTool = h.name(r.ChosenTool)
	}
	if r.Seed != "" {
		r.Seed = strconv.FormatUint(h.sum("seed", r.Seed)>>33, 10)
	}
	r.Model, r.CacheSalt, r.Session, r.PreviousID = "", "", "", ""
	return messages.state
}

// historyOf counts the leading messages that an earlier turn may have sent or received.
// A last message that is the assistant's is still growing.
func historyOf(r *api.Request) int {
	for i := len(r.Messages) - 2; i >= 0; i-- {
		if r.Messages[i].Role == api.RoleAssistant {
			return i + 1
		}
	}
	if r.Instructed && r.PreviousID != "" {
		return 1
	}
	return 0
}

// tool leaves out the schema of an abridged tool too, unless it is the reply's grammar.
func (h Hasher) tool(c *chain, t *api.Tool, constrained bool) {
	spell := func() string { return t.Name + " " + t.Description.Value + " " + jsonscan.Compact(t.Parameters) }
	t.Description.Value = c.spelled(tagTool, spell, t.Name, t.Description.Value, t.Parameters)
	if isAbridged(t.Description.Value) && !t.Strict && !constrained {
		t.Name, t.Parameters = h.name(t.Name), ""
		return
	}
	t.Name, t.Parameters = h.name(t.Name), h.skeleton(t.Parameters)
}

// spellReferences makes a text of each reference to a tool: the definition that a template writes there.
func spellReferences(r *api.Request) {
	var definitions map[string]string
	for i := range r.Messages {
		for j := range r.Messages[i].Parts {
			p := &r.Messages[i].Parts[j]
			if !p.Reference {
				continue
			}
			if definitions == nil {
				definitions = map[string]string{}
				for _, t := range r.Tools {
					definitions[t.Name] = " " + t.Description.Value + " " + jsonscan.Compact(t.Parameters)
				}
			}
			name := p.Text.Value
			p.Text.Value += definitions[name]
			delete(definitions, name) // once, which bounds the work
		}
	}
}

func knownRole(role string) bool {
	switch role {
	case api.RoleSystem, api.RoleDeveloper, api.RoleUser, api.RoleAssistant, api.RoleTool, api.RolePrompt, api.RoleDocument:
		return true
	}
	return false
}

func (h Hasher) message(c *chain, m *api.Message) {
	c.mix(tagRole, m.Role)

	// Few templates write a name, so what follows must not depend on it. It is one
	// block, so that names which begin alike are told apart by a single word.
	if name := m.Name.Value; name != "" {
		aside, tokens := *c, 0
		aside.mix(tagName, name)
		for _, upTo := range cut(name) {
			tokens = upTo
		}
		m.Name.Value = Text{Tokens: min(max(tokens, 1), BlockStart(1)), Blocks: []uint64{aside.state}}.String()
	}

	// Clients and templates drop earlier reasoning, so what follows must not depend on it.
	aside := *c
	m.Reasoning.Value = aside.text(tagReasoning, m.Reasoning.Value)

	for i := range m.Parts {
		p := &m.Parts[i]
		if p.Media == "" {
			p.Text.Value, p.Reference = c.text(tagPart, p.Text.Value), false
			continue
		}
		c.mix(tagMedia, p.Text.Value)
		p.Picture = api.Picture{}
		if p.Media == api.MediaImage {
			size := picture.Measure(p.URL)
			p.Picture = api.Picture{Width: size.Width, Height: size.Height, ID: h.name(p.URL)}
		}
		p.URL = ""
		p.Text.Value = Text{Tokens: 1, Blocks: []uint64{c.state}}.String()
	}
	for i := range m.Calls {
		call := &m.Calls[i]
		call.Arguments.Value = c.call(call.Name, call.Arguments.Value)
		// A reply's call has no namespace here, and must hash as its echo does.
		call.Name, call.Namespace = h.name(call.Name), ""
	}
}
