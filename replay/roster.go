package replay

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tokentape/tokentape/internal/transport"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/replay/result"
)

// roster is the little that is kept of every scheduled request; a job is made
// only around its own time. An endless run has a roster for each pass.
type roster struct {
	start   int // the schedule's index of the first entry
	entries []entry
	waits   []wait // under causal pacing
	skips   map[string]int

	skipped, clipped int

	firstRow, rows int // of the entries that this process owns

	mu    sync.Mutex
	turns map[int32]*turn
}

// entry refers to others by their place in the roster, or workload.None.
type entry struct {
	row     int32 // in the run's table; none if it is another shard's
	parent  int32 // whose messages it extends
	after   int32 // the nearest request before it in its session that is not skipped
	skipped bool  // as planned
	done    bool  // its row is in the table
	wasSent bool

	sent, ended float64 // as in its row
	heritage
}

// wait links the turns that are released by the end of one request.
type wait struct {
	think        time.Duration // from the end of entry.after
	first, later int32         // the first that waits for this one; the next that waits for the same
}

// survey plans the schedule's jobs, or those of the pass of an endless one that begins at start.
func (r *replayer) survey(start int) *roster {
	transport.AllowPreemption() // an endless run surveys while it sends
	ro := &roster{start: start, entries: make([]entry, r.schedule.Len()), skips: map[string]int{}, turns: map[int32]*turn{}}
	if r.cfg.Pacing == pacingCausal {
		ro.waits = make([]wait, len(ro.entries))
	}
	place := func(item int) int32 { return int32(max(item-start, workload.None)) }
	for i := range ro.entries {
		j, e := r.newJob(start+i), &ro.entries[i]
		*e = entry{parent: place(j.ParentItem), after: place(j.AfterItem), skipped: j.skipped()}
		think := j.Think
		if e.after != workload.None && ro.entries[e.after].skipped {
			if ro.waits != nil { // the time that a skipped turn took still passes
				think += ro.waits[e.after].think + time.Duration(float64(r.schedule.Item(j.AfterItem).Duration())/cmp.Or(r.cfg.Speed, 1))
			}
			e.after = ro.entries[e.after].after
		}
		if ro.waits != nil {
			ro.waits[i] = wait{think, workload.None, workload.None}
		}
		if e.skipped {
			ro.skips[j.row.Error]++
			ro.skipped++
			continue
		}
		if j.row.Clipped {
			ro.clipped++
		}
		if r.cfg.History == historyAuto && e.parent != workload.None {
			e.inherit(&ro.entries[e.parent].heritage, j)
		}
	}
	for i := len(ro.waits) - 1; i >= 0; i-- {
		if e := &ro.entries[i]; ro.follows(i) && !e.skipped {
			ro.waits[i].later, ro.waits[e.after].first = ro.waits[e.after].first, int32(i)
		}
	}
	return ro
}

// follows reports whether an entry is sent when another ends, and not by the clock.
func (ro *roster) follows(i int) bool { return ro.waits != nil && ro.entries[i].after != workload.None }

// followers yields the entries that wait for one, each with its think time.
func (ro *roster) followers(i int) iter.Seq2[int, time.Duration] {
	return func(yield func(int, time.Duration) bool) {
		if ro.waits == nil {
			return
		}
		for f := ro.waits[i].first; f != workload.None && yield(int(f), ro.waits[f].think); {
			f = ro.waits[f].later
		}
	}
}

// number gives this process's entries their rows, from a first one on.
func (r *replayer) number(ro *roster, first int) {
	ro.firstRow = first
	for i := range ro.entries {
		if ro.entries[i].row = workload.None; r.owns == nil || r.owns(r.schedule.Item(ro.start+i)) {
			ro.entries[i].row = int32(first + ro.rows)
			ro.rows++
		}
	}
}

func (e *entry) foreign() bool { return e.row == workload.None }

// job makes the job of an entry.
func (r *replayer) job(ro *roster, i int) *job {
	j := r.newJob(ro.start + i)
	j.roster, j.wantsReply = ro, ro.entries[i].wantsReply
	return j
}

func (j *job) place() int    { return j.index - j.roster.start }
func (j *job) entry() *entry { return &j.roster.entries[j.place()] }

// checkSkips says what will not be sent as recorded, and fails if nothing will be sent.
func (r *replayer) checkSkips(ro *roster) error {
	var reasons []string
	for _, reason := range slices.Sorted(maps.Keys(ro.skips)) {
		reasons = append(reasons, fmt.Sprintf("%d %s", ro.skips[reason], skipReasons[reason]))
	}
	switch {
	case ro.skipped == len(ro.entries):
		return fmt.Errorf("none of the requests can be sent: %s", strings.Join(reasons, "; "))
	case ro.skipped > 0:
		r.warnf("skipping %d of %d requests: %s", ro.skipped, len(ro.entries), strings.Join(reasons, "; "))
	}
	if ro.clipped > 0 {
		r.warnf("clipping %d of %d requests to the target's context", ro.clipped, len(ro.entries))
	}
	if r.cfg.TooLong == tooLongClip && r.contextLength() == 0 {
		return errors.New("--too-long clip needs the context length, and the target does not tell it; pass --context-length")
	}
	return nil
}

var skipReasons = map[string]string{
	workload.SkipRejected:   "that the recorded server refused with a 3xx or 4xx status",
	workload.SkipNoBody:     "with no usable body in the trace",
	workload.SkipUnknownAPI: "using an API that cannot be replayed, such as audio",
	workload.SkipMedia:      "with audio, video, a file or an unreadable image, which shape mode does not keep",
	workload.SkipRemote:     "that would make the server fetch a URL (see --remote-media)",
	result.ReasonNoText:     "with no text, so --save-replies has no answer to save",
	result.ReasonTooLong:    "too long for the target's context (see --too-long)",
	result.ReasonUnsaltable: "of token ids, which cannot be salted on this target (see --cache keep)",
}
