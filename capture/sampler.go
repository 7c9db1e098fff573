package capture

import (
	"strconv"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/sanitize"
)

// Between chainMemory and twice as many of the latest responses are remembered.
const chainMemory = 100_000

// A sampler keeps a share of whole sessions. Its choice depends on the key, so
// replicas agree and a client cannot pick an id that escapes recording.
type sampler struct {
	rate  float64
	keyed *sanitize.Sanitizer

	mu            sync.Mutex
	recent, older map[uint64]bool // whether a response's session is kept, by the hash of its id
}

func newSampler(key sanitize.Key, rate float64) (*sampler, error) {
	keyed, err := sanitize.New(key, trace.ModeShape)
	return &sampler{rate: rate, keyed: keyed, recent: map[uint64]bool{}}, err
}

func (s *sampler) keeps(o *observation) bool {
	if s.rate == 1 {
		return true
	}
	keep := s.decide(o)
	if o.api == api.Responses {
		s.remember(o.result().ID, keep)
	}
	return keep
}

func (s *sampler) decide(o *observation) bool {
	if o.session != "" {
		return s.draw("session", o.session)
	}
	body, state := o.request()
	if state != trace.BodyComplete {
		return s.draw("alone", strconv.FormatInt(o.arrival, 16))
	}
	if id := api.BodySession(body); id != "" {
		return s.draw("session", id)
	}
	if o.api == api.Responses {
		if request, err := o.api.Parse(body); err == nil {
			if keep, known := s.recall(request.PreviousID); known {
				return keep
			}
		}
	}
	return s.draw("opening", strconv.FormatUint(o.api.Opening(body), 16))
}

// draw reads a name's pseudonym as a fraction.
func (s *sampler) draw(kind, name string) bool {
	pseudonym := s.keyed.Record(&format.Record{Session: "sample " + kind + " " + name}).Session
	n, _ := strconv.ParseUint(pseudonym, 16, 64)
	fraction := float64(n>>11) / (1 << 53) // of the bits that a float64 holds exactly
	return fraction < s.rate
}

func (s *sampler) remember(response string, keep bool) {
	if response == "" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.recent) >= chainMemory {
		s.recent, s.older = map[uint64]bool{}, s.recent
	}
	s.recent[xxhash.Sum64String(response)] = keep
}

func (s *sampler) recall(response string) (keep, known bool) {
	hash := xxhash.Sum64String(response)
	s.mu.Lock()
	defer s.mu.Unlock()
	keep, known = s.recent[hash]
	if !known {
		keep, known = s.older[hash]
	}
	return keep, known
}
