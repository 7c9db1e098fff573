// Package sanitize turns a record into one that is safe to keep. Start with
// [New]; docs/privacy.md says what each mode keeps and what it still reveals.
package sanitize

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/privacy/shape"
	"github.com/tokentape/tokentape/internal/trace"
)

// Sanitizer applies one mode under one key. What it makes of a record does not
// depend on earlier ones, and it is safe for concurrent use.
type Sanitizer struct {
	mode      string
	keyID     string
	hasher    shape.Hasher
	redaction *redaction // in redact mode
}

// New returns a sanitizer for the mode "shape", which keeps structure and sizes
// but no text; "redact", which keeps the text but for the secrets and personal
// data that it finds; or "raw", which keeps it all. An empty mode is "shape".
func New(key Key, mode string, options ...Option) (s *Sanitizer, err error) {
	if mode == "" {
		mode = trace.ModeShape
	}
	switch {
	case mode != trace.ModeShape && mode != trace.ModeRedact && mode != trace.ModeRaw:
		return nil, fmt.Errorf("there is no mode %q; use shape, redact or raw", mode)
	case key.IsZero():
		return nil, errors.New("sanitizing needs a key; see LoadKey and NewKey")
	case mode != trace.ModeRedact && len(options) > 0:
		return nil, fmt.Errorf("rules and Presidio apply to redact mode only, not to %s", mode)
	}
	s = &Sanitizer{
		mode:   mode,
		keyID:  fmt.Sprintf("%016x", key.derive("key id")[0]),
		hasher: shape.Hasher{BlockKey: key.derive("blocks"), NameKey: key.derive("names")},
	}
	if mode == trace.ModeRedact {
		if s.redaction, err = newRedaction(key, options); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Format prints the mode and the key's id, and never the keys.
func (s Sanitizer) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "sanitizer(%s, key %s)", s.mode, s.keyID)
}

// Record returns a sanitized copy of a record, either one whose body, reply and
// ids are as they were sent or one from a raw or redact trace. Its Model is kept,
// so leave that empty unless the server confirmed the name. A body that is not
// understood is dropped, in every mode. A gap, or a record already in shape mode,
// is copied unchanged. A record that cannot be redacted, such as one with an
// image, falls back to shape, and its Mode says so.
func (s *Sanitizer) Record(in *format.Record) *format.Record { return s.record(in, nil) }

func (s *Sanitizer) record(in *format.Record, memory *shape.Memory) *format.Record {
	out := *in
	if in.Kind == trace.KindGap || in.Mode == trace.ModeShape {
		return &out
	}
	out.Mode, out.KeyID = s.mode, s.keyID
	out.Body, out.Reply, out.CacheSalt = nil, nil, s.pseudonym(in, "salt", in.CacheSalt)
	out.LeftOut = s.hasher.LeftOut(in.LeftOut, nil)
	if len(in.Body) > 0 {
		s.sanitizeBody(in, &out, memory)
	}
	out.Session = s.pseudonym(in, "session", out.Session)
	out.ParentSession = s.pseudonym(in, "session", out.ParentSession)
	out.ResponseID = s.pseudonym(in, "response", out.ResponseID)
	out.PreviousResponseID = s.pseudonym(in, "response", out.PreviousResponseID)
	out.Replica = s.pseudonym(in, "replica", out.Replica)
	return &out
}

// pseudonym leaves alone an id that an earlier pass made, so that the record
// still belongs to its session.
func (s *Sanitizer) pseudonym(in *format.Record, kind, id string) string {
	if in.KeyID != "" && len(id) == 16 && strings.Trim(id, "0123456789abcdef") == "" {
		return strings.Clone(id) // it may be cut from the body
	}
	return s.hasher.Pseudonym(kind, id)
}

func (s *Sanitizer) sanitizeBody(in, out *format.Record, memory *shape.Memory) {
	out.BodyState = trace.BodyUnparsed
	dialect := api.ByName(in.API)
	if dialect == nil {
		return
	}
	parse := dialect.ParseInPlace // all that is kept is hashed or copied
	if s.mode == trace.ModeRedact {
		parse = dialect.ParseReadable
	}
	request, err := parse(in.Body)
	if errors.Is(err, api.ErrOverlong) {
		out.BodyState = trace.BodyOverLimit
	}
	if err != nil {
		return
	}
	out.BodyState, out.Stream, out.CacheSalt = trace.BodyComplete, new(request.Stream), s.pseudonym(in, "salt", request.CacheSalt)
	if request.PreviousID != "" && in.PreviousResponseID == "" {
		out.PreviousResponseID = request.PreviousID
	}
	if request.Session != "" && in.Session == "" {
		out.Session = request.Session
	}
	if request.Model != "" && in.Model == "" {
		out.Model = trace.UnservedPrefix + s.hasher.Pseudonym("model", request.Model)
	}

	if s.mode == trace.ModeRaw {
		// The salt guards the server's cache against probing, so it is a secret too.
		secrets := api.Fields{}
		secrets.DropCredentials()
		secrets.DropToolCredentials(in.Body)
		secrets.DropCacheSalt()
		if request.CacheSalt != "" {
			secrets.SetCacheSalt(out.CacheSalt)
		}
		out.Body, out.Reply = secrets.Apply(in.Body), in.Reply
		out.LeftOut = s.hasher.LeftOut(in.LeftOut, slices.DeleteFunc(request.Omitted, func(o api.Omission) bool { return !o.Unsent }))
		return
	}
	if s.mode == trace.ModeRedact {
		if s.redaction.apply(request, api.ParseReply(in.Reply), out) == nil {
			out.LeftOut = s.hasher.LeftOut(in.LeftOut, request.Omitted)
			return
		}
		// Start again: the request is half rewritten, and holds fields that shape mode must not.
		out.Mode, out.Body, out.Reply = trace.ModeShape, nil, nil
		request, _ = dialect.Parse(in.Body)
	}
	replies := api.ParseReply(in.Reply)
	request.Model = trace.ServedModel(in.Model, request.Model)
	s.hasher.ApplyAfter(shape.Earlier{Memory: memory, Arrival: in.Arrival}, request, replies)
	if memory != nil {
		out.V = format.Version // the first has no abridged texts
	}
	request.Model = out.Model
	out.Body, out.LeftOut = request.Encode(), s.hasher.LeftOut(in.LeftOut, request.Omitted)
	if len(replies) > 0 {
		out.Reply = api.EncodeReply(replies)
	}
}
