package explain

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/workload"
)

// Kinds of finding. The first three are the client's doing, and the others the deployment's.
const (
	VolatilePrefix   = "volatile_prefix"
	ToolsChanged     = "tools_changed"
	HistoryRewritten = "history_rewritten"
	TooShort         = "too_short"
	Evicted          = "evicted"
	OtherReplica     = "other_replica"
)

// Finding is one thing to mend.
type Finding struct {
	Kind  string  `json:"kind"`
	Class *string `json:"class"`
	// Role and AtToken are where most of its requests begin to miss.
	Role     string `json:"role"`
	AtToken  int    `json:"at_token"`
	Requests int    `json:"requests"`
	// TokensLost is what mending it would save.
	TokensLost int  `json:"tokens_lost"`
	Certain    bool `json:"certain"`
	// Quote shows a changing value's place and form, in a trace with text.
	Quote  *string `json:"quote"`
	Advice string  `json:"advice"`
}

type findingKey struct{ kind, class string }

type findings map[findingKey]*tally

// A tally adds up the changes of one kind in one class.
type tally struct {
	requests, last  int
	tokens, certain int
	ways            map[way]*wayTally
}

type way struct {
	role string
	how  manner
}

type wayTally struct {
	tokens    int
	at, sizes []int32
	value     *value // the first
	labelled  int    // changes whose value follows the same words
}

func (f findings) add(class string, request int, c change) {
	key := findingKey{c.kind, class}
	if f[key] == nil {
		f[key] = &tally{last: workload.None, ways: map[way]*wayTally{}}
	}
	t := f[key]
	if t.last != request {
		t.requests, t.last = t.requests+1, request
	}
	if t.tokens += c.tokens; c.certain {
		t.certain += c.tokens
	}
	if t.ways[way{c.role, c.how}] == nil {
		t.ways[way{c.role, c.how}] = &wayTally{}
	}
	w := t.ways[way{c.role, c.how}]
	w.tokens, w.at, w.value = w.tokens+c.tokens, append(w.at, int32(c.at)), cmp.Or(w.value, c.value)
	if c.value != nil {
		if _, words := w.value.label(); c.value.follows(words) {
			w.labelled++
		}
	}
	if c.size > 0 {
		w.sizes = append(w.sizes, int32(min(c.size, 1<<31-1)))
	}
}

const (
	// A change in fewer requests is an event, and no habit of a client's.
	leastRequests = 3
	// Less than this part of a class's uncached tokens is not worth mending, and may be chance.
	leastPart   = 100
	maxFindings = 100
)

func (f findings) list(classes map[string]*Class) []Finding {
	var keys []findingKey
	for key, t := range f {
		if t.requests >= leastRequests && leastPart*t.tokens >= classes[key.class].uncached() {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b findingKey) int {
		return cmp.Or(cmp.Compare(f[b].tokens, f[a].tokens), cmp.Compare(a.kind, b.kind), cmp.Compare(a.class, b.class))
	})
	list := []Finding{}
	for _, key := range keys[:min(len(keys), maxFindings)] {
		list = append(list, f[key].finding(key))
	}
	return list
}

func (t *tally) finding(key findingKey) Finding {
	var main way
	var sizes []int32
	w := &wayTally{}
	for name, other := range t.ways {
		if cmp.Or(cmp.Compare(other.tokens, w.tokens), cmp.Compare(name.role, main.role), cmp.Compare(name.how, main.how)) > 0 {
			main, w = name, other
		}
		sizes = append(sizes, other.sizes...)
	}
	slices.Sort(w.at)
	slices.Sort(sizes)
	found := Finding{
		Kind: key.kind, Role: main.role, AtToken: int(w.at[len(w.at)/2]), Requests: t.requests,
		TokensLost: t.tokens, Certain: 10*t.certain >= 9*t.tokens,
	}
	if key.class != "" {
		found.Class = &key.class
	}
	if w.value != nil {
		// Words that only some requests have may be one user's.
		found.Quote = new(w.value.quote(w.value.redacted && 10*w.labelled >= 9*len(w.at)))
	}
	size := 0
	if len(sizes) > 0 {
		size = int(sizes[len(sizes)*9/10])
	}
	found.Advice = found.advise(main.how, size)
	return found
}

var placeNames = map[string]string{
	api.RoleSystem: "the system prompt", api.RoleUser: "a user message", api.RoleAssistant: "an earlier reply",
	api.RoleTool: "a tool result", api.RoleDocument: "the documents", api.RolePrompt: "the prompt",
}

// advise is one sentence for the owner of what must change. Size is a block's, or that of a cache that would do.
func (f *Finding) advise(how manner, size int) string {
	likely := " likely"
	if f.Certain {
		likely = ""
	}
	place := cmp.Or(placeNames[f.Role], "the prompt")
	switch {
	case f.Kind == VolatilePrefix && how == byBilling:
		return "The server" + likely + " keeps the client's billing block, which differs in every request, at the start of the prompt: " +
			"set CLAUDE_CODE_ATTRIBUTION_HEADER=0 in the client, or upgrade to a server that drops it."
	case f.Kind == VolatilePrefix && how == byContent:
		return fmt.Sprintf("What is put in %s%s changes from request to request, ahead of tools or history that do not: send it in the last message instead.", place, likely)
	case f.Kind == VolatilePrefix:
		what := "A clock, an id or a counter"
		if f.Quote != nil {
			what = `A value ("` + *f.Quote + `")`
		}
		return fmt.Sprintf("%s%s changes near token %s, in %s, ahead of text that does not: move it to the last message.", what, likely, words.Count(f.AtToken), place)
	case f.Kind == ToolsChanged:
		return "The same tools" + likely + " come in another order or selection each time: send one fixed list, sorted, and narrow it with tool_choice."
	case f.Kind == HistoryRewritten && how == byReasoning:
		return "The reasoning of earlier replies is" + likely + " left out of later prompts: send it back, and have the template keep it, as with preserve_thinking."
	case f.Kind == HistoryRewritten && how == byEditing:
		return fmt.Sprintf("The client%s edits %s that it has sent before: only append to a history, or edit rarely and much at a time.", likely, place)
	case f.Kind == HistoryRewritten:
		return "The client" + likely + " drops early turns as it goes, which moves all later ones: keep the whole history, or cut it rarely and by half."
	case f.Kind == TooShort:
		return fmt.Sprintf("Shared text%s ends before it fills a cache block of %s: use a smaller --block-size on the server, or lengthen the shared start to a whole block.",
			likely, words.Some(size, "token"))
	case f.Kind == Evicted:
		return fmt.Sprintf("Prefixes are%s evicted before they come again: a KV cache or CPU tier of about %s on each replica would keep nine in ten of them.",
			likely, words.Some(roundUp(size), "token"))
	}
	return "Requests" + likely + " go to another replica than the one that holds their prefix: route by session or by prefix."
}

// roundUp keeps two digits.
func roundUp(n int) int {
	unit := 1
	for n/unit >= 100 {
		unit *= 10
	}
	return (n + unit - 1) / unit * unit
}
