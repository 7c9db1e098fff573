package workload

import (
	"slices"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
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
