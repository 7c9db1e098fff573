package replay

import (
	"cmp"
	"container/heap"
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/base/keyset"
	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/replay/result"
)

// cacheModel is an unlimited prefix cache. It is shown the requests in the order
// in which they were sent, and tells each row what hits to expect and to allow.
type cacheModel struct {
	*replayer
	served keyset.Set // by Step.Key, of the requests that the server took in
	sent   keyset.Set // by Step.Loose, of all

	now     float64
	justNow []uint64 // served at this very moment, and so of no use to one another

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

// mark adds to the sent rows what can be known only when all have finished.
func (r *replayer) mark(rosters []*roster) {
	c := &cacheModel{replayer: r, now: math.Inf(-1), twinned: map[uint64]bool{}}
	for j := range r.primers {
		for _, step := range j.Path(j.variant) {
			c.served.Add(step.Key)
			c.sent.Add(step.Loose)
		}
	}
	for _, ro := range rosters {
		c.addOtherShards(ro)
	}
	rows, size := r.rows.Cursor(rowtable.WithoutGaps), r.schedule.Len()
	for _, index := range inSentOrder(rosters, size) {
		j := r.job(rosters[int(index)/size], int(index)%size)
		c.advance(j.entry().sent)
		if j.entry().foreign() {
			c.serve(j.Path(j.variant))
		} else if row := rows.Row(int(j.entry().row)); row != nil {
			c.add(j, row)
		}
	}
	c.advance(math.Inf(1))
}

// addOtherShards takes their requests to have left on time, but allows for any time.
func (c *cacheModel) addOtherShards(ro *roster) {
	for i := range ro.entries {
		if e := &ro.entries[i]; e.foreign() && !e.skipped {
			j := c.job(ro, i)
			e.wasSent, e.sent = true, millis(j.Due)
			for _, step := range j.Path(j.variant) {
				c.sent.Add(step.Loose)
			}
		}
	}
}

func inSentOrder(rosters []*roster, size int) []int32 {
	order := make([]int32, 0, len(rosters)*size)
	for _, ro := range rosters {
		for i := range ro.entries {
			if ro.entries[i].wasSent {
				order = append(order, int32(ro.start+i))
			}
		}
	}
	sent := func(index int32) float64 { return rosters[int(index)/size].entries[int(index)%size].sent }
	slices.SortFunc(order, func(a, b int32) int { return cmp.Compare(sent(a), sent(b)) })
	return order
}

func (c *cacheModel) advance(now float64) {
	if now > c.now {
		for _, key := range c.justNow {
			c.served.Add(key)
		}
		c.now, c.justNow = now, c.justNow[:0]
	}
	for len(c.prefilling) > 0 && c.prefilling[0].until < now {
		c.finish(heap.Pop(&c.prefilling).(*prefill))
	}
}

func (c *cacheModel) serve(path workload.Path) {
	for _, step := range path {
		if !c.served.Has(step.Key) {
			c.justNow = append(c.justNow, step.Key)
		}
	}
}

func (c *cacheModel) add(j *job, row *result.Row) {
	e := j.entry()
	p := &prefill{row: int(e.row), until: e.sent + *cmp.Or(row.TTFT, row.E2E), replies: j.replies()}
	if e.after != workload.None && j.roster.entries[e.after].wasSent {
		p.overlapped = new(e.sent < j.roster.entries[e.after].ended-rounding)
	}

	j.variant.Fresh = j.roster.pastHistory(j.place())
	path := j.Path(j.variant)
	if j.Predictable() {
		p.prompt, p.expected = path.Tokens(), c.expected(path)
	}
	if e.replied {
		reply := path[len(path)-1].Then(e.pastReply())
		reply.Reach = wholePrompt // whoever matched this far matched the whole prompt
		path = append(path, reply)
	}
	if row.Result == result.Completed || row.TTFT != nil {
		c.serve(path)
	}
	for _, step := range path {
		if !c.sent.Has(step.Loose) {
			p.novel = append(p.novel, step)
		} else if _, young := c.twinned[step.Loose]; young {
			c.twinned[step.Loose] = true
		}
	}
	for _, step := range p.novel {
		c.sent.Add(step.Loose)
		c.twinned[step.Loose] = false
	}
	heap.Push(&c.prefilling, p)
}

// rounding is the error, in milliseconds, of adding two times cut to microseconds.
const rounding = 0.002

// wholePrompt is more tokens than any prompt has.
const wholePrompt = math.MaxInt32

// expected is how much of a prompt earlier requests had sent.
func (c *cacheModel) expected(path workload.Path) (tokens int) {
	for _, step := range path {
		if !c.served.Has(step.Key) {
			break
		}
		tokens = step.End
	}
	return tokens
}

// finish gives a row the hits that the trace's prefixes, the cache mode and the
// server's block size lead us to expect, and the most that they allow.
func (c *cacheModel) finish(p *prefill) {
	allowed := wholePrompt
	if i := slices.IndexFunc(p.novel, func(s workload.Step) bool { return !c.twinned[s.Loose] }); i >= 0 {
		allowed = p.novel[i].Reach
	}
	for _, step := range p.novel {
		delete(c.twinned, step.Loose)
	}
	c.rows.Amend(p.row, func(row *result.Row) {
		row.Overlapped, row.PlannedPrompt = p.overlapped, cmp.Or(p.prompt, row.PlannedPrompt)
		// Under --cache keep, the server may hold anything unless it was just flushed.
		if p.prompt == 0 || c.cfg.Cache == cacheKeep && !c.cfg.ResetCache {
			return
		}
		// The last token is always computed again, and only whole blocks match.
		block := c.blockSize()
		row.ExpectedCached = new(min(p.expected, p.prompt-1) / block * block)
		row.ExpectedCache = trace.Marker(&p.prompt, row.ExpectedCached)

		// If the prompt is longer than planned, we cannot tell where the extra tokens stand.
		prompt := *cmp.Or(row.PromptTokens, &p.prompt)
		slack := max(block, evaluate.DefaultBlockSize) + max(0, prompt-p.prompt)
		if row.AllowedCached = new(min(allowed+slack, prompt)); p.replies > 1 {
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
