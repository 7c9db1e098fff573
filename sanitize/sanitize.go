// Package sanitize turns a record into one that is safe to keep. Start with
// [New]; docs/privacy.md says what each mode keeps and what it still reveals.
package sanitize

import (
	"errors"
	"fmt"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/shape"
	"github.com/tokentape/tokentape/internal/trace"
)

// Sanitizer applies one mode under one key. It keeps no state between records
// and is safe for concurrent use.
type Sanitizer struct {
	mode   string
	keyID  string
	hasher shape.Hasher
}

// New returns a sanitizer for the mode "shape", which keeps structure and sizes
// but no text, or "raw", which keeps the text. An empty mode is "shape".
func New(key Key, mode string) (*Sanitizer, error) {
	if mode == "" {
		mode = trace.ModeShape
	}
	if mode != trace.ModeShape && mode != trace.ModeRaw {
		return nil, fmt.Errorf("there is no mode %q; use shape or raw", mode)
	}
	if key.IsZero() {
		return nil, errors.New("sanitizing needs a key; see LoadKey and NewKey")
	}
	return &Sanitizer{
		mode:   mode,
		keyID:  fmt.Sprintf("%016x", key.derive("key id")[0]),
		hasher: shape.Hasher{BlockKey: key.derive("blocks"), NameKey: key.derive("names")},
	}, nil
}

// Format prints the mode and the key's id, and never the keys.
func (s Sanitizer) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "sanitizer(%s, key %s)", s.mode, s.keyID)
}

// Record returns a sanitized copy of a record whose body, reply and ids are as
// they were sent. Its Model is kept, so leave that empty unless the server
// confirmed the name. A body that is not understood is dropped, in every mode.
// A gap, or a record already in shape mode, is copied unchanged.
func (s *Sanitizer) Record(in *format.Record) *format.Record {
	out := *in
	if in.Kind == trace.KindGap || in.Mode == trace.ModeShape {
		return &out
	}
	out.Mode, out.KeyID = s.mode, s.keyID
	out.Body, out.Reply = nil, nil
	if len(in.Body) > 0 {
		s.sanitizeBody(in, &out)
	}
	out.Session = s.hasher.Pseudonym("session", out.Session)
	out.ParentSession = s.hasher.Pseudonym("session", out.ParentSession)
	out.ResponseID = s.hasher.Pseudonym("response", out.ResponseID)
	out.PreviousResponseID = s.hasher.Pseudonym("response", out.PreviousResponseID)
	out.CacheSalt = s.hasher.Pseudonym("salt", out.CacheSalt)
	return &out
}

func (s *Sanitizer) sanitizeBody(in, out *format.Record) {
	out.BodyState = trace.BodyUnparsed
	dialect := api.ByName(in.API)
	if dialect == nil {
		return
	}
	request, err := dialect.Parse(in.Body)
	if err != nil {
		return
	}
	out.BodyState, out.Stream, out.CacheSalt = trace.BodyComplete, new(request.Stream), request.CacheSalt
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
		secrets.DropCacheSalt()
		if request.CacheSalt != "" {
			secrets.SetCacheSalt(s.hasher.Pseudonym("salt", request.CacheSalt))
		}
		out.Body, out.Reply = secrets.Apply(in.Body), in.Reply
		return
	}
	replies := api.ParseReply(in.Reply)
	s.hasher.Apply(request, replies)
	request.Model = out.Model
	out.Body = request.Encode()
	if len(replies) > 0 {
		out.Reply = api.EncodeReply(replies)
	}
}
