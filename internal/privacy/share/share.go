// Package share cuts the ties between a sanitized trace and the place that
// recorded it: its key, ids, dates and names. Whatever was equal stays equal, so
// sessions and prefix reuse are unchanged.
package share

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/dchest/siphash"
	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/privacy/audit"
	"github.com/tokentape/tokentape/internal/privacy/redact"
	"github.com/tokentape/tokentape/internal/privacy/shape"
	"github.com/tokentape/tokentape/internal/trace"
)

// Alias is the name that a model, source or class was given.
type Alias struct {
	Alias string `json:"alias"`
	Name  string `json:"name"`
}

// Sharer rewrites the records of one trace, given in arrival order, under a
// random key that is never stored.
type Sharer struct {
	key      [2]uint64
	redactor *redact.Redactor
	dropped  []string
	origins  map[string]int64 // the first arrival, by clock
	records  uint64
	latest   int64
	modes    map[string]int

	aliases []Alias
	named   map[[2]string]string
	counts  map[string]int
}

// New returns a sharer with a key of its own, which drops the given kinds of
// measurement: audit.Latencies, audit.CacheCounts or both.
func New(drop ...string) (*Sharer, error) {
	var secret [48]byte
	_, _ = rand.Read(secret[:]) // documented never to fail
	redactor, err := redact.New([32]byte(secret[16:]), nil)
	return &Sharer{
		key:      [2]uint64{binary.BigEndian.Uint64(secret[:]), binary.BigEndian.Uint64(secret[8:])},
		redactor: redactor,
		dropped:  append([]string{}, drop...),
		modes:    map[string]int{},
		origins:  map[string]int64{},
		named:    map[[2]string]string{},
		counts:   map[string]int{},
	}, err
}

// Aliases lists the names that were replaced. It is for the owner, not for the file.
func (s *Sharer) Aliases() []Alias { return s.aliases }

// Record returns the copy of a shape or redact record that may leave.
func (s *Sharer) Record(in *format.Record) *format.Record {
	out := *in
	out.ID = s.newID()
	s.shiftTimes(&out)
	for _, kind := range s.dropped {
		audit.Drop(&out, kind)
	}
	if in.Kind != trace.KindGap {
		s.modes[in.Mode]++
		s.latest = max(s.latest, out.Arrival)
	}

	out.Source, out.Class = s.alias("source", in.Source), s.alias("class", in.Class)
	if strings.HasPrefix(in.Model, trace.UnservedPrefix) {
		out.Model = trace.UnservedPrefix + s.pseudonym(in.Model)
	} else {
		out.Model = s.alias("model", in.Model)
	}
	out.Path = ""
	if dialect := api.ByName(in.API); dialect != nil && in.Path != "" {
		out.Path = dialect.Path
	}
	for _, id := range []*string{&out.KeyID, &out.Session, &out.ParentSession, &out.ResponseID, &out.PreviousResponseID, &out.CacheSalt, &out.Replica} {
		*id = s.pseudonym(*id)
	}
	if p := in.Prefix; p != nil {
		out.Prefix = &format.Prefix{Scope: s.pseudonym(p.Scope), BlockSize: p.BlockSize, IDs: make([]uint64, len(p.IDs))}
		for i, id := range p.IDs {
			out.Prefix.IDs[i] = s.number(id) >> 11 // what every JSON reader holds exactly
		}
	}
	out.Body, out.Reply = s.rekey(in.Mode, in.Body), s.rekey(in.Mode, in.Reply)
	out.LeftOut = s.rekey(trace.ModeShape, in.LeftOut) // hashed in every mode
	if len(out.Body) > 0 {
		out.Body = s.renameBody(out.Body, &out)
	}
	return &out
}

// newID is a UUIDv7 whose time is the record's place in the file.
func (s *Sharer) newID() uuid.UUID {
	id := uuid.New()
	s.records++
	copy(id[:6], binary.BigEndian.AppendUint64(nil, s.records)[2:])
	id[6] = 0x70 | id[6]&0x0f
	return id
}

func (s *Sharer) shiftTimes(r *format.Record) {
	origin, known := s.origins[r.Clock]
	if !known {
		origin, s.origins[r.Clock] = r.Arrival, r.Arrival
	}
	r.Arrival -= origin
	if r.Clock != trace.ClockNone {
		r.Clock = trace.ClockRelative
	}
	if g := r.Gap; g != nil {
		r.Gap = &format.Gap{Reason: g.Reason, Count: g.Count, From: g.From - origin, To: g.To - origin}
	}
}

func (s *Sharer) alias(kind, name string) string {
	key := [2]string{kind, name}
	if name != "" && s.named[key] == "" {
		s.counts[kind]++
		s.named[key] = kind + "-" + strconv.Itoa(s.counts[kind])
		s.aliases = append(s.aliases, Alias{s.named[key], name})
	}
	return s.named[key]
}

func (s *Sharer) sum(value string) uint64 { return siphash.Hash(s.key[0], s.key[1], []byte(value)) }

func (s *Sharer) number(n uint64) uint64 { return s.sum(string(binary.BigEndian.AppendUint64(nil, n))) }

func (s *Sharer) pseudonym(value string) string {
	if value == "" {
		return ""
	}
	return fmt.Sprintf("%016x", s.sum(value))
}

func (s *Sharer) rekey(mode string, document json.RawMessage) json.RawMessage {
	switch {
	case len(document) == 0:
		return nil
	case mode == trace.ModeRedact:
		return json.RawMessage(s.redactor.Rekey(string(document)))
	}
	// No string of a shape record has a quote in it, but for a model's name.
	parts := strings.Split(string(document), `"`)
	for i, part := range parts {
		prefix, name := path.Split(part) // a schema's reference ends in a name
		if text, err := shape.ParseText(part); err == nil {
			for j, block := range text.Blocks {
				text.Blocks[j] = s.number(block)
			}
			parts[i] = text.String()
		} else if audit.IsHashedName(name) {
			parts[i] = fmt.Sprintf("%sn%010x", prefix, s.sum(name)>>24)
		}
	}
	return json.RawMessage(strings.Join(parts, `"`))
}

func (s *Sharer) renameBody(body []byte, r *format.Record) []byte {
	changes := api.Fields{}
	changes.SetModel(r.Model)
	changes.DropCacheSalt()
	if gjson.GetBytes(body, "cache_salt").Exists() {
		changes.SetCacheSalt(r.CacheSalt)
	}
	if seed := gjson.GetBytes(body, "seed"); seed.Exists() && r.Mode == trace.ModeShape {
		changes["seed"] = strconv.FormatUint(s.sum(seed.Raw)>>33, 10)
	}
	return changes.Apply(body)
}
