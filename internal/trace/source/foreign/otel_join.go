package foreign

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/base/sorting"
	"github.com/tokentape/tokentape/internal/trace"
)

const (
	// Spans wait for the others of their call until the file ends, or they take this much memory.
	maxWaitingBytes = 64 << 20
	// Text that comes after its call's record was made stays in memory.
	maxLateBytes = 256 << 20
	recordBytes  = 512
)

// spanJoin makes one record of all the spans that a client, a gateway and a server wrote of a call.
type spanJoin struct {
	sessions *sharedIDs
	links    spanLinks

	waiting      []*tracedCall
	waitingBytes int
	late         map[uuid.UUID]*format.Record // what later spans add to a record
	lateBytes    int
}

// A tracedCall is a span, and once others are joined to it, the call.
type tracedCall struct {
	modelCall
	start          int64
	prompt, output int // -1 if unknown
	failed         bool

	into      *tracedCall
	observers []uint64
	record    uuid.UUID // once it is made
	session   string    // the record's
	arrival   int64     // likewise
	bodyBytes int
}

func (im *Importer) spanJoin() *spanJoin {
	if im.spans == nil {
		im.spans = &spanJoin{sessions: &im.sharedSessions, links: newSpanLinks(), late: map[uuid.UUID]*format.Record{}}
	}
	return im.spans
}

// add takes a row's spans, and for each its call or nil.
func (j *spanJoin) add(f *File, spans []*span, calls []*modelCall) error {
	for i, s := range spans {
		if !j.links.see(s) || calls[i] == nil { // files may overlap
			continue
		}
		rec := calls[i].rec
		call := &tracedCall{modelCall: *calls[i], start: rec.Arrival, failed: rec.Outcome != trace.OK, observers: []uint64{s.observer}}
		call.prompt, call.output = *cmp.Or(rec.PromptTokens, new(-1)), *cmp.Or(rec.OutputTokens, new(-1))
		if j.links.addPiece(call) {
			f.note("vLLM's spans for a request's further prompts and choices are added to its counts: %d")
			continue
		}
		j.waiting, j.waitingBytes = append(j.waiting, call), j.waitingBytes+recordBytes+len(rec.Body)+len(rec.Reply)
	}
	if j.waitingBytes > maxWaitingBytes {
		return j.settle(f)
	}
	return nil
}

// settle joins the waiting spans to each other and to earlier ones, and makes the new records.
func (j *spanJoin) settle(f *File) error {
	spans := j.waiting
	j.waiting, j.waitingBytes = nil, 0
	// A gateway's attempt that succeeded is the client's call, and those that failed are further requests.
	slices.SortStableFunc(spans, func(a, b *tracedCall) int { return sorting.TrueFirst(!a.failed, !b.failed) })
	j.links.join(f, spans)

	// The span nearest the engine knows best what it was sent, and when.
	slices.SortStableFunc(spans, func(a, b *tracedCall) int {
		return cmp.Or(sorting.TrueFirst(a.engine, b.engine), cmp.Compare(b.start, a.start))
	})
	var calls []*tracedCall
	merged := map[*tracedCall]*modelCall{}
	for _, s := range spans {
		call := s.call()
		if best := merged[call]; best != nil {
			best.fill(&s.modelCall)
		} else {
			merged[call], calls = new(s.modelCall), append(calls, call)
		}
		s.rec = nil
	}
	for _, call := range slices.Backward(calls) {
		if err := j.write(f, call, merged[call]); err != nil {
			return err
		}
	}
	return nil
}

func (j *spanJoin) write(f *File, call *tracedCall, said *modelCall) error {
	rec := said.rec
	if said.named {
		j.sessions.keep(rec.Session)
	}
	if call.record != uuid.Nil {
		j.amend(f, call, said)
		return nil
	}
	id := strconv.FormatUint(said.id, 16)
	if j.sessions.see(rec, id); !said.named && j.sessions.isShared(rec.Session) {
		f.note("calls that name no conversation are one session if they share a trace")
	}
	if rec.Outcome == trace.OK && rec.PromptTokens == nil {
		f.note("calls without token counts, which a client's stream has only if it asks for usage: %d")
	}
	rec.Cache = trace.Marker(rec.PromptTokens, rec.CachedTokens)
	err := f.addLogged(new(row), id, rec)
	call.record, call.session, call.arrival, call.bodyBytes = rec.ID, rec.Session, rec.Arrival, len(rec.Body)
	return err
}

// amend keeps what a span adds to a record that is already made.
func (j *spanJoin) amend(f *File, call *tracedCall, said *modelCall) {
	rec := said.rec
	if said.engine && rec.Arrival != call.arrival {
		f.note("%d calls keep the times of their client or gateway, whose spans came first; name this file first to get the engine's")
		rec.TTFTMillis = nil // it counts from another start
	}
	switch size := len(rec.Body) + len(rec.Reply); {
	case len(rec.Body) <= call.bodyBytes:
		rec.Body, rec.Reply = nil, nil
	case j.lateBytes+size > maxLateBytes:
		f.note(fmt.Sprintf("text beyond %d MiB for calls that an earlier span began is left out; name the file with the text first: %%d calls", maxLateBytes>>20))
		rec.Body, rec.Reply = nil, nil
	default:
		call.bodyBytes, j.lateBytes = len(rec.Body), j.lateBytes+size
	}
	if !said.named && rec.Session != call.session {
		j.sessions.see(&format.Record{Session: rec.Session, Outcome: rec.Outcome}, call.record.String()) // once, however many spans
	}
	if earlier := j.late[call.record]; earlier != nil {
		fillRecord(earlier, rec)
		earlier.Session = cmp.Or(j.betterSession(earlier, rec), earlier.Session)
	} else {
		j.late[call.record] = rec
	}
}

// betterSession returns the later span's session if it is one, and the record's is not.
func (j *spanJoin) betterSession(rec, later *format.Record) string {
	if j.sessions.isNamed(later.Session) || !j.sessions.isShared(rec.Session) {
		return later.Session
	}
	return ""
}

func (j *spanJoin) finish(rec *format.Record) {
	if late := j.late[rec.ID]; late != nil {
		fillRecord(rec, late)
		rec.Session = cmp.Or(j.betterSession(rec, late), rec.Session)
		rec.Cache = trace.Marker(rec.PromptTokens, rec.CachedTokens)
	}
	j.sessions.finish(rec)
}

// fill adds what a span further from the engine knows.
func (c *modelCall) fill(outer *modelCall) {
	fillRecord(c.rec, outer.rec)
	// Without propagation, each span nearer the engine has a trace of its own.
	if !c.named {
		c.rec.Session, c.named = cmp.Or(outer.rec.Session, c.rec.Session), outer.named
	}
}

// fillRecord gives a record copies of what it lacks. The longer text wins, since
// LiteLLM's spans leave out tool calls.
func fillRecord(rec, from *format.Record) {
	if len(from.Body) > len(rec.Body) {
		rec.API, rec.Path, rec.Mode, rec.BodyState = from.API, from.Path, from.Mode, from.BodyState
		rec.Body, rec.Reply = slices.Clone(from.Body), slices.Clone(from.Reply)
	}
	rec.Model, rec.FinishReason = cmp.Or(rec.Model, from.Model), cmp.Or(rec.FinishReason, from.FinishReason)
	fillValue(&rec.Stream, from.Stream)
	fillValue(&rec.PromptTokens, from.PromptTokens)
	fillValue(&rec.CachedTokens, from.CachedTokens)
	if rec.Outcome != from.Outcome {
		return
	}
	fillValue(&rec.Status, from.Status)
	fillValue(&rec.OutputTokens, from.OutputTokens)
	fillValue(&rec.ReasoningTokens, from.ReasoningTokens)
	fillValue(&rec.TTFTMillis, from.TTFTMillis)
}

func fillValue[T any](to **T, from *T) {
	if *to == nil && from != nil {
		*to = new(*from)
	}
}
