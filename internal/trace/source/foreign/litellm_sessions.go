package foreign

import (
	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/base/keyset"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/trace"
)

// sharedIDs finds the ids that name a session. LiteLLM makes one up for each call
// whose client gave none, and the call's failed attempts have it too. So it is
// with the id of a span's trace.
type sharedIDs struct {
	calls, once, again, named keyset.Set
}

func (s *sharedIDs) see(rec *format.Record, call string) {
	if rec.Session == "" || rec.Outcome != trace.OK {
		return
	}
	id := mix.String(rec.Session)
	isNew := s.calls.Add(mix.Of(id, mix.String(call), uint64(rec.Arrival))) // logs may overlap
	if isNew && !s.once.Add(id) {
		s.again.Add(id)
	}
}

// keep takes an id that is known to be a session's, even of one call.
func (s *sharedIDs) keep(id string) { s.named.Add(mix.String(id)) }

func (s *sharedIDs) isNamed(id string) bool { return s.named.Has(mix.String(id)) }

func (s *sharedIDs) isShared(id string) bool { return s.isNamed(id) || s.again.Has(mix.String(id)) }

// end frees what only reading needs.
func (s *sharedIDs) end() { s.calls, s.once = keyset.Set{}, keyset.Set{} }

// finish leaves it to the prompt to tell the session of a call whose id no other has.
func (s *sharedIDs) finish(rec *format.Record) {
	if !s.isShared(rec.Session) {
		rec.Session = ""
	}
}
