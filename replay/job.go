package replay

import (
	"cmp"
	"fmt"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/transport"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/schedule"
	"github.com/tokentape/tokentape/replay/result"
)

// job is one request of this run: a scheduled item, how it is sent, and what came of it.
type job struct {
	*schedule.Item
	index   int     // in the schedule
	roster  *roster // nil unless it is measured
	variant workload.Variant
	output  int // tokens asked of each reply; zero lets the model stop
	row     result.Row
	answer  []api.Message // under --save-replies
	greedy  bool
	body    []byte // built ahead of the deadline where that is possible

	wantsReply bool // a later job may send this one's reply back
}

// newJob decides how an item of the schedule is sent. It decides the same each time.
func (r *replayer) newJob(index int) *job {
	item := r.schedule.Item(index)
	j := &job{Item: item, index: index, variant: r.salts(item), row: newRow(item)}
	j.row.Repeat = r.repeat
	if item.Skip != "" {
		j.skip(item.Skip)
	} else if j.greedy = r.cfg.SaveReplies != nil; j.greedy && !item.Text {
		j.skip(result.ReasonNoText)
	} else {
		j.row.Model = r.target.models[item.Model].Name
		r.fit(j)
	}
	return j
}

// planned yields the schedule's jobs, or the first pass of an endless one.
func (r *replayer) planned(yield func(*job) bool) {
	for i := 0; i < r.schedule.Len() && yield(r.newJob(i)); i++ {
	}
}

func (j *job) skip(reason string) { j.row.Result, j.row.Error = result.Skipped, reason }
func (j *job) skipped() bool      { return j.row.Result == result.Skipped }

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
			j.skip(result.ReasonUnsaltable)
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
		j.skip(result.ReasonTooLong)
		return
	}
	// The reply gives way first, but keeps up to half the context.
	output = min(cmp.Or(output, j.OutputTokens), max(room-prompt, room/2))
	j.output, j.row.Clipped = output, true
	if prompt+output > room {
		var fits bool
		if j.variant, fits = j.Clip(j.variant, room-output-max(0, prompt-j.PromptTokens)); !fits {
			j.skip(result.ReasonTooLong)
		}
	}
}

func (r *replayer) build(j *job) ([]byte, error) {
	transport.AllowPreemption() // a large image takes long to draw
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
