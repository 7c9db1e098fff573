package sanitize

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/privacy/redact"
)

// An Option adds to what redact mode finds.
type Option func(*redaction) error

// WithRules adds the patterns, word lists and allow-list of a rules file, which
// docs/redaction.md describes.
func WithRules(path string) Option {
	return func(r *redaction) (err error) {
		r.rules, err = redact.LoadRules(path)
		return err
	}
}

// WithPresidio adds the names and places that the Presidio analyzer at a URL
// finds. It is sent each distinct text, unredacted, until ctx ends. See
// [Sanitizer.Err].
func WithPresidio(ctx context.Context, url string) Option {
	return func(r *redaction) (err error) {
		r.analyze, err = redact.Presidio(ctx, url)
		return err
	}
}

// Err returns the first failure of the Presidio analyzer. From then on, every
// record falls back to shape.
func (s *Sanitizer) Err() error {
	if s.redaction == nil || s.redaction.failure.Load() == nil {
		return nil
	}
	return *s.redaction.failure.Load()
}

// Replaced returns how many values of each type the redacted records so far have
// had replaced. A value counts each time that it occurs.
func (s *Sanitizer) Replaced() map[string]int {
	if s.redaction == nil {
		return nil
	}
	s.redaction.mu.Lock()
	defer s.redaction.mu.Unlock()
	return maps.Clone(s.redaction.replaced)
}

// UnmatchedRules returns a warning for each pattern and word list that has
// matched nothing so far. It gives line numbers, and quotes no rule.
func (s *Sanitizer) UnmatchedRules() []string {
	if s.redaction == nil || s.redaction.rules == nil {
		return nil
	}
	return s.redaction.rules.Unmatched()
}

type redaction struct {
	rules    *redact.Rules
	analyze  redact.Analyzer
	redactor *redact.Redactor
	failure  atomic.Pointer[error]

	mu       sync.Mutex
	replaced map[string]int
}

func newRedaction(key Key, options []Option) (r *redaction, err error) {
	r = &redaction{replaced: map[string]int{}}
	for _, option := range options {
		if err := option(r); err != nil {
			return nil, err
		}
	}
	var secret []byte
	for _, purpose := range []string{"stand-ins 1", "stand-ins 2"} {
		for _, word := range key.derive(purpose) {
			secret = binary.BigEndian.AppendUint64(secret, word)
		}
	}
	r.redactor, err = redact.New([32]byte(secret), r.rules)
	return r, err
}

// apply fills in the body and reply, unless it fails.
func (r *redaction) apply(request *api.Request, replies []api.Message, out *format.Record) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("redacting panicked") // the panic's value could quote the text
		}
	}()
	counts := map[string]int{}
	redactor := r.redactor.Counting(counts)
	change := func(text string) string { return r.text(redactor, text) }
	if err := redact.Rewrite(request, replies, change, redactor.Text); err != nil {
		return err
	}
	if failure := r.failure.Load(); failure != nil {
		return *failure
	}
	request.Model = out.Model
	out.Body = request.Encode()
	if out.CacheSalt != "" {
		salt := api.Fields{}
		salt.SetCacheSalt(out.CacheSalt)
		out.Body = salt.Apply(out.Body)
	}
	if len(replies) > 0 {
		out.Reply = api.EncodeReply(replies)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for kind, n := range counts {
		r.replaced[kind] += n
	}
	return nil
}

func (r *redaction) text(redactor *redact.Redactor, text string) string {
	if r.analyze == nil {
		return redactor.Text(text)
	}
	if r.failure.Load() != nil {
		return ""
	}
	text, err := redactor.Analyzed(text, r.analyze)
	if err != nil {
		r.failure.CompareAndSwap(nil, &err)
	}
	return text
}
