package workload

import (
	"slices"
	"time"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/compact"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/privacy/shape"
)

// Session is one conversation: the unit of salting and sampling.
type Session struct {
	Index int    // in order of first arrival
	Key   uint64 // the same whichever other records are read with it
	// Of the session that spawned it, or its own; they are sampled together.
	RootIndex int
	RootKey   uint64
}

type sessionField uint8

const (
	sessionKey   sessionField = iota
	sessionRoot               // counted back from it
	sessionFirst              // its first request
)

type sessionTable struct{ compact.Table[sessionField] }

func (t *sessionTable) at(i int) Session {
	row := t.Row(i)
	root := i - row.Int(sessionRoot)
	return Session{i, row.Uint(sessionKey), root, t.Row(root).Uint(sessionKey)}
}

const (
	// A repeat of a failed request within this time is taken for its retry.
	retryWindow = time.Minute
	// A conversation that has been silent for longer has probably been left.
	thinkWindow = 5 * time.Minute
	// These bound the search among requests with identical messages, and in one session.
	maxCandidates = 257
	maxRecent     = 17
)

// turn is what linking knows of a request that a later one may continue.
type turn struct {
	index int
	compact.Row[turnField]
}

type turnField uint8

const (
	turnState turnField = iota
	turnReply           // the history that sending its first reply back would give
	// Counted back from it, the latest request with the same messages, and in its named session.
	turnSame
	turnEarlier
)

// States of a turn.
const (
	failed    = 1 << iota
	plain     // its one reply had no reasoning
	manyWays  // it had several replies
	opening   // it has no parent
	continued // a later request extends it
	echoed    // a later request sent its reply back
	retried
	reasoned // its one reply had reasoning
)

func (t turn) is(state int) bool { return t.Int(turnState)&state != 0 }

func (t turn) note(state int, holds bool) {
	if holds {
		t.Set(turnState, t.Int(turnState)|state)
	}
}

// linker works out sessions, from requests given to it in arrival order.
type linker struct {
	workload  *Workload
	turns     compact.Table[turnField] // by request
	replies   map[int][]uint64         // a turn's, after the first
	byID      *compact.Map             // the latest request of each named session
	byHistory *compact.Map             // the latest request with each whole history
	history   []uint64

	rewrites   rewriteFinder
	sentBefore func(*api.Message) bool
}

func newLinker(w *Workload) *linker {
	return &linker{workload: w, replies: map[int][]uint64{}, byID: compact.NewMap(), byHistory: compact.NewMap()}
}

// latest returns the request that a map has for a key, or None.
func latest(requests *compact.Map, key uint64) int {
	if i, found := requests.Get(key); found {
		return i
	}
	return None
}

// back yields a turn and those that a field leads back to, at most so many.
func (l *linker) back(i int, by turnField, most int) func(func(turn) bool) {
	return func(yield func(turn) bool) {
		for ; i != None && most > 0; most-- {
			t := turn{i, l.turns.Row(i)}
			if !yield(t) {
				return
			}
			i = before(i, t.Int(by))
		}
	}
}

// join puts a request in the session of an earlier one.
func (l *linker) join(r *Request, earlier int) {
	r.Session.Index = l.workload.requests.Row(earlier).Int(requestSession)
}

// link sets a request's session and what it follows. The body is in shape form, or nil.
func (l *linker) link(r *Request, record *format.Record, body *api.Request, replies []api.Message, resumed *resumption) {
	t := turn{r.Index, l.turns.Add()}
	if body != nil && !body.Standalone() && !body.API.Pools {
		l.linkHistory(r, t, record.Session, body, replies, resumed)
	}
	if record.Session == "" {
		if r.Session.Index == None {
			l.open(r, mix.String(string(r.ID[:])), None)
		}
		return
	}

	key := mix.String(record.Session)
	last := latest(l.byID, key)
	if last != None {
		l.join(r, last)
	} else {
		l.open(r, key, latest(l.byID, mix.String(record.ParentSession)))
	}
	if r.After == None {
		// The client rewrote its history, or began a side conversation.
		for earlier := range l.back(last, turnEarlier, maxRecent) {
			if l.endedBy(earlier, r) {
				r.After = earlier.index
				break
			}
		}
	}
	t.Set(turnEarlier, distance(r.Index, last))
	l.byID.Set(key, r.Index)
}

// open starts a session, which that of an earlier request may have spawned.
func (l *linker) open(first *Request, key uint64, spawner int) {
	sessions := &l.workload.sessions
	first.Session.Index = sessions.Len()
	row := sessions.Add()
	row.SetUint(sessionKey, key)
	row.Set(sessionFirst, first.Index)
	if spawner != None {
		root := sessions.at(l.workload.requests.Row(spawner).Int(requestSession)).RootIndex
		row.Set(sessionRoot, first.Session.Index-root)
	}
}

func (l *linker) linkHistory(r *Request, t turn, id string, body *api.Request, replies []api.Message, resumed *resumption) {
	// history[i] stands for the first i messages, within one client-named session.
	history := append(l.history[:0], mix.String(id))
	least := 1
	for i := range body.Messages {
		history = append(history, extend(history[i], &body.Messages[i]))
		if resumed != nil && i+1 == resumed.known {
			history[i+1], least = resumed.history, i+1
		}
	}
	l.history = history
	whole := history[len(body.Messages)]

	known := 0
	for n := len(body.Messages) - 1; n >= least && r.Parent == None; n-- {
		next := &body.Messages[n]
		parent, found := l.bestParent(r, history[n], history[n+1], next.Role == api.RoleAssistant)
		if !found {
			continue
		}
		parent.note(continued, true)
		l.join(r, parent.index)
		r.Parent, r.After, known = parent.index, parent.index, n
		if l.answered(parent, history[n+1]) {
			parent.note(echoed, true)
			r.ReplyAt, r.DropsReasoning = n+resumed.offset(), parent.is(reasoned) && next.Reasoning.Value == ""
			r.plainReply = parent.is(plain) && len(next.Parts) <= 1 && (!r.Text || len(next.Calls) == 0 && len(next.Parts) == 1)
		}
	}
	if r.continues == None {
		l.linkRewritten(r, id, body.Messages, replies, known)
	}
	same := latest(l.byHistory, whole)
	if attempt, found := l.attempt(r, same); found {
		attempt.note(retried, true)
		first := l.workload.fetch(attempt.index, new(fetched))
		r.Session, r.Parent, r.After = first.Session, first.Parent, first.Index
		r.ReplyAt, r.plainReply, r.DropsReasoning = first.ReplyAt, first.plainReply, first.DropsReasoning
		r.Rewrites, r.EchoesRewritten = first.Rewrites, first.EchoesRewritten
	}

	t.note(failed, !r.succeeded())
	t.note(opening, r.Parent == None)
	t.note(plain, len(replies) == 1 && replies[0].Reasoning.Value == "")
	t.note(reasoned, len(replies) == 1 && !t.is(plain))
	for i := range replies {
		switch reply := &replies[i]; {
		case len(reply.Parts)+len(reply.Calls) == 0:
		case t.Uint(turnReply) == 0:
			t.SetUint(turnReply, extend(whole, reply))
		default:
			t.note(manyWays, true)
			l.replies[t.index] = append(l.replies[t.index], extend(whole, reply))
		}
	}
	t.Set(turnSame, distance(r.Index, same))
	l.byHistory.Set(whole, r.Index)
}

// whole stands for all the messages of the request that was linked last.
func (l *linker) whole() uint64 { return l.history[len(l.history)-1] }

// answered reports whether sending one of a turn's replies back gives a history.
func (l *linker) answered(t turn, history uint64) bool {
	return t.Uint(turnReply) == history || t.is(manyWays) && slices.Contains(l.replies[t.index], history)
}

// extend adds a message to a history. Reasoning is left out, since clients drop it.
func extend(history uint64, m *api.Message) uint64 {
	history = mix.Of(history, mix.String(m.Role))
	for _, p := range m.Parts {
		if p.Text.Value != "" {
			history = mix.Of(history, shape.Identity(p.Text.Value))
		}
	}
	for _, c := range m.Calls {
		history = mix.Of(history, shape.Identity(c.Arguments.Value))
	}
	return history
}

// attempt finds the failed request that r sends again, given the latest with the same messages.
func (l *linker) attempt(r *Request, same int) (t turn, found bool) {
	for t := range l.back(same, turnSame, maxCandidates) {
		if t.is(failed) && !t.is(retried) && l.endedBy(t, r) && r.Arrival-l.workload.end(t.index) <= retryWindow {
			return t, true
		}
	}
	return turn{}, false
}

// bestParent chooses among the requests whose messages r extends. There are
// several when users open with the same words, or a client retried.
func (l *linker) bestParent(r *Request, history, withNext uint64, nextIsReply bool) (best turn, found bool) {
	bestScore := -1
	for t := range l.back(latest(l.byHistory, history), turnSame, maxCandidates) {
		if t.index == r.continues {
			return t, true // it says so itself
		}
		if !nextIsReply && !t.is(failed) {
			continue // its reply would come next
		}
		sendsReply := l.answered(t, withNext)
		if t.is(echoed) && !sendsReply && t.is(opening) {
			continue // the same opening and another answer: someone else's conversation
		}
		recent := r.Arrival-l.workload.end(t.index) <= thinkWindow
		score := 0
		for _, evidence := range []bool{ // strongest first
			sendsReply, l.endedBy(t, r), !t.is(retried), !t.is(continued), recent,
		} {
			score *= 2
			if evidence {
				score++
			}
		}
		// Among equals that are still active, the one who has waited longest speaks first.
		if score > bestScore || score == bestScore && recent {
			best, bestScore = t, score
		}
	}
	return best, bestScore >= 0
}

// clockSlack allows for a client that acts on a reply's last token while the
// proxy still waits for the usage event, and for clocks that differ between replicas.
const clockSlack = 20 * time.Millisecond

func (l *linker) endedBy(t turn, later *Request) bool {
	return l.workload.end(t.index) <= later.Arrival+clockSlack
}
