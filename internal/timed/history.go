package timed

import (
	"maps"
	"strconv"

	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/plan"
)

// heritage is an entry's part in --history auto, which sends this run's replies back.
type heritage struct {
	wantsReply  bool // a later turn may send this one's reply back
	takesReply  bool // it may send its parent's
	liveHistory bool // its body depends on replies of this run
	tookReply   bool
	replied     bool

	replyAt int32 // the message that its parent's reply stands for
	heirs   int32 // later turns whose history is not settled; guarded by Roster.mu

	// All that the cache markers need of its reply.
	digest uint32
	tokens int32
}

// turn holds text, so it is kept only while the entry or an heir needs it.
type turn struct {
	fresh          map[int]workload.Reply
	reply          *workload.Reply
	settled, ended bool
}

func (h *heritage) inherit(parent *heritage, r *plan.Request) {
	h.takesReply, h.replyAt = r.TakesFreshReply(), int32(r.ReplyAt)
	parent.wantsReply = parent.wantsReply || h.takesReply
	h.liveHistory = parent.liveHistory || h.takesReply
	if h.liveHistory {
		parent.heirs++
	}
}

// historyKnown reports whether waiting longer can bring the job no other reply to send back.
func (j *job) historyKnown() bool {
	ro, e := j.roster, j.entry()
	if !e.liveHistory || ro.entries[e.parent].skipped {
		return true
	}
	ro.mu.Lock()
	defer ro.mu.Unlock()
	return ro.turns[e.parent] != nil && ro.turns[e.parent].ended
}

// settleHistory fixes which replies the job sends back.
func (j *job) settleHistory() {
	if ro := j.roster; j.entry().liveHistory {
		ro.mu.Lock()
		defer ro.mu.Unlock()
		j.Variant.Fresh = ro.settle(int32(j.place()))
	}
}

// settle keeps a parent's choices, or the two turns would stop sharing a prefix.
func (ro *Roster) settle(i int32) map[int]workload.Reply {
	e := &ro.entries[i]
	if !e.liveHistory {
		return nil
	}
	t := ro.turn(i)
	if t.settled {
		return t.fresh
	}
	t.fresh, t.settled = ro.settle(e.parent), true
	if parent := ro.turns[e.parent]; e.takesReply && parent != nil && parent.reply != nil {
		fresh := map[int]workload.Reply{int(e.replyAt): *parent.reply}
		maps.Copy(fresh, t.fresh)
		t.fresh, e.tookReply = fresh, true
	}
	ro.entries[e.parent].heirs--
	ro.forget(e.parent)
	return t.fresh
}

func (ro *Roster) turn(i int32) *turn {
	if ro.turns[i] == nil {
		ro.turns[i] = &turn{}
	}
	return ro.turns[i]
}

func (ro *Roster) forget(i int32) {
	if t := ro.turns[i]; t != nil && t.ended && ro.entries[i].heirs == 0 {
		delete(ro.turns, i)
	}
}

// keepReply ends a job's turn, and holds on to a reply that a later one can send back as it is.
func (j *job) keepReply(a *server.Answer) {
	ro, e := j.roster, j.entry()
	if !e.wantsReply && !e.liveHistory {
		return
	}
	ro.mu.Lock()
	defer ro.mu.Unlock()
	t := ro.turn(int32(j.place()))
	if e.wantsReply && a.Outcome == trace.OK && a.Usage.Output != nil && len(a.Choices) == 1 {
		if m := a.Choices[0]; len(m.Parts) == 1 && m.Reasoning.Value == "" && len(m.Calls) == 0 {
			t.reply = &workload.Reply{Text: m.Parts[0].Text.Value, Tokens: *a.Usage.Output}
			e.replied, e.digest, e.tokens = true, uint32(mix.String(t.reply.Text)), int32(t.reply.Tokens)
		}
	}
	t.ended = true
	ro.forget(int32(j.place()))
}

// pastReply stands for the entry's reply once its text is gone: equal replies have equal ones.
func (h *heritage) pastReply() workload.Reply {
	return workload.Reply{Text: strconv.FormatUint(uint64(h.digest), 36), Tokens: int(h.tokens)}
}

// pastHistory is what settle chose for an entry, with a stand-in for each reply.
func (ro *Roster) pastHistory(i int) (fresh map[int]workload.Reply) {
	for e := &ro.entries[i]; e.liveHistory; e = &ro.entries[e.parent] {
		if e.tookReply {
			if fresh == nil {
				fresh = map[int]workload.Reply{}
			}
			fresh[int(e.replyAt)] = ro.entries[e.parent].pastReply()
		}
	}
	return fresh
}
