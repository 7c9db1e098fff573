package workload

import (
	"slices"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
)

// follow notes which request a record continues by previous_response_id. One
// that began before the recording, or is in another mode, stands alone.
func (l *loader) follow(r *Request, record *format.Record) {
	if r.API != api.Responses {
		return
	}
	if earlier := l.responses[record.PreviousResponseID]; earlier != nil && earlier.Text == r.Text && earlier.last != nil {
		r.continues, r.session, r.after = earlier, earlier.session, earlier
	}
	if record.ResponseID != "" {
		l.responses[record.ResponseID] = r
	}
}

// storedBody returns a request's body with the history that the server had kept
// spelled out. Replay then needs no response store, and no turn has to wait for an id.
func (p *Plan) storedBody(r *Request, record *format.Record) ([]byte, error) {
	if r.continues == nil {
		return record.Body, nil
	}
	var earlier []api.Stored
	for turn := r.continues; turn != nil; turn = turn.continues {
		stored, err := p.records.At(turn.index)
		if err != nil {
			return nil, err
		}
		earlier = append(earlier, api.Stored{Body: stored.Body, Reply: stored.Reply})
	}
	slices.Reverse(earlier)
	return api.Inline(record.Body, earlier)
}
