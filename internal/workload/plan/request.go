package plan

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/schedule"
	"github.com/tokentape/tokentape/replay/result"
)

// Request is a scheduled item, and how it is sent.
type Request struct {
	*schedule.Item
	Position int // in the schedule
	Variant  workload.Variant
	Output   int    // tokens asked of each reply; zero lets the model stop
	Unsent   string // why it is skipped, or empty
	Clipped  bool
	Greedy   bool
	Reach    Reach // of a priming request

	plan    *Plan
	sentTo  string // the target's model, unless it is skipped whatever the model
	warmup  bool
	ballast *ballast // if set, it takes the place of the item's prompt
}

// Request decides how an item of the schedule is sent.
func (p *Plan) Request(position int) *Request {
	item := p.Schedule.Item(position)
	r := &Request{Item: item, Position: position, Variant: p.variant(item), Greedy: p.Greedy, plan: p}
	switch {
	case item.Skip != "":
		r.Unsent = item.Skip
	case p.Greedy && !item.Text:
		r.Unsent = result.ReasonNoText
	default:
		r.sentTo = p.Target.model(item.Model).Name
		r.fit()
	}
	return r
}

// Skipped reports whether the request is not to be sent.
func (r *Request) Skipped() bool { return r.Unsent != "" }

// RepliesAsked is how many replies it asks for: greedy sampling has no use for n.
func (r *Request) RepliesAsked() int {
	if r.Greedy {
		return r.Prompts
	}
	return r.Replies
}

// MostOutput is the most tokens that the replies may have together, or zero if the model decides.
func (r *Request) MostOutput() int { return cmp.Or(r.Output, r.Limit) * r.RepliesAsked() }

// Steps is the prompt as a prefix cache sees it.
func (r *Request) Steps() workload.Path { return r.Path(r.Variant) }

// SessionID is what a router may keep the request's session together by.
func (r *Request) SessionID() string {
	if r.warmup {
		return fmt.Sprintf("%016x", mix.Of(^r.plan.Salt, r.Session.Key))
	}
	return fmt.Sprintf("%016x", mix.Of(r.plan.Salt, r.Session.Key, uint64(r.Copy), uint64(r.Pass)))
}

// RequestID names the request in the server's logs.
func (r *Request) RequestID() string {
	return fmt.Sprintf("%s.%d.%d.%08x", r.ID, r.Copy, r.Pass, uint32(r.plan.Salt>>32))
}

// marked reports whether the salt has to be written into real text.
func (r *Request) marked() bool {
	v := r.Variant
	diverges := v.Private != v.Shared
	salted := v.Shared != 0 || r.Salted
	return r.Text && (diverges || salted && r.plan.Target.Salting == workload.SaltMarker)
}

// MarkerTokens is at most what salt markers add to its prompts.
func (r *Request) MarkerTokens() int {
	if !r.marked() {
		return 0
	}
	return workload.MarkerTokens * max(r.Prompts, 1)
}

// fit sets the output length, and skips or clips the request if it is too long.
func (r *Request) fit() {
	prompt, output := r.PromptTokens, r.Limit
	if !r.plan.Natural {
		r.Output, output = r.OutputTokens, r.OutputTokens
	}
	if r.marked() {
		if !r.Markable {
			r.Unsent = result.ReasonUnsaltable
			return
		}
		prompt += workload.MarkerTokens
	}
	prompt /= max(r.Prompts, 1) // each prompt of a list has the context to itself

	room := r.plan.Target.model(r.Model).Context
	switch {
	case room == 0, prompt+max(output, 1) <= room:
	case r.API.Pools && (prompt <= room || r.Truncated()):
	case r.OutputEstimated && r.Output > 0 && prompt < room:
		r.Output = room - prompt // our guess was too long, not the request
	case r.plan.Clip:
		r.clip(prompt, cmp.Or(output, r.OutputTokens), room)
	default:
		r.Unsent = result.ReasonTooLong
	}
}

// clip shortens the reply first, but leaves it up to half the context.
func (r *Request) clip(prompt, output, room int) {
	r.Output = min(output, max(room-prompt, room/2))
	r.Clipped = true
	if prompt+r.Output <= room {
		return
	}
	markers := max(0, prompt-r.PromptTokens)
	var fits bool
	r.Variant, fits = r.Clip(r.Variant, room-r.Output-markers)
	if !fits {
		r.Unsent = result.ReasonTooLong
	}
}

// Build returns the body to send.
func (r *Request) Build() ([]byte, error) {
	target := &r.plan.Target
	body, fields, err := r.content()
	if err != nil {
		return nil, err
	}
	fields.SetModel(target.model(r.Model).Name)
	fields.SetStream(r.Stream)
	if r.Greedy {
		fields.SetGreedy()
	}
	if r.Output > 0 {
		fields.SetOutput(r.Output, r.forcing())
	}
	return r.API.Edit(body, fields), nil
}

func (r *Request) content() ([]byte, api.Fields, error) {
	if r.ballast != nil {
		return r.ballast.body(r.API), api.Fields{}, nil
	}
	return r.Body(r.Variant, r.plan.Target.Salting)
}

func (r *Request) forcing() api.Forcing {
	switch {
	case r.plan.Natural:
		return api.ForceLimit
	case r.Constrained:
		// Once a grammar is complete, min_tokens leaves the server no legal token.
		return min(r.plan.Target.Forcing, api.ForceIgnoreEOS)
	}
	return r.plan.Target.Forcing
}

// Row holds what is known of the request before it is sent.
func (r *Request) Row() result.Row {
	recorded := r.Recorded
	row := result.Row{
		ID: r.ID, Copy: r.Copy, Pass: r.Pass, Repeat: r.plan.Repeat, Session: r.Session.Index,
		API: r.APIName(), Model: r.sentTo, Class: r.Class, Source: r.Source, Stream: r.Stream, Scheduled: Millis(r.Due),
		PlannedPrompt: r.PromptTokens, PlannedOutput: r.OutputTokens * r.Replies,
		OutputEstimated: r.OutputEstimated, Constrained: r.Constrained, Clipped: r.Clipped,
		RecordedPrompt: recorded.Prompt, RecordedOutput: recorded.Output, RecordedCached: recorded.Cached,
		RecordedTTFT: recorded.TTFTMillis, RecordedE2E: recorded.E2EMillis,
	}
	if r.Skipped() {
		row.Result, row.Error = result.Skipped, r.Unsent
	}
	return row
}

// Millis is a time as rows hold it: in milliseconds, cut to microseconds.
func Millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
