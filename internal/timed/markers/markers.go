// Package markers tells each row of a run what cache hits to expect, and the most
// that its declared cache state allows. It works after the clock has stopped.
package markers

import (
	"cmp"
	"container/heap"
	"iter"
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/base/keyset"
	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/timed"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/replay/result"
)

// Cache is what is known of the target's cache when the clock starts.
type Cache struct {
	Primed    iter.Seq[*plan.Request]
	BlockSize int
	Unknown   bool // it may hold anything, so nothing can be expected of it
}

// marker is shown the requests in the order in which they were sent.
type marker struct {
	Cache
	rows   *rowtable.Table
	served cachemodel.Unlimited // what the server took in
	sent   keyset.Set           // by Step.Loose, of all

	now     float64
	justNow cachemodel.Prompt // served at this very moment, and so of no use to one another

	// A request sent later can overtake one whose first token is not out yet.
	prefilling prefills
	twinned    map[uint64]bool // whether another has sent a prefix that one of those was the first to send
}

// prefill is a request whose marks wait for those that can still overtake it.
type prefill struct {
	row              int
	until            float64
	prompt, expected int // as planned
	replies          int
	overlapped       *bool
	novel            workload.Path // what it was the first to send, its reply included
}

// Mark adds to the sent rows what can be known only when all have finished.
func Mark(rows *rowtable.Table, run *timed.Outcome, cache Cache) {
	m := &marker{Cache: cache, rows: rows, now: math.Inf(-1), twinned: map[uint64]bool{}}
	for primer := range cache.Primed {
		path := primer.Steps()
		m.served.Add(path.Prompt())
		m.allow(path)
	}
	for request := range run.Elsewhere {
		m.allow(request.Steps()) // another shard can have sent it at any time
	}
	cursor := rows.Cursor(rowtable.WithoutGaps)
	for sent := range run.InSentOrder {
		m.advance(sent.At)
		if sent.Row == workload.None {
			m.serve(sent.Steps())
		} else if row := cursor.Row(sent.Row); row != nil {
			m.add(sent, row)
		}
	}
	m.advance(math.Inf(1))
}

func (m *marker) allow(path workload.Path) {
	for _, step := range path {
		m.sent.Add(step.Loose)
	}
}

func (m *marker) advance(now float64) {
	if now > m.now {
		m.served.Add(m.justNow)
		m.now, m.justNow = now, m.justNow[:0]
	}
	for len(m.prefilling) > 0 && m.prefilling[0].until < now {
		m.finish(heap.Pop(&m.prefilling).(*prefill))
	}
}

func (m *marker) serve(path workload.Path) {
	prompt := path.Prompt()
	held := m.served.Match(prompt)
	for _, step := range prompt {
		if step.End >= held {
			m.justNow = append(m.justNow, step)
		}
	}
}

func (m *marker) add(sent timed.Sent, row *result.Row) {
	firstToken := *cmp.Or(row.TTFT, row.E2E)
	p := &prefill{row: sent.Row, until: sent.At + firstToken, replies: sent.RepliesAsked(), overlapped: sent.Overlapped}
	path := sent.Steps()
	if sent.Predictable() {
		p.prompt, p.expected = path.Tokens(), m.served.Match(path.Prompt())
	}
	if sent.SkipsCache {
		p.expected = 0
	}
	if sent.Reply != nil {
		reply := path[len(path)-1].Then(*sent.Reply)
		reply.Reach = wholePrompt // whoever matched this far matched the whole prompt
		path = append(path, reply)
	}
	if row.Result == result.Completed || row.TTFT != nil {
		m.serve(path)
	}
	for _, step := range path {
		if !m.sent.Has(step.Loose) {
			p.novel = append(p.novel, step)
		} else if _, young := m.twinned[step.Loose]; young {
			m.twinned[step.Loose] = true
		}
	}
	for _, step := range p.novel {
		m.sent.Add(step.Loose)
		m.twinned[step.Loose] = false
	}
	heap.Push(&m.prefilling, p)
}

// wholePrompt is more tokens than any prompt has.
const wholePrompt = math.MaxInt32

// finish gives a row the hits that the trace's prefixes, the cache mode and the
// server's block size lead us to expect, and the most that they allow.
func (m *marker) finish(p *prefill) {
	allowed := wholePrompt
	if i := slices.IndexFunc(p.novel, func(s workload.Step) bool { return !m.twinned[s.Loose] }); i >= 0 {
		allowed = p.novel[i].Reach
	}
	for _, step := range p.novel {
		delete(m.twinned, step.Loose)
	}
	m.rows.Amend(p.row, func(row *result.Row) {
		row.Overlapped, row.PlannedPrompt = p.overlapped, cmp.Or(p.prompt, row.PlannedPrompt)
		if p.prompt == 0 || m.Unknown {
			return
		}
		row.ExpectedCached = new(cachemodel.Hit(p.expected, p.prompt, m.BlockSize))
		row.ExpectedCache = trace.Marker(&p.prompt, row.ExpectedCached)

		// If the prompt is longer than planned, we cannot tell where the extra tokens stand.
		prompt := *cmp.Or(row.PromptTokens, &p.prompt)
		slack := max(m.BlockSize, cachemodel.DefaultBlockSize) + max(0, prompt-p.prompt)
		row.AllowedCached = new(min(allowed+slack, prompt))
		if p.replies > 1 {
			row.AllowedCached = &prompt // its replies hit each other's blocks, and vLLM reports the last one's
		}
	})
}

// prefills is a heap with the first to end on top.
type prefills []*prefill

func (h prefills) Len() int           { return len(h) }
func (h prefills) Less(a, b int) bool { return h[a].until < h[b].until }
func (h prefills) Swap(a, b int)      { h[a], h[b] = h[b], h[a] }
func (h *prefills) Push(p any)        { *h = append(*h, p.(*prefill)) }
func (h *prefills) Pop() (last any) {
	last, *h = (*h)[len(*h)-1], (*h)[:len(*h)-1]
	return last
}
