package workload

import (
	"slices"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/privacy/shape"
)

// follow notes which request a record continues by previous_response_id. One
// that began before the recording, or is in another mode, stands alone.
func (l *loader) follow(r *Request, record *format.Record) {
	if r.API != api.Responses {
		return
	}
	w := l.workload
	earlier := latest(l.responses, mix.String(record.PreviousResponseID))
	if earlier != None && w.traitsOf(earlier).text == r.Text && w.traitsOf(earlier).template != nil {
		r.continues, r.After = earlier, earlier
		l.sessions.join(r, earlier)
	}
	if record.ResponseID != "" {
		l.responses.Set(mix.String(record.ResponseID), r.Index)
	}
}

// Continues is the index of the request that this one names by previous_response_id, or None.
func (r *Request) Continues() int { return r.continues }

// Standalone returns a request's record with the history that its
// previous_response_id stood for, to be kept without the earlier records.
func (w *Workload) Standalone(r *Request, record *format.Record) (_ *format.Record, err error) {
	if r.continues == None || r.template == nil {
		return record, nil
	}
	whole := *record
	whole.PreviousResponseID = ""
	whole.Body, err = w.storedBody(r, record)
	return &whole, err
}

// storedBody returns a request's body with the history that the server had kept
// spelled out. Replay then needs no response store, and no turn has to wait for an id.
func (w *Workload) storedBody(r *Request, record *format.Record) ([]byte, error) {
	if r.continues == None {
		return record.Body, nil
	}
	var earlier []api.Stored
	var room fetched
	for turn := r; turn.continues != None; {
		turn = w.fetch(turn.continues, &room)
		stored, err := w.records.At(turn.record)
		if err != nil {
			return nil, err
		}
		earlier = append(earlier, api.Stored{Body: stored.Body, Reply: stored.Reply})
	}
	slices.Reverse(earlier)
	return api.Inline(record.Body, earlier)
}

// A tip is where the indexing of a stored response's request ended. The request that
// continues it goes on from there, so a chain takes time in proportion to its length.
type tip struct {
	opening  uint64 // stands for all that must be equal in the two; zero if none can go on
	history  uint64 // as linking knows it
	state    uint64 // of the hashing, in a text trace
	messages spanID
}

type tipField uint8

const (
	tipOpening tipField = iota
	tipHistory
	tipState
	tipMessages
)

// A resumption is a body whose history is cut to the turn before it.
type resumption struct {
	tip
	earlier *Request
	known   int // its leading messages, which end as the earlier request does
}

// offset is how many messages were cut.
func (c *resumption) offset() int {
	if c == nil {
		return 0
	}
	return c.earlier.Messages - c.known
}

// withHistory returns the body of a request that continues another, or nil if it is not understood.
func (l *loader) withHistory(r *Request, record *format.Record) (*api.Request, *resumption) {
	if body, resumed := l.resume(r, record); resumed != nil {
		return body, resumed
	}
	_, body, _ := l.workload.parse(r, record)
	return body, nil
}

// resume returns a body with only one turn of its history, and nil if it needs all.
func (l *loader) resume(r *Request, record *format.Record) (*api.Request, *resumption) {
	w, row := l.workload, l.tips.Row(r.continues)
	c := &resumption{
		tip:     tip{row.Uint(tipOpening), row.Uint(tipHistory), row.Uint(tipState), spanID(row.Uint(tipMessages))},
		earlier: w.fetch(r.continues, new(fetched)),
	}
	stored, err := w.records.At(c.earlier.record)
	if err != nil || c.opening == 0 {
		return nil, nil
	}
	own, err := r.API.ParseInPlace(stored.Body)
	if err != nil {
		return nil, nil
	}
	if c.known = len(own.Messages); slices.ContainsFunc(own.Messages[instructions(own):], isSystemMessage) {
		return nil, nil // they do not carry over
	}
	inlined, err := api.Inline(record.Body, []api.Stored{{Body: stored.Body, Reply: stored.Reply}})
	if err != nil {
		return nil, nil
	}
	body, err := r.API.ParseInPlace(inlined)
	if err != nil || len(body.Messages) <= c.known || l.opening(r, record, body) != c.opening {
		return nil, nil
	}
	return body, c
}

func isSystemMessage(m api.Message) bool { return m.Role == api.RoleSystem }

func instructions(body *api.Request) int {
	if body.Instructed {
		return 1
	}
	return 0
}

// opening stands for what a Responses request has besides its conversation.
func (l *loader) opening(r *Request, record *format.Record, body *api.Request) uint64 {
	identity := shape.Identity
	if r.Text {
		identity = mix.String
	}
	key := mix.Of(mix.String(record.Session), mix.String(record.CacheSalt), mix.String(body.Model), mix.String(body.CacheSalt))
	for _, s := range body.Settings {
		if s.Template {
			key = mix.Of(key, mix.String(s.Name), mix.String(s.JSON))
		}
	}
	for path, value := range notes(r, record, body) {
		if api.IsArgument(path) {
			key = mix.Of(key, mix.String(path), mix.String(value))
		}
	}
	for _, m := range body.Messages[:instructions(body)] {
		for _, p := range m.Parts {
			key = mix.Of(key, identity(p.Text.Value))
		}
	}
	for _, t := range body.Tools {
		if key = mix.Of(key, mix.String(t.Name), identity(t.Description.Value)); r.Text {
			key = mix.Of(key, mix.String(t.Parameters))
		}
	}
	return key
}

// keepTip notes where a request that has been indexed ends, if the next can go on from there.
func (l *loader) keepTip(r *Request, body *api.Request) {
	last := body.Messages[len(body.Messages)-1].Role
	if l.tip.opening == 0 || r.Skip != "" || !r.Markable || last != api.RoleUser && last != api.RoleTool {
		return
	}
	// A later question would make another kind of text of it.
	if slices.ContainsFunc(l.slots, func(s slot) bool { return s.kind == kindNewReasoning }) {
		return
	}
	row := l.tips.Row(r.Index)
	row.SetUint(tipOpening, l.tip.opening)
	row.SetUint(tipHistory, l.sessions.whole())
	row.SetUint(tipState, l.tip.state)
	row.Set(tipMessages, int(l.tip.messages))
}
