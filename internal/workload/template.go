package workload

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/privacy/picture"
	"github.com/tokentape/tokentape/internal/workload/filler"
)

// maxTemplates bounds the probes for a trace of many adapters or settings.
const maxTemplates = 32

// Template is what a server writes around the texts of the requests that have
// one API, model and set of template switches.
type Template struct {
	API   *api.API
	Model string // as recorded

	settings  []api.Setting
	autoTools bool // some request lets the model decide whether to call a tool
	used      [kinds]bool
	images    map[picture.Size]map[spanID]bool
	index     int // in Workload.Templates
}

func (l *loader) template(r *Request, body *api.Request) *Template {
	var settings []api.Setting
	for _, s := range body.Settings {
		if s.Template {
			settings = append(settings, api.Setting{Name: strings.Clone(s.Name), JSON: s.JSON})
		}
	}
	all := l.workload.Templates
	i := slices.IndexFunc(all, func(t *Template) bool {
		return t.API == r.API && t.Model == r.Model && slices.Equal(t.settings, settings)
	})
	if i < 0 && len(all) >= maxTemplates {
		i = slices.IndexFunc(all, func(t *Template) bool { return t.API == r.API })
	}
	if i < 0 {
		i = len(all)
		l.workload.Templates = append(all, &Template{API: r.API, Model: r.Model, settings: settings, index: i})
	}
	t := l.workload.Templates[i]
	t.autoTools = t.autoTools || len(body.Tools) > 0 && (body.ToolChoice == "" || body.ToolChoice == "auto")
	return t
}

// Template returns the request's template, or nil if it has no usable body.
func (r *Request) Template() *Template { return r.template }

// ErrRefused is what a Counter returns when the server rejects a probe's form.
var ErrRefused = errors.New("the server refused the probe")

// ErrNoUsage is what a Counter returns when the server does not count tokens.
var ErrNoUsage = errors.New("the target reports no token counts")

// Counter sends a request and returns its prompt tokens, as the server counted them.
type Counter func(*api.Request) (int, error)

// probeWords is the length of the longer probe of each kind.
const probeWords = 33

// Rendering is how one target renders a template. The zero value adds nothing to a prompt.
type Rendering struct {
	// Context is the target's, in tokens, or zero if it is unknown.
	Context int

	cost    [kinds]int
	dropped [kinds]bool          // the template leaves such text out
	images  map[picture.Size]int // tokens
	hoists  bool                 // a later system message is joined to the first
}

// Calibrate learns from a server how it renders the template. Each kind of text
// that the trace uses is probed at two lengths, to see whether it is rendered at all.
func (t *Template) Calibrate(count Counter, seed uint64) (r Rendering, warnings []string, err error) {
	for _, k := range t.needed() {
		var counts [2]int
		for i, words := range []int{1, probeWords} {
			if counts[i], err = count(t.probe(k, words, seed)); err != nil {
				break
			}
		}
		switch {
		case errors.Is(err, ErrRefused) && k == kindUser:
			continue // roles must alternate, so the assistant's cost covers both
		case errors.Is(err, ErrRefused):
			if t.used[k] {
				warnings = append(warnings, fmt.Sprintf("the target refused a probe with %s, and may refuse the requests that have them", kindNames[k]))
			}
			continue
		case err != nil:
			return Rendering{}, nil, err
		}
		grew := counts[1] - counts[0]
		if k == kindSameQuery {
			grew -= probeWords - 1 // its first use grew too
		}
		r.dropped[k] = grew < probeWords/2
		if (k == kindPrompt || k == kindOpening) && grew != probeWords-1 {
			warnings = append(warnings, fmt.Sprintf("%d filler words are %d tokens on the target, so prompt lengths will be off", probeWords-1, grew))
		}
		r.cost[k] = counts[0] - r.predict(t.probe(k, 1, seed))
		if k == kindSystem && t.API == api.Messages {
			r.hoists = r.cost[k] <= 1 // too little for a header of its own
		}
		if k == kindUser {
			r.cost[kindOpening] -= r.cost[kindUser] // the opening's probe held one
		}
	}
	more, err := t.calibrateImages(&r, count, seed)
	return r, append(warnings, more...), err
}

// needed lists the kinds in use, and those that their probes contain.
func (t *Template) needed() []kind {
	need := t.used
	need[kindPreface] = need[kindPreface] || need[kindCaller] // a fresh reply makes one of the other
	need[kindOpening] = slices.Contains(need[kindOpening:], true)
	for range 2 {
		for k := range kinds {
			if need[k] {
				for _, s := range outline(t.probe(k, 1, 0)) {
					need[s.kind] = true
				}
			}
		}
	}
	need[kindCaller] = false // never without a first call, whose cost covers it
	var list []kind
	for k := range kinds {
		if need[k] {
			list = append(list, k)
		}
	}
	return list
}

// predict counts a probe whose every text is one word.
func (r *Rendering) predict(probe *api.Request) int {
	tokens := 0
	for _, s := range outline(probe) {
		tokens += r.cost[s.kind]
		if s.text != nil && !r.dropped[s.kind] {
			tokens++
		}
	}
	return tokens
}

var kindNames = [kinds]string{
	kindPrompt: "text prompts", kindDocument: "documents", kindSameQuery: "several documents", kindOpening: "no system message", kindUser: "user messages",
	kindFirstSystem: "system messages", kindSystem: "several system messages", kindAssistant: "assistant messages",
	kindNextPart: "content parts", kindFirstCall: "tool calls", kindCaller: "tool calls", kindFirstResult: "tool results",
	kindNextCall: "parallel tool calls", kindNextResult: "parallel tool results", kindPreface: "text beside a tool call",
	kindFirstTool: "tools", kindFirstToolAlone: "tools and no system message", kindNextTool: "several tools",
	kindOldReasoning: "earlier reasoning", kindNewReasoning: "reasoning",
}

// probe is a small request in which a text of one kind has the given length,
// and every other text is one word.
func (t *Template) probe(k kind, words int, seed uint64) *api.Request {
	word, subject := filler.Word(seed), filler.Text(words, seed)
	text := func(of kind) api.Text {
		if of == k {
			return api.Text{Value: subject}
		}
		return api.Text{Value: word}
	}
	say := func(role string, of kind) api.Message {
		return api.Message{Role: role, Parts: []api.Part{{Text: text(of)}}}
	}
	call := func(n uint64, of kind) (api.Call, api.Message) {
		c := api.Call{ID: fmt.Sprintf("call%05d", n), Name: filler.Word(n), Arguments: api.Text{Value: arguments(text(of).Value)}}
		result := say(api.RoleTool, firstThen(int(n-1), kindFirstResult, kindNextResult))
		result.CallID = c.ID
		return c, result
	}
	tool := func(n uint64, of kind) api.Tool {
		return api.Tool{Name: filler.Word(n), Description: text(of), Parameters: noParameters}
	}
	user, system, assistant := say(api.RoleUser, kinds), say(api.RoleSystem, kindFirstSystem), say(api.RoleAssistant, kindAssistant)
	firstCall, firstResult := call(1, kindFirstCall)
	caller := api.Message{Role: api.RoleAssistant, Calls: []api.Call{firstCall}}

	r := &api.Request{API: t.API, Settings: t.settings}
	switch k {
	case kindPrompt, kindDocument:
		if r.Messages = []api.Message{say(api.RolePrompt, kindPrompt)}; t.API.Pairs() {
			r.Messages = append(r.Messages, say(api.RoleDocument, kindDocument))
		}
	case kindSameQuery:
		r.Messages = slices.Repeat([]api.Message{say(api.RolePrompt, k), say(api.RoleDocument, kindDocument)}, 2)
	case kindOpening:
		r.Messages = []api.Message{say(api.RoleUser, k)}
	case kindUser:
		r.Messages = []api.Message{user, say(api.RoleUser, k)}
	case kindFirstSystem:
		r.Messages = []api.Message{system, user}
	case kindSystem:
		r.Messages = []api.Message{system, say(api.RoleSystem, k), user}
	case kindAssistant:
		r.Messages = []api.Message{user, assistant, user}
	case kindNextPart:
		r.Messages = []api.Message{{Role: api.RoleUser, Listed: true, Parts: []api.Part{user.Parts[0], {Text: text(k)}}}}
	case kindFirstCall, kindCaller, kindFirstResult:
		r.Messages = []api.Message{user, caller, firstResult}
	case kindNextCall, kindNextResult:
		nextCall, nextResult := call(2, kindNextCall)
		caller.Calls = append(caller.Calls, nextCall)
		r.Messages = []api.Message{user, caller, firstResult, nextResult}
	case kindPreface:
		caller.Parts = []api.Part{{Text: text(k)}}
		r.Messages = []api.Message{user, caller, firstResult}
	case kindFirstTool:
		r.Messages, r.Tools = []api.Message{system, user}, []api.Tool{tool(1, k)}
	case kindFirstToolAlone:
		r.Messages, r.Tools = []api.Message{user}, []api.Tool{tool(1, k)}
	case kindNextTool:
		r.Messages, r.Tools = []api.Message{user}, []api.Tool{tool(1, kinds), tool(2, k)}
	case kindOldReasoning:
		assistant.Reasoning = text(k)
		r.Messages = []api.Message{user, assistant, user}
	case kindNewReasoning:
		caller.Reasoning = text(k)
		r.Messages = []api.Message{user, caller, firstResult}
	}
	if !t.autoTools {
		r.ToolChoice = "none" // the server may have no tool parser
	}
	return r
}
