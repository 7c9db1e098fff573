package workload

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/privacy/picture"
)

// maxTemplates bounds the probes for a trace of many adapters or settings.
const maxTemplates = 32

// Template is what a server writes around the texts of the requests that have
// one API, model and set of template switches.
type Template struct {
	API   *api.API
	Model string // as recorded

	settings  []api.Setting
	choice    string // tool_choice, if it is one under which some servers write other tools
	sourceKey string // of the first document
	autoTools bool   // some request lets the model decide whether to call a tool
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
	var choice string
	if len(body.Tools) > 0 && (body.ToolChoice == "none" || body.ToolChoice == "named") {
		choice = body.ToolChoice
	}
	all := l.workload.Templates
	i := slices.IndexFunc(all, func(t *Template) bool {
		return t.API == r.API && t.Model == r.Model && t.choice == choice && slices.Equal(t.settings, settings)
	})
	if i < 0 && len(all) >= maxTemplates {
		i = slices.IndexFunc(all, func(t *Template) bool { return t.API == r.API })
	}
	if i < 0 {
		i = len(all)
		l.workload.Templates = append(all, &Template{API: r.API, Model: r.Model, settings: settings, choice: strings.Clone(choice), index: i})
	}
	t := l.workload.Templates[i]
	t.autoTools = t.autoTools || len(body.Tools) > 0 && (body.ToolChoice == "" || body.ToolChoice == "auto")
	if t.sourceKey == "" && len(body.Sources) > 0 {
		t.sourceKey = strings.Clone(body.Sources[0].Key)
	}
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

// unprobed is the rendering of a template that nothing is known of: it adds nothing,
// and like most it writes neither names nor a billing block.
func unprobed() (r Rendering) {
	r.dropped[kindName], r.dropped[kindBilling] = true, true
	return r
}

// Calibrate learns from a server how it renders the template. Each kind of text
// that the trace uses is probed at two lengths, to see whether it is rendered at all.
func (t *Template) Calibrate(count Counter, seed uint64) (r Rendering, warnings []string, err error) {
	for _, k := range t.needed() {
		var counts [2]int
		for i, words := range []int{1, probeWords} {
			if counts[i], err = ask(count, t.probe(k, words, seed)); err != nil {
				break
			}
		}
		switch {
		case errors.Is(err, ErrRefused) && k == kindUser:
			continue // roles must alternate, so the assistant's cost covers both
		case errors.Is(err, ErrRefused) && k == kindName:
			r.dropped[k] = true // some servers take no space in a name, so it gets one word
			continue
		case errors.Is(err, ErrRefused):
			if t.used[k] {
				warnings = append(warnings, fmt.Sprintf("the target refused a probe with %s, and may refuse the requests that have them", kindNames[k]))
			}
			continue
		case err != nil:
			return unprobed(), nil, err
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

// ask counts a probe. A server may fail on a forced call that one token cuts short.
func ask(count Counter, probe *api.Request) (int, error) {
	tokens, err := count(probe)
	if errors.Is(err, ErrRefused) && len(probe.Tools) > 0 && probe.Constrained() {
		probe.ToolChoice = "none"
		return count(probe)
	}
	return tokens, err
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
	kindOldReasoning: "earlier reasoning", kindNewReasoning: "reasoning", kindDeferredTool: "deferred tools", kindStrict: "strict tools",
	kindFirstSource: "documents", kindFirstSourceAlone: "documents and no system message", kindNextSource: "several documents",
	kindTitle: "titled documents", kindBilling: "a billing block",
}
