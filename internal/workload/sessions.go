package workload

import (
	"slices"
	"time"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/mix"
)

// Session is one conversation: the unit of salting and sampling.
type Session struct {
	Index int    // in order of first arrival
	Key   uint64 // the same whichever other records are read with it
	// Of the session that spawned it, or its own; they are sampled together.
	RootIndex int
	RootKey   uint64
}

type session struct {
	Index int      // in order of first arrival
	Key   uint64   // the same whichever other records are read with it
	Root  *session // the session that spawned it, or itself; they are sampled together
	First *Request

	recent []*Request
}

const (
	// A repeat of a failed request within this time is taken for its retry.
	retryWindow = time.Minute
	// A conversation that has been silent for longer has probably been left.
	thinkWindow = 5 * time.Minute
	// Bounds the search among requests with identical messages.
	maxCandidates = 256
	maxRecent     = 16
)

// turn is a request that a later one may continue.
type turn struct {
	*Request
	replies   []uint64 // the history that sending each reply back would give
	plain     bool     // its one reply had no reasoning
	continued bool
	echoed    bool // a later request sent its reply back
	retried   bool
}

// linker works out sessions, from requests given to it in arrival order.
type linker struct {
	all   []*session
	byID  map[string]*session
	turns map[uint64][]*turn // by the key of their whole history
}

func newLinker() *linker {
	return &linker{byID: map[string]*session{}, turns: map[uint64][]*turn{}}
}

// link sets a request's session and what it follows. The body is in shape form, or nil.
func (l *linker) link(r *Request, record *format.Record, body *api.Request, replies []api.Message) {
	if body != nil && !body.Standalone() && !body.API.Pools {
		l.linkHistory(r, record.Session, body, replies)
	}
	if record.Session != "" {
		r.session = l.named(record.Session, record.ParentSession, r)
	}
	if r.session == nil {
		r.session = l.open(r, string(r.ID[:]))
	}

	s := r.session
	if r.after == nil && record.Session != "" {
		// The client rewrote its history, or began a side conversation.
		for _, earlier := range slices.Backward(s.recent) {
			if r.after == nil && earlier.endedBy(r) {
				r.after = earlier
			}
		}
	}
	if record.Session != "" {
		s.recent = append(s.recent[max(0, len(s.recent)-maxRecent):], r)
	}
}

func (l *linker) open(first *Request, identity string) *session {
	s := &session{Index: len(l.all), Key: mix.String(identity), First: first}
	s.Root = s
	l.all = append(l.all, s)
	return s
}

func (l *linker) named(id, parentID string, r *Request) *session {
	s := l.byID[id]
	if s == nil {
		s = l.open(r, id)
		if parent := l.byID[parentID]; parent != nil {
			s.Root = parent.Root
		}
		l.byID[id] = s
	}
	return s
}

func (l *linker) linkHistory(r *Request, id string, body *api.Request, replies []api.Message) {
	// history[i] stands for the first i messages, within one client-named session.
	history := []uint64{mix.String(id)}
	for i := range body.Messages {
		history = append(history, extend(history[i], &body.Messages[i]))
	}
	whole := history[len(body.Messages)]

	for n := len(body.Messages) - 1; n > 0 && r.parent == nil; n-- {
		next := &body.Messages[n]
		parent := l.bestParent(r, history[n], history[n+1], next.Role == api.RoleAssistant)
		if parent == nil {
			continue
		}
		parent.continued = true
		r.session, r.parent, r.after = parent.session, parent.Request, parent.Request
		if slices.Contains(parent.replies, history[n+1]) {
			r.ReplyAt, parent.echoed = n, true
			r.plainReply = parent.plain && len(next.Parts) <= 1 && (!r.Text || len(next.Calls) == 0 && len(next.Parts) == 1)
		}
	}
	if failed := l.attempt(r, whole); failed != nil {
		failed.retried = true
		r.session, r.parent, r.after = failed.session, failed.parent, failed.Request
		r.ReplyAt, r.plainReply = failed.ReplyAt, failed.plainReply
	}

	t := &turn{Request: r, plain: len(replies) == 1 && replies[0].Reasoning.Value == ""}
	for i := range replies {
		if reply := &replies[i]; len(reply.Parts)+len(reply.Calls) > 0 {
			t.replies = append(t.replies, extend(whole, reply))
		}
	}
	same := l.turns[whole]
	l.turns[whole] = append(same[max(0, len(same)-maxCandidates):], t)
}

// extend adds a message to a history. Reasoning is left out, since clients drop it.
func extend(history uint64, m *api.Message) uint64 {
	history = mix.Of(history, mix.String(m.Role))
	for _, p := range m.Parts {
		if p.Text.Value != "" {
			history = mix.Of(history, mix.String(p.Text.Value))
		}
	}
	for _, c := range m.Calls {
		history = mix.Of(history, mix.String(c.Arguments.Value))
	}
	return history
}

// attempt finds the failed request that r sends again.
func (l *linker) attempt(r *Request, whole uint64) *turn {
	for _, t := range slices.Backward(l.turns[whole]) {
		if !t.succeeded() && !t.retried && t.endedBy(r) && r.Arrival-t.Arrival-t.Duration() <= retryWindow {
			return t
		}
	}
	return nil
}

// bestParent chooses among the requests whose messages r extends. There are
// several when users open with the same words, or a client retried.
func (l *linker) bestParent(r *Request, history, withNext uint64, nextIsReply bool) *turn {
	var best *turn
	bestScore := -1
	for _, t := range slices.Backward(l.turns[history]) {
		if !nextIsReply && t.succeeded() {
			continue // its reply would come next
		}
		sendsReply := slices.Contains(t.replies, withNext)
		if t.echoed && !sendsReply && t.parent == nil {
			continue // the same opening and another answer: someone else's conversation
		}
		recent := r.Arrival-t.Arrival-t.Duration() <= thinkWindow
		score := 0
		for _, evidence := range []bool{ // strongest first
			sendsReply, t.endedBy(r), !t.retried, !t.continued, recent,
		} {
			if score *= 2; evidence {
				score++
			}
		}
		// Among equals that are still active, the one who has waited longest speaks first.
		if score > bestScore || score == bestScore && recent {
			best, bestScore = t, score
		}
	}
	return best
}

// clockSlack allows for a client that acts on a reply's last token while the
// proxy still waits for the usage event, and for clocks that differ between replicas.
const clockSlack = 20 * time.Millisecond

func (r *Request) endedBy(later *Request) bool {
	return r.Arrival+r.Duration() <= later.Arrival+clockSlack
}
