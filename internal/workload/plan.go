// Package workload plans a trace before anything is selected or sent: it links
// sessions, gives every distinct block a token count that never changes, and
// rebuilds request bodies from those counts.
package workload

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/shape"
	"github.com/tokentape/tokentape/internal/trace"
)

// Records is a trace in arrival order.
type Records interface {
	Len() int
	At(i int) (*format.Record, error)
}

// Plan is an index of a trace. Bodies stay in the trace until they are built.
type Plan struct {
	Templates  []*Template
	Sessions   int
	Dropped    int     // requests that the proxy served and could not record
	SampleRate float64 // the smallest share of sessions that a proxy kept; zero if none sampled
	Hash       string  // of the records, whichever files held them
	Clock      string
	Sources    []string
	Keys       int // how many different keys sanitized the shape records

	requests []*Request
	records  Records
	gaps     []int // indexes in records
	spans    spanTree
	names    map[string]uint64 // tool names, numbered so that no two get the same word
}

// Load reads a trace once and sizes it for a template that adds nothing.
// Calibrate and Size then fit it to a server.
func Load(ctx context.Context, records Records) (*Plan, error) {
	l := loader{
		plan:      &Plan{records: records, names: map[string]uint64{}, spans: newSpanTree()},
		sessions:  newLinker(),
		hashes:    hashTree{byStart: map[uint64]*stretch{}, tips: map[uint64]*Request{}},
		responses: map[string]*Request{},
		parts:     map[part]*part{},
		sources:   map[string]bool{},
		keys:      map[string]bool{},
		content:   sha256.New(),
	}
	for i := range records.Len() {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		record, err := records.At(i)
		if err != nil {
			return nil, err
		}
		l.add(i, record)
	}
	p := l.plan
	p.Sessions, p.Keys = len(l.sessions.all), len(l.keys)
	p.Sources = slices.Sorted(maps.Keys(l.sources))
	p.Hash = "sha256:" + hex.EncodeToString(l.content.Sum(nil))
	index := func(r *Request) int {
		if r == nil {
			return None
		}
		return r.Index
	}
	for i, r := range p.requests {
		s := r.session
		r.Index, r.Parent, r.After, r.Session = i, index(r.parent), index(r.after), Session{s.Index, s.Key, s.Root.Index, s.Root.Key}
	}
	p.estimateOutputs()
	p.Size()
	return p, nil
}

// Len is the number of requests.
func (p *Plan) Len() int { return len(p.requests) }

// Request returns the ith request to arrive, as the plan is sized now. It is
// safe for concurrent use.
func (p *Plan) Request(i int) *Request { return new(*p.requests[i]) }

// All yields every request, in arrival order.
func (p *Plan) All() iter.Seq[*Request] {
	return func(yield func(*Request) bool) {
		for i := 0; i < p.Len() && yield(p.Request(i)); i++ {
		}
	}
}

// Some yields the requests with the given indexes.
func (p *Plan) Some(indexes []int) iter.Seq[*Request] {
	return func(yield func(*Request) bool) {
		for i := 0; i < len(indexes) && yield(p.Request(indexes[i])); i++ {
		}
	}
}

// Warnings are what anyone who draws conclusions from the trace must know.
func (p *Plan) Warnings() []string {
	var warnings []string
	if p.Dropped > 0 {
		warnings = append(warnings, fmt.Sprintf("the proxy served %d requests that it could not record, so the trace understates the load", p.Dropped))
	}
	if p.SampleRate > 0 {
		warnings = append(warnings, fmt.Sprintf("the proxy kept only %.3g%% of the sessions, so 1x is that share of the load; replay the whole of it with --users %.3gx", 100*p.SampleRate, 1/p.SampleRate))
	}
	if p.Keys > 1 {
		warnings = append(warnings, fmt.Sprintf("the records were made with %d different keys and share no prefixes or sessions across them; give every proxy the same --key-file", p.Keys))
	}
	if n := countRequests(p.requests, (*Request).countsOnly); n > 0 {
		warnings = append(warnings, fmt.Sprintf("%d of %d requests have lengths only: what their prompts shared is unknown, and they are rebuilt sharing nothing", n, len(p.requests)))
	}
	return warnings
}

func countRequests(requests []*Request, match func(*Request) bool) (n int) {
	for _, r := range requests {
		if match(r) {
			n++
		}
	}
	return n
}

// Records calls visit, in arrival order, with the records of some of the plan's
// requests, and with every gap record.
func (p *Plan) Records(requests iter.Seq[*Request], visit func(*format.Record) error) error {
	indexes := slices.Clone(p.gaps)
	for r := range requests {
		indexes = append(indexes, r.index)
	}
	slices.Sort(indexes)
	for _, i := range indexes {
		record, err := p.records.At(i)
		if err == nil {
			err = visit(record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// loader holds what is needed only while a trace is read.
type loader struct {
	plan      *Plan
	sessions  *linker
	hashes    hashTree
	parts     map[part]*part
	responses map[string]*Request // by response id
	sources   map[string]bool
	keys      map[string]bool
	content   hash.Hash
}

func (l *loader) add(index int, record *format.Record) {
	p := l.plan
	if record.Kind != trace.KindRequest {
		if record.Gap != nil {
			p.Dropped, p.gaps = p.Dropped+record.Gap.Count, append(p.gaps, index)
		}
		return
	}
	r := newRequest(index, record)
	p.requests = append(p.requests, r)
	if p.Clock == "" || record.Clock == trace.ClockNone {
		p.Clock = record.Clock
	}
	if rate := record.SampleRate; rate != nil && *rate > 0 && *rate < cmp.Or(p.SampleRate, 1) {
		p.SampleRate = *rate
	}
	if record.Source != "" {
		l.sources[record.Source] = true
	}
	if !r.Text && record.KeyID != "" {
		l.keys[record.KeyID] = true
	}
	l.hash(record)

	if r.API != nil && r.Skip == "" && lengthsOnly(record) {
		l.addLengths(r, record)
		// What the ids say, and not their values, which an import may have keyed.
		fmt.Fprintln(l.content, r.Stream, *r.lengths)
		return
	}

	l.follow(r, record)
	body, replies := p.read(r, record)
	l.sessions.link(r, record, body, replies)
	if body == nil || r.Skip == SkipRejected {
		return
	}
	r.template = l.template(r, body)
	l.index(r, body)
}

func (l *loader) hash(record *format.Record) {
	known := func(n *int) string {
		if n == nil {
			return "null"
		}
		return strconv.Itoa(*n)
	}
	fmt.Fprintln(l.content, record.ID, record.Arrival, record.API, record.Model, record.Session, record.Outcome,
		known(record.PromptTokens), known(record.OutputTokens), known(record.CachedTokens), len(record.Body), len(record.Reply))
	l.content.Write(record.Body)
	l.content.Write(record.Reply)
}

// index adds a request's texts to the span tree, and its outline to the parts.
func (l *loader) index(r *Request, body *api.Request) {
	var messages, tools *span // the end of each chain so far
	forked := r.parent != nil // anchors has no use for a later turn's fork
	for _, s := range outline(body) {
		text := s.shaped() // checked by read
		var end, known *span
		switch {
		case len(text.Blocks) == 0:
		case s.kind.isTool():
			end, known = l.plan.spans.add(tools, text, r.session)
			tools = end
		case s.kind.isReasoning():
			end, _ = l.plan.spans.add(messages, text, r.session)
		default:
			if s.kind == kindPrompt || s.kind == kindSameQuery {
				messages = nil
			}
			end, known = l.plan.spans.add(messages, text, r.session)
			if messages, end.media = end, s.media; s.media && sizeOf(s.part).Valid() {
				r.template.addImage(sizeOf(s.part), end)
			}
		}
		if end != nil && !s.kind.isReasoning() {
			if !forked && known != nil {
				r.fork = fork{r.last, known}
			}
			// Templates order tools and system messages differently, so only a fork
			// that comes after both has a known place.
			if forked = forked || known != end; forked && s.kind.isTool() {
				r.fork = fork{}
			}
		}
		r.template.used[s.kind] = true
		next := part{previous: r.last, kind: s.kind, message: s.message, end: end}
		if r.last = l.parts[next]; r.last == nil {
			r.last = &next
			l.parts[next] = r.last
		}
		if s.name != nil && l.plan.names[*s.name] == 0 {
			l.plan.names[strings.Clone(*s.name)] = uint64(len(l.plan.names) + 1)
		}
	}
	if messages != nil {
		messages.endsRequest = true
	}
}

// parse returns a request's whole body, as bytes and parsed.
func (p *Plan) parse(r *Request, record *format.Record) ([]byte, *api.Request, error) {
	stored, err := p.storedBody(r, record)
	if err != nil {
		return nil, nil, err
	}
	body, err := r.API.Parse(stored)
	return stored, body, err
}

// read returns a record's body and replies in shape form, or nil, and notes why
// the request cannot be replayed if it cannot.
func (p *Plan) read(r *Request, record *format.Record) (*api.Request, []api.Message) {
	if r.API == nil {
		r.Skip = SkipUnknownAPI
		return nil, nil
	}
	_, body, err := p.parse(r, record)
	if err != nil {
		r.Skip = SkipNoBody
		return nil, nil
	}
	replies := api.ParseReply(record.Reply)
	r.describe(body)
	if r.Text {
		shape.Hasher{}.Apply(body, replies)
	}
	if len(replies) == 1 {
		r.replyEstimate = estimate(&replies[0])
	}
	for _, s := range outline(body) {
		if s.text == nil || s.media {
			continue
		}
		if _, err := shape.ParseText(s.text.Value); err != nil {
			r.Skip = SkipNoBody
			return nil, nil
		}
	}
	return body, replies
}
