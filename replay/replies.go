package replay

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/timed"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/plan"
)

// checkReplies refuses what would change a prompt or a reply's length.
func (c *Config) checkReplies() error {
	if c.SaveReplies == nil {
		return nil
	}
	for _, s := range []setting{
		{"--output-length recorded", c.OutputLength == asRecorded}, {"--history auto", c.History == historyAuto},
		{"--users above 1x", c.mostCopies() > 1}, {"--too-long clip", c.TooLong == tooLongClip},
	} {
		if s.on {
			return configErrorf("--save-replies and %s cannot be combined: replies are comparable only if prompts are unchanged and lengths natural", s.name)
		}
	}
	if c.Out == "" && c.Plan == "" {
		return configErrorf("--save-replies needs --out")
	}
	if c.redact(nil).Mode != trace.ModeRedact {
		return configErrorf("replies are saved only through a sanitizer in redact mode")
	}
	return nil
}

// redact sanitizes a reply, as that of a request that says nothing.
func (c *Config) redact(reply []byte) *format.Record {
	nothing := api.Request{API: api.Chat, Messages: []api.Message{{Role: api.RoleUser}}}
	return c.SaveReplies.Record(&format.Record{
		Kind: trace.KindRequest, API: api.Chat.Name, BodyState: trace.BodyComplete, Body: nothing.Encode(), Reply: reply,
	})
}

// forgoMarkers gives up the declared cache state where it would take words in the prompt.
func (r *run) forgoMarkers() error {
	if r.cfg.SaveReplies == nil || r.target.Salting == workload.SaltField {
		return nil
	}
	if r.cfg.Cache == plan.CacheWarm || r.cfg.Cache == plan.CacheHot || r.cfg.SessionMode == plan.SessionsUnique {
		return errors.New("the target has no working cache_salt, and --save-replies puts no marker in a prompt; leave out --cache and --session-mode")
	}
	if r.cfg.Cache == plan.CacheCold {
		r.warnf("the target has no working cache_salt, and --save-replies puts no marker in a prompt, so the cache is used as found")
	}
	r.cfg.Cache, r.target.Salting = plan.CacheKeep, workload.SaltNone
	return nil
}

// collectReplies redacts a repeat's replies once its clock has stopped.
func (r *run) collectReplies(answers []timed.Answer) error {
	for _, a := range answers {
		body, err := a.Build()
		if err != nil {
			return err
		}
		request, err := a.API.Parse(body)
		if err != nil {
			return err
		}
		plain := api.EncodeReply(a.Choices)
		redacted := r.cfg.redact(plain)
		saved := rundir.Reply{
			ID: a.ID, Copy: a.Copy, Pass: a.Pass, Repeat: r.plan.Repeat, FinishReason: a.FinishReason, Reply: redacted.Reply,
			InvalidJSON: slices.ContainsFunc(a.Choices, func(m api.Message) bool { return invalidJSON(m, request.WantsJSON()) }),
		}
		if !bytes.Equal(plain, redacted.Reply) {
			saved.KeyID = redacted.KeyID
		}
		if len(saved.Reply) > 0 {
			r.replies = append(r.replies, saved)
		}
	}
	return nil
}

func invalidJSON(m api.Message, wanted bool) bool {
	if len(m.Calls) > 0 {
		return slices.ContainsFunc(m.Calls, func(c api.Call) bool { return !json.Valid([]byte(c.Arguments.Value)) })
	}
	return wanted && (len(m.Parts) == 0 || !json.Valid([]byte(m.Parts[0].Text.Value)))
}
