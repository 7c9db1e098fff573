package replay

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/mix"
	"github.com/tokentape/tokentape/internal/run"
	"github.com/tokentape/tokentape/internal/schedule"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
)

// job is one request of this run: a scheduled item, how it is sent, and what came of it.
type job struct {
	*schedule.Item
	variant workload.Variant
	output  int // tokens asked of each reply; zero lets the model stop
	row     run.Row
	answer  []api.Message // under --save-replies
	greedy  bool
	body    []byte // built ahead of the deadline where that is possible

	parent, after *job          // see schedule.Item
	think         time.Duration // from the end of after, which is never a skipped job
	followers     []*job        // under causal pacing, those that wait for this one

	// Under --history auto:
	wantsReply  bool // a later job may send this one's reply back
	liveHistory bool // its body depends on replies of this run
	reply       atomic.Pointer[workload.Reply]
	decided     sync.Once
}

// newJobs makes the schedule's jobs, or those of the pass of an endless one that begins at start.
func (r *replayer) newJobs(start int) []*job {
	jobs, byItem := make([]*job, r.schedule.Len()), make(map[int]*job, r.schedule.Len())
	for i := range jobs {
		item := r.schedule.Item(start + i)
		j := &job{Item: item, variant: r.salts(item), parent: byItem[item.ParentItem], after: byItem[item.AfterItem]}
		jobs[i], byItem[start+i] = j, j
		j.row = newRow(item)
		j.row.Repeat = r.repeat
		if item.Skip != "" {
			j.skip(item.Skip)
		} else if j.greedy = r.cfg.SaveReplies != nil; j.greedy && !item.Text {
			j.skip(run.ReasonNoText)
		} else {
			j.row.Model = r.target.models[item.Model].Name
			r.fit(j)
		}
		if j.think = item.Think; j.after != nil && j.after.skipped() {
			// The time that a skipped turn took still passes.
			j.think += j.after.think + time.Duration(float64(j.after.Duration())/cmp.Or(r.cfg.Speed, 1))
			j.after = j.after.after
		}
		if j.skipped() {
			continue
		}
		if r.cfg.Pacing == pacingCausal && j.after != nil {
			j.after.followers = append(j.after.followers, j)
		}
		if r.cfg.History == historyAuto && j.parent != nil {
			takes := item.TakesFreshReply()
			j.parent.wantsReply = j.parent.wantsReply || takes
			j.liveHistory = j.parent.liveHistory || takes
		}
	}
	return jobs
}

func (j *job) skip(reason string) { j.row.Result, j.row.Error = run.Skipped, reason }
func (j *job) skipped() bool      { return j.row.Result == run.Skipped }

// replies is how many the job asks for: greedy sampling has no use for n.
func (j *job) replies() int {
	if j.greedy {
		return j.Prompts
	}
	return j.Replies
}

// salts gives an item the salts that its cache and session modes call for.
func (r *replayer) salts(item *schedule.Item) workload.Variant {
	salt := r.salt
	if r.cfg.Cache == cacheKeep {
		salt = 0
	}
	if item.Pass > 0 {
		salt = mix.Of(r.salt, uint64(item.Pass))
	}
	v := workload.Variant{Shared: salt, Private: salt}
	switch {
	case r.cfg.SessionMode == sessionsUnique:
		v.Shared = mix.Of(salt, item.Session.Key, uint64(item.Copy))
		v.Private = v.Shared
	case r.cfg.SessionMode == asRecorded && item.Copy > 0:
		v.Private = mix.Of(salt, 0, uint64(item.Copy))
	}
	return v
}

// marked reports whether a variant's salt has to be written into real text.
func (r *replayer) marked(request *workload.Request, v workload.Variant) bool {
	return request.Text && (v.Private != v.Shared || r.target.salting == workload.SaltMarker && (v.Shared != 0 || request.Salted))
}

// fit sets a job's output length, and skips or clips it if it is too long.
func (r *replayer) fit(j *job) {
	prompt, output := j.PromptTokens, j.Limit
	if r.cfg.OutputLength == asRecorded {
		j.output, output = j.OutputTokens, j.OutputTokens
	}
	room := r.target.models[j.Model].Context
	if r.marked(j.Request, j.variant) {
		if !j.Markable {
			j.skip(run.ReasonUnsaltable)
			return
		}
		prompt += workload.MarkerTokens
	}
	prompt /= max(j.Prompts, 1) // each prompt of a list has the context to itself
	if room == 0 || prompt+max(output, 1) <= room || j.API.Pools && (prompt <= room || j.Truncated()) {
		return
	}
	if j.OutputEstimated && j.output > 0 && prompt < room {
		j.output = room - prompt // our guess was too long, not the request
		return
	}
	if r.cfg.TooLong == tooLongSkip {
		j.skip(run.ReasonTooLong)
		return
	}
	// The reply gives way first, but keeps up to half the context.
	output = min(cmp.Or(output, j.OutputTokens), max(room-prompt, room/2))
	j.output, j.row.Clipped = output, true
	if prompt+output > room {
		var fits bool
		if j.variant, fits = j.Clip(j.variant, room-output-max(0, prompt-j.PromptTokens)); !fits {
			j.skip(run.ReasonTooLong)
		}
	}
}

// checkJobs says what will not be sent as recorded, and fails if nothing will be sent.
func (r *replayer) checkJobs(jobs []*job) error {
	skips, clipped := map[string]int{}, 0
	for _, j := range jobs {
		if j.skipped() {
			skips[j.row.Error]++
		} else if j.row.Clipped {
			clipped++
		}
	}
	var reasons []string
	skipped := 0
	for _, reason := range slices.Sorted(maps.Keys(skips)) {
		skipped += skips[reason]
		reasons = append(reasons, fmt.Sprintf("%d %s", skips[reason], skipReasons[reason]))
	}
	switch {
	case skipped == len(jobs):
		return fmt.Errorf("none of the requests can be sent: %s", strings.Join(reasons, "; "))
	case skipped > 0:
		r.warnf("skipping %d of %d requests: %s", skipped, len(jobs), strings.Join(reasons, "; "))
	}
	if clipped > 0 {
		r.warnf("clipping %d of %d requests to the target's context", clipped, len(jobs))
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
	run.ReasonNoText:        "with no text, so --save-replies has no answer to save",
	run.ReasonTooLong:       "too long for the target's context (see --too-long)",
	run.ReasonUnsaltable:    "of token ids, which cannot be salted on this target (see --cache keep)",
}

// settleHistory fixes which replies the job sends back. A turn keeps its
// parent's choices, or the two would stop sharing a prefix.
func (j *job) settleHistory() map[int]workload.Reply {
	j.decided.Do(func() {
		if !j.liveHistory {
			return
		}
		j.variant.Fresh = j.parent.settleHistory()
		if reply := j.parent.reply.Load(); reply != nil && j.TakesFreshReply() {
			fresh := map[int]workload.Reply{j.ReplyAt: *reply}
			maps.Copy(fresh, j.variant.Fresh)
			j.variant.Fresh = fresh
		}
	})
	return j.variant.Fresh
}

// keepReply holds on to a reply that a later turn can send back as it is.
func (j *job) keepReply(a *server.Answer) {
	if j.greedy {
		j.answer = a.Choices
	}
	if !j.wantsReply || a.Outcome != trace.OK || a.Usage.Output == nil || len(a.Choices) != 1 {
		return
	}
	if m := a.Choices[0]; len(m.Parts) == 1 && m.Reasoning.Value == "" && len(m.Calls) == 0 {
		j.reply.Store(&workload.Reply{Text: m.Parts[0].Text.Value, Tokens: *a.Usage.Output})
	}
}

func (r *replayer) build(j *job) ([]byte, error) {
	j.settleHistory()
	body, fields, err := r.plan.Body(j.Request, j.variant, r.target.salting)
	if err != nil {
		return nil, err
	}
	fields.SetModel(r.target.models[j.Model].Name)
	if fields.SetStream(j.Stream); j.greedy {
		fields.SetGreedy()
	}
	if j.output > 0 {
		level := r.target.forcing
		if j.Constrained {
			// Once a grammar is complete, min_tokens leaves the server no legal token.
			level = min(level, api.ForceIgnoreEOS)
		}
		if r.cfg.OutputLength == outputNatural {
			level = api.ForceLimit
		}
		fields.SetOutput(j.output, level)
	}
	return j.API.Edit(body, fields), nil
}

func (r *replayer) call(j *job, phase string, body []byte) server.Call {
	c := server.Call{
		API: j.API, Body: body, Phase: phase, KeepText: j.wantsReply || j.greedy,
		Session: fmt.Sprintf("%016x", mix.Of(r.salt, j.Session.Key, uint64(j.Copy), uint64(j.Pass))),
	}
	if phase != server.PhaseMeasure {
		return c
	}
	c.ID = fmt.Sprintf("%s.%d.%d.%08x", j.ID, j.Copy, j.Pass, uint32(r.salt>>32))
	if j.Recorded.Outcome == trace.Cancelled {
		if events := j.Recorded.Events; events != nil && *events > 0 {
			c.CancelAfterEvents = *events
		} else {
			c.CancelAfter = max(j.Duration(), 1)
		}
	}
	return c
}
