package replay

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
)

// checkReplies refuses what would change a prompt or a reply's length.
func (c *Config) checkReplies() error {
	if c.SaveReplies == nil {
		return nil
	}
	for _, s := range []setting{
		{"--output-length recorded", c.OutputLength == asRecorded}, {"--history auto", c.History == historyAuto},
		{"--users above 1x", c.copies() > 1}, {"--too-long clip", c.TooLong == tooLongClip},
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
func (r *replayer) forgoMarkers() error {
	if r.cfg.SaveReplies == nil || r.target.salting == workload.SaltField {
		return nil
	}
	if r.cfg.Cache == cacheWarm || r.cfg.Cache == cacheHot || r.cfg.SessionMode == sessionsUnique {
		return errors.New("the target has no working cache_salt, and --save-replies puts no marker in a prompt; leave out --cache and --session-mode")
	}
	if r.cfg.Cache == cacheCold {
		r.warnf("the target has no working cache_salt, and --save-replies puts no marker in a prompt, so the cache is used as found")
	}
	r.cfg.Cache, r.target.salting = cacheKeep, workload.SaltNone
	return nil
}

// collectReplies redacts a repeat's replies once its clock has stopped.
func (r *replayer) collectReplies(jobs []*job) error {
	slices.SortFunc(jobs, func(a, b *job) int { return a.index - b.index })
	for _, j := range jobs {
		body, err := r.build(j)
		if err != nil {
			return err
		}
		request, err := j.API.Parse(body)
		if err != nil {
			return err
		}
		plain := api.EncodeReply(j.answer)
		redacted := r.cfg.redact(plain)
		saved := rundir.Reply{
			ID: j.ID, Copy: j.Copy, Pass: j.Pass, Repeat: j.row.Repeat, FinishReason: j.row.FinishReason, Reply: redacted.Reply,
			InvalidJSON: slices.ContainsFunc(j.answer, func(m api.Message) bool { return invalidJSON(m, request.WantsJSON()) }),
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
