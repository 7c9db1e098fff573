package synth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/compact"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
)

// MaxRequests bounds both a synthetic trace and the one that it is made to resemble.
const MaxRequests = 10_000_000

const none = workload.None

// A Model is the lengths, gaps and sharing of a real trace. Each request either opens with a prefix
// that many sessions use, or takes up the start of an earlier request. Those that
// follow from one opening are a family: a session, with its retries and forks.
type Model struct {
	requests []request
	kinds    []kind
	prefixes []prefix
	classes  []string // the source's names, in order of first arrival

	byDepth []int     // all requests, by depth, turn, kind and length, so that parents come first
	starts  []float64 // of the families, in order
	period  float64   // seconds that the source stands for, or requests if it has no times
	timed   bool
	leftOut int
	source  tally
}

// A kind is the requests that may stand in for each other.
type kind struct {
	form
	prompts, replies bounds
}

type form struct {
	class   int // counts from one; zero is none
	api     *api.API
	body    bool
	block   int // tokens for each id; zero if it has none
	streams bool
}

// whole is the start of a prompt that a longer one can share.
func (f form) whole(tokens int) int { return tokens - tokens%max(1, f.block) }

// told reports whether the source says what such a request shared.
func (f form) told() bool { return f.body || f.block > 0 }

type bounds struct{ least, most int }

func (b bounds) with(n int) bounds { return bounds{min(cmp.Or(b.least, n), n), max(b.most, n)} }

type request struct {
	kind, parent  int
	depth, turn   int // in its family, and in its session
	prompt, reply int
	opens         int // a family's place in starts
	link
}

// A link is how a request's prompt and time follow from its parent's.
type link struct {
	prefix      int // the common prefix that it opens with, if keep is zero
	keep        int // tokens of the parent's prompt
	of          int // how many that had
	add         int // new tokens, apart from an echo
	gap         float64
	echoes      bool // the parent's reply comes back
	sameSession bool
}

// A prefix is a stretch of text that many sessions open with.
type prefix struct {
	parent, end int
	system      bool
	lasting     bool // a system prompt, or in wide use, so that a longer trace would still have it
}

// A stretch is a node in the tree of the source's prompts.
type stretch struct {
	parent, end, openings int32
	first, last           int32 // requests
	system                bool
}

// sighting is what the tree showed of one request.
type sighting struct {
	at                  float64
	tip, held, lastUser int
	session, previous   int
	extends, echoes     bool // of previous
}

// Fit takes the measure of a workload, and keeps no reference to it.
func Fit(ctx context.Context, w *workload.Workload) (*Model, error) {
	if w.Len() > MaxRequests {
		return nil, fmt.Errorf("the source has more than %d requests; cut a part with 'tokentape convert'", MaxRequests)
	}
	f := fitter{
		Model: &Model{timed: w.Clock != trace.ClockNone}, tree: make([]stretch, 1), places: compact.NewMap(),
		kindOf: map[form]int{}, classOf: map[string]int{"": 0},
		numbers: slices.Repeat([]int{none}, w.Len()), latest: slices.Repeat([]int{none}, w.Sessions),
	}
	var origin time.Duration
	for r := range w.Scan {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if r.Skip != "" || r.API == nil || r.API.Pools || r.Prompts != 1 || r.PromptTokens < 1 {
			f.leftOut++
			continue
		}
		at := float64(len(f.requests))
		if at == 0 {
			origin = r.Arrival
		}
		if f.timed {
			at = (r.Arrival - origin - w.Pauses.Within(origin, r.Arrival)).Seconds()
		}
		f.see(r, at)
	}
	n := len(f.requests)
	if n == 0 {
		return nil, errors.New("the source has no chat or completion that could be replayed, so there is nothing to resemble")
	}
	f.period = f.seen[n-1].at * float64(n) / float64(max(1, n-1))
	common := f.findPrefixes()
	for i := range f.requests {
		f.link(i, common)
		f.byDepth = append(f.byDepth, i)
	}
	slices.SortStableFunc(f.byDepth, func(i, j int) int {
		a, b := &f.requests[i], &f.requests[j]
		return cmp.Or(a.depth-b.depth, a.turn-b.turn, a.kind-b.kind, a.prompt-b.prompt)
	})
	return f.Model, nil
}

// Rate is the source's requests a second, or zero if it has no times or all are equal.
func (m *Model) Rate() float64 {
	if !m.timed || m.period == 0 {
		return 0
	}
	return float64(len(m.requests)) / m.period
}

// Len is how many of the source's requests it stands for.
func (m *Model) Len() int { return len(m.requests) }

type fitter struct {
	*Model
	seen    []sighting
	tree    []stretch // the first is the empty prompt
	places  *compact.Map
	kindOf  map[form]int
	classOf map[string]int
	numbers []int // by index in the workload
	latest  []int // by session
}

func (f *fitter) see(r *workload.Request, at float64) {
	i := len(f.requests)
	s := sighting{at: at, session: r.Session.Index, previous: f.latest[r.Session.Index]}
	opening := s.previous == none
	if r.Parent != none && f.numbers[r.Parent] != none {
		s.previous, s.extends, s.echoes = f.numbers[r.Parent], true, r.TakesFreshReply()
	}
	f.numbers[r.Index], f.latest[s.session] = i, i

	path := r.Path(workload.Variant{})
	preamble := path.Preamble()
	for _, step := range path {
		if step.End <= int(f.tree[s.tip].end) {
			continue
		}
		place, known := f.places.Get(step.Key)
		if known {
			s.held, s.lastUser = min(step.End, r.PromptTokens), int(f.tree[place].last)
		} else {
			place = len(f.tree)
			f.places.Set(step.Key, place)
			f.tree = append(f.tree, stretch{parent: int32(s.tip), end: int32(step.End), first: int32(i), system: step.End <= preamble})
		}
		if s.tip, f.tree[place].last = place, int32(i); opening {
			f.tree[place].openings++
		}
	}

	reply := r.OutputTokens
	if events := r.Recorded.Events; r.Recorded.Outcome == trace.Cancelled && events != nil {
		reply = min(reply, *events) // as far as it got
	}
	q := request{kind: f.kind(r), prompt: r.PromptTokens, reply: max(1, reply)}
	k := &f.kinds[q.kind]
	k.prompts, k.replies = k.prompts.with(q.prompt), k.replies.with(q.reply)
	f.source.add(at, q.prompt, q.reply, s.held, k.told(), opening)
	f.requests, f.seen = append(f.requests, q), append(f.seen, s)
}

func (f *fitter) kind(r *workload.Request) int {
	class, known := f.classOf[r.Class]
	if !known {
		f.classes = append(f.classes, r.Class)
		class, f.classOf[r.Class] = len(f.classes), len(f.classes)
	}
	form := form{class: class, api: api.Chat, body: r.HasRoles(), block: r.BlockSize(), streams: r.Stream}
	if r.API == api.Completions {
		form.api = api.Completions
	}
	if _, known := f.kindOf[form]; !known {
		f.kindOf[form], f.kinds = len(f.kinds), append(f.kinds, kind{form: form})
	}
	return f.kindOf[form]
}

// findPrefixes returns the longest common prefix that each stretch has. Sharing that is rarer
// is kept as well, within a family. The square root keeps both prefixes and families few.
func (f *fitter) findPrefixes() (common []int) {
	many := max(2, int32(math.Sqrt(float64(f.source.sessions))))
	f.prefixes, common = []prefix{{lasting: true}}, make([]int, len(f.tree))
	for i, s := range f.tree {
		if common[i] = common[s.parent]; s.openings >= many || s.system && s.openings > 1 {
			lasting := s.system || f.seen[s.last].at-f.seen[s.first].at >= f.period/2 || 2*int(s.openings) > f.source.sessions
			f.prefixes = append(f.prefixes, prefix{common[i], int(s.end), s.system, lasting && f.prefixes[common[i]].lasting})
			common[i] = len(f.prefixes) - 1
		}
	}
	return common
}

func (f *fitter) link(i int, common []int) {
	q, s := &f.requests[i], &f.seen[i]
	q.parent, q.prefix = s.previous, common[s.tip]
	shared := f.prefixes[q.prefix].end
	switch {
	case s.held < shared, s.held == 0:
	case s.extends && s.held == f.requests[s.previous].prompt:
		q.keep = s.held
	case s.held > shared:
		// Sessions stay whole unless only another one can have had the text.
		if s.previous == none || f.seen[s.lastUser].session == s.session || s.held > f.requests[s.previous].prompt {
			q.parent = s.lastUser
		}
		q.keep = s.held
	}
	q.add = max(0, q.prompt-max(shared, q.keep))
	if q.parent == none {
		q.opens, f.starts = len(f.starts), append(f.starts, s.at)
		return
	}
	parent, before := &f.requests[q.parent], &f.seen[q.parent]
	q.depth, q.of, q.gap, q.sameSession = parent.depth+1, parent.prompt, s.at-before.at, s.session == before.session
	if q.sameSession {
		q.turn = parent.turn + 1
	}
	if q.echoes = s.echoes && q.parent == s.previous && q.keep == q.of && q.add > parent.reply; q.echoes {
		q.add -= parent.reply
	}
}
