package workload

import (
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/privacy/shape"
)

// A client that changes the start of its history changes every later hash, but not the
// lengths. A rewriteFinder knows a turn's predecessor by its row of lengths.
type rewriteFinder struct {
	recent []recentTurn // a ring
	count  int32
	// The latest turn, by number, for a hash of its last message and of its reply.
	heads     [2][1 << 13]int32
	histories [1 << 8]uint64         // hashes of recent ones
	orphans   map[uint64]orphanCount // by scope
}

const (
	maxRecentTurns = 1 << 16
	rowLength      = 8
	// A shorter text has the length of too many others to be evidence.
	tellingTokens = 3
	// So many equal lengths are rarely chance.
	strongEvidence = 4
	maxScopes      = 1 << 16
)

// lengthRow has a reply, or zero, and the messages before it, last first. Each is its
// estimated tokens with its role.
type lengthRow struct {
	lengths [rowLength + 1]int32
	count   int
}

const roleBits = 2

func lengthOf(m *api.Message) int32 {
	tokens, role := 0, 0
	for i := range m.Parts {
		tokens += shape.Estimate(m.Parts[i].Text.Value)
	}
	for i := range m.Calls {
		tokens += shape.Estimate(m.Calls[i].Arguments.Value)
	}
	switch m.Role {
	case api.RoleUser:
		role = 1
	case api.RoleTool:
		role = 2
	}
	return int32(min(tokens, maxCount)<<roleBits | role)
}

func rowOf(messages []api.Message, reply *api.Message) lengthRow {
	row := lengthRow{count: 1}
	if reply != nil {
		row.lengths[0] = lengthOf(reply)
	}
	for i := len(messages) - 1; i >= 0 && row.count < len(row.lengths); i-- {
		if !isSystem(messages[i].Role) {
			row.lengths[row.count] = lengthOf(&messages[i])
			row.count++
		}
	}
	return row
}

type recentTurn struct {
	lengthRow
	scope    uint64
	request  int
	earlier  [2]int32 // in the chains from heads
	followed bool
}

// orphanCount is how many requests had a history that no hash led to, and how many of those were found by length.
type orphanCount struct{ all, found int }

func (f *rewriteFinder) head(chain int, scope uint64, row *lengthRow) *int32 {
	return &f.heads[chain][mix.Of(scope, uint64(row.lengths[chain]))%uint64(len(f.heads[chain]))]
}

func (f *rewriteFinder) add(request int, scope uint64, row lengthRow) {
	t := recentTurn{lengthRow: row, scope: scope, request: request}
	f.count++
	for chain := range f.heads {
		head := f.head(chain, scope, &row)
		t.earlier[chain], *head = *head, f.count
	}
	if len(f.recent) < maxRecentTurns {
		f.recent = append(f.recent, t)
	} else {
		f.recent[(f.count-1)%maxRecentTurns] = t
	}
}

// likeness compares a history with an earlier turn and its reply.
type likeness struct {
	equal, unequal int
	leading        int // equal ones before the first that is not
	near           int // unequal ones that are off by little, as an edit is not
}

func (row *lengthRow) compare(earlier *lengthRow) (l likeness) {
	for i := range row.count {
		switch a, b := row.lengths[i], earlier.lengths[i]; {
		case a == b && a>>roleBits >= tellingTokens:
			if l.equal++; l.unequal == 0 {
				l.leading++
			}
		case a != b && i > 0: // clients do not all send the reply back
			if l.unequal++; max(a-b, b-a)>>roleBits <= tellingTokens {
				l.near++
			}
		}
	}
	return l
}

// score is zero unless the history is the earlier one, or its end, or it with a few edits.
func (l likeness) score() int {
	if l.near > 0 {
		return 0
	}
	whole := l.unequal == 0 && l.equal >= 2
	if whole || l.leading >= strongEvidence || l.equal >= max(strongEvidence, 2*l.unequal) {
		return 2*rowLength + l.equal - l.unequal
	}
	return 0
}

// find returns the open turn that a history is most like, or nil, and whether no other is as like it.
func (f *rewriteFinder) find(scope uint64, row lengthRow, isOpen func(request int) bool) (best *recentTurn, sole bool) {
	var like likeness
	nearMisses, anyNear := 0, false
	for chain := range f.heads {
		n := *f.head(chain, scope, &row)
		for tried := 0; n > max(0, f.count-maxRecentTurns) && tried < maxCandidates; tried++ {
			t := &f.recent[(n-1)%maxRecentTurns]
			triedAlready := chain > 0 && t.lengths[0] == row.lengths[0]
			if n = t.earlier[chain]; triedAlready || t.followed || t.scope != scope {
				continue
			}
			l := row.compare(&t.lengthRow)
			near := l.near > 0 && l.near == l.unequal
			if !near && l.score() < max(1, like.score()) || !isOpen(t.request) {
				continue
			}
			if anyNear = anyNear || near; near && l.near == 1 {
				nearMisses++
			} else if !near {
				best, like, sole = t, l, l.score() > like.score()
			}
		}
	}
	// Each length has several neighbours, so the near misses tell how likely a match is by
	// chance. Where there is any doubt, it counts only if most such histories are found.
	found := best != nil && nearMisses < row.count
	if usual := f.tally(scope, found); !found || !usual && (anyNear || like.equal < strongEvidence) {
		return nil, false
	}
	best.followed = true
	return best, sole
}

// isCommon reports whether a recent history had the same lengths, as in a benchmark. Real ones differ from turn to turn.
func (f *rewriteFinder) isCommon(scope uint64, row lengthRow) bool {
	key := scope
	for _, length := range row.lengths[:row.count] {
		key = mix.Of(key, uint64(length))
	}
	last := &f.histories[key%uint64(len(f.histories))]
	common := *last == key
	*last = key
	return common
}

// tally counts an orphan, and reports whether at least half of its scope's were found.
func (f *rewriteFinder) tally(scope uint64, found bool) bool {
	if f.orphans == nil || len(f.orphans) >= maxScopes {
		f.orphans = map[uint64]orphanCount{}
	}
	c := f.orphans[scope]
	if c.all++; found {
		c.found++
	}
	f.orphans[scope] = c
	return 2*c.found >= c.all
}

// linkRewritten looks for the turn before a request whose last reply no hash accounts for.
// The first so many messages are those of its Parent.
func (l *linker) linkRewritten(r *Request, session string, messages, replies []api.Message, known int) {
	scope := mix.Of(mix.String(session), mix.String(r.Class), mix.String(r.Model))
	last := len(messages) - 2
	for last > known && messages[last].Role != api.RoleAssistant {
		last--
	}
	if last > known && !l.sentBefore(&messages[last]) {
		l.followByLengths(r, scope, rowOf(messages[:last], &messages[last]), session != "")
	}
	var reply *api.Message
	if len(replies) > 0 {
		reply = &replies[0]
	}
	if r.succeeded() {
		l.rewrites.add(r.Index, scope, rowOf(messages, reply))
	}
}

func (l *linker) followByLengths(r *Request, scope uint64, history lengthRow, named bool) {
	if !named && l.rewrites.isCommon(scope, history) {
		return
	}
	earlier, sole := l.rewrites.find(scope, history, func(i int) bool {
		t := turn{i, l.turns.Row(i)}
		return !t.is(continued) && l.endedBy(t, r) && (named || r.Arrival-l.workload.end(i) <= thinkWindow)
	})
	if earlier != nil {
		r.Rewrites, r.EchoesRewritten = earlier.request, earlier.lengths[0] == history.lengths[0]
	}
	if sole {
		r.After = r.Rewrites
		l.join(r, r.Rewrites)
	}
}

// sentBefore reports whether an earlier prompt had a message with all before it, as with fixed examples.
func (t *textTree) sentBefore(m *api.Message) bool {
	if len(m.Parts) == 0 {
		return false
	}
	text, _ := shape.ParseText(m.Parts[0].Text.Value) // it has been read once
	if len(text.Blocks) == 0 {
		return false
	}
	_, found := t.ends.Find(text.Last())
	return found
}
