package workload

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/compact"
	"github.com/tokentape/tokentape/internal/privacy/shape"
	"github.com/tokentape/tokentape/internal/trace"
)

// loader holds what is needed only while a trace is read.
type loader struct {
	pauses     []format.Gap
	workload   *Workload
	sessions   *linker
	texts      textTree
	hashes     hashTree
	parts      *compact.Index[part]
	traits     map[traits]int
	lastTraits int
	responses  *compact.Map            // requests, by the hash of their response id
	tips       compact.Table[tipField] // by request
	sources    map[string]bool
	keys       map[string]bool
	content    hash.Hash
	counts     countJudge
	findings   map[string]finding // of an earlier reading, by path
	witnesses  []witnesses        // by lost field
	longest    int                // the most output tokens so far
	lastCut    int                // one more than the latest request whose history had lost its blocks

	// Of the record in hand.
	news    novelty
	line    []byte
	slots   []slot
	shapes  []shape.Text // by slot
	parser  shape.Parser
	resumed *resumption // nil if its whole history is in hand
	tip     tip
}

// index reads a trace into a workload.
func index(ctx context.Context, records Records, findings map[string]finding) (*Workload, []witnesses, error) {
	w := &Workload{records: records, names: map[string]uint64{}}
	spans := &spanBuilder{spans: &w.spans}
	defer spans.hashes.Close()
	spans.add() // none
	l := loader{
		workload:  w,
		sessions:  newLinker(w),
		texts:     newTextTree(spans),
		hashes:    hashTree{newTree(spans), compact.NewMap()},
		parts:     compact.NewIndex(func(id int) part { return w.parts.at(partID(id)) }),
		traits:    map[traits]int{},
		responses: compact.NewMap(),
		sources:   map[string]bool{},
		keys:      map[string]bool{},
		content:   sha256.New(),
		counts:    newCountJudge(),
		findings:  findings,
	}
	l.sessions.sentBefore = l.texts.sentBefore
	for next := range prepare(records) {
		if err := cmp.Or(ctx.Err(), next.err); err != nil {
			return nil, nil, err
		}
		l.add(next)
		if spans.err != nil {
			return nil, nil, spans.err
		}
	}
	w.Sessions, w.Keys = w.sessions.Len(), len(l.keys)
	w.Sources = slices.Sorted(maps.Keys(l.sources))
	w.Hash = "sha256:" + hex.EncodeToString(l.content.Sum(nil))
	l.counts.settle(w)
	l.settlePauses()
	grew := l.texts.mendForks(w.MadeUp()) // a hit there is on the whole of the earlier text
	w.samples = groupSamples(slices.DeleteFunc(w.samples, func(v forkSample) bool { return grew[v.span] }))
	w.estimateOutputs()
	w.plain = sync.OnceValue(func() *Sizing { return w.SizeFor(nil) })
	return w, l.witnesses, nil
}

func (l *loader) add(next prepared) {
	w, index, record := l.workload, next.index, next.Record
	if record.Kind != trace.KindRequest {
		if gap := record.Gap; gap != nil {
			w.gaps = append(w.gaps, index)
			l.addGap(*gap)
		}
		return
	}
	request := w.newRequest(index, record)
	r := &request
	l.news, l.resumed, l.tip = novelty{}, nil, tip{}
	l.tips.Add()
	defer l.keep(r)
	if w.Clock == "" || record.Clock == trace.ClockNone {
		w.Clock = record.Clock
	}
	if rate := record.SampleRate; rate != nil && *rate > 0 && *rate < cmp.Or(w.SampleRate, 1) {
		w.SampleRate = *rate
	}
	if record.Source != "" {
		l.sources[record.Source] = true
	}
	if !r.Text && record.KeyID != "" {
		l.keys[record.KeyID] = true
	}
	w.holdsText = w.holdsText || r.Text && len(record.Body) > 0
	l.hash(record)

	if r.API != nil && r.Skip == "" && lengthsOnly(record) {
		l.addLengths(r, record)
		// What the ids say, and not their values, which an import may have keyed.
		b := append(strconv.AppendBool(l.line[:0], r.Stream), " {"...)
		b = append(strconv.AppendInt(b, int64(r.blockSize), 10), ' ')
		l.content.Write(append(strconv.AppendInt(b, int64(r.reused), 10), "}\n"...))
		return
	}

	l.follow(r, record)
	body, replies := l.read(r, next)
	l.sessions.link(r, record, body, replies, l.resumed)
	if body == nil || r.Skip == SkipRejected {
		return
	}
	r.template = l.template(r, body)
	l.index(r)
	l.keepTip(r, body)
}

func (l *loader) hash(record *format.Record) {
	b := append(append(l.line[:0], record.ID.String()...), ' ')
	b = append(strconv.AppendInt(b, record.Arrival, 10), ' ')
	for _, name := range []string{record.API, record.Model, record.Session, record.Outcome} {
		b = append(append(b, name...), ' ')
	}
	for _, count := range []*int{record.PromptTokens, record.OutputTokens, record.CachedTokens, new(len(record.Body)), new(len(record.Reply))} {
		if count == nil {
			b = append(b, "null "...)
		} else {
			b = append(strconv.AppendInt(b, int64(*count), 10), ' ')
		}
	}
	b[len(b)-1], l.line = '\n', b
	l.content.Write(b)
	l.content.Write(record.Body)
	l.content.Write(record.Reply)
	l.content.Write(record.LeftOut)
}

// index adds a request's texts to the span tree, and its outline to the parts.
func (l *loader) index(r *Request) {
	w, session := l.workload, r.Session.Index
	var messages, tools, deferred, sources spanID // the end of each chain so far
	var parting, beforeName forkSample
	var newLabels labelSet
	var sharesSources bool
	alike := true              // every prompt of a list parts ways where its first does
	forked := r.Parent != None // anchors has no use for a later turn's fork
	if c := l.resumed; c != nil {
		messages, r.last, l.news.repeats = c.messages, c.earlier.last, true
	}
	for i, s := range l.slots {
		text := l.shapes[i]
		var end, known spanID
		switch {
		case len(text.Blocks) == 0:
		case s.kind == kindDeferredTool:
			end, known = l.texts.add(deferred, text, session)
			deferred = end
		case s.kind.isSource():
			end, known = l.texts.add(sources, text, session)
			sources, sharesSources = end, sharesSources || known != 0
		case s.kind == kindTitle:
			end, known = l.texts.add(sources, text, session)
		case s.kind.isTool():
			end, known = l.texts.add(tools, text, session)
			tools = end
		case s.kind.isAside():
			end, known = l.texts.add(messages, text, session)
		default:
			if s.kind == kindPrompt || s.kind == kindSameQuery {
				messages = 0
			}
			end, known = l.texts.add(messages, text, session)
			w.spans.at(end).mark(markMedia, s.media)
			l.texts.ended(end)
			messages = end
			l.noteNews(s, end, known)
			if s.media && sizeOf(s.part).Valid() {
				r.template.addImage(sizeOf(s.part), end)
			}
		}
		if text.Abridged {
			l.noteAbridged(s, end, known)
		}
		if end != 0 && !s.kind.isAside() {
			if !forked && known != 0 {
				parting = forkSample{fork: fork{r.last, known}, request: int32(r.Index), newLabels: newLabels}
			}
			// Templates order tools, documents and system messages differently, so only a fork
			// that comes after all has a known place. New documents end a match wherever they stand.
			forked, alike = forked || known != end, alike && known == parting.span && known != end
			if forked && (s.kind.isTool() || s.kind.isSource() && sharesSources) {
				parting = forkSample{}
			}
		}
		r.template.used[s.kind] = true
		next := part{previous: r.last, kind: s.kind, message: int32(s.message + l.resumed.offset()), end: end}
		if name := w.numberName(s.name); s.kind.isTool() {
			next.tool = int32(name)
		}
		earlier := w.parts.Len()
		if r.last = l.part(next); s.kind.isLabel() && w.parts.Len() > earlier {
			if s.kind == kindName && !forked && newLabels&labelOf(kindName) == 0 {
				beforeName = parting
				beforeName.atName = true
			}
			newLabels |= labelOf(s.kind)
		}
	}
	if l.tip.messages = messages; messages != 0 {
		w.spans.at(messages).mark(markEndsRequest, true)
	}
	comparable := r.Replies == 1 || r.Replies == r.Prompts && alike
	if parting.span != 0 && r.Recorded.Prompt != nil && comparable && !r.hasMedia {
		w.samples = append(w.samples, parting)
		if beforeName.span != 0 && beforeName.fork != parting.fork {
			w.samples = append(w.samples, beforeName)
		}
	}
}

// numberName returns the number of a tool's name, or zero if there is none.
func (w *Workload) numberName(name *string) uint64 {
	if name == nil {
		return 0
	}
	number := w.names[*name]
	if number == 0 {
		number = uint64(len(w.names) + 1)
		w.names[strings.Clone(*name)] = number
	}
	return number
}

// noteNews adds a text that has just been inserted to what is new in the request.
func (l *loader) noteNews(s slot, end, known spanID) {
	l.news.repeats, l.news.isNew = l.news.repeats || known != 0, known != end
	added := l.workload.spans.at(end)
	switch {
	case known == end, s.kind.isAssistant(), s.kind.isCall(), s.kind == kindFirstSystem, s.kind == kindSystem:
		l.news.tokens = 0 // a server may hold all this from before the recording
	case known == 0:
		l.news.tokens += added.estimate()
	case l.texts.followsEnd(added):
		l.news.tokens = added.estimate() - blockTokens(added.start()) - l.longest // it may go on with a reply
	default:
		l.news.tokens = added.estimate() - blockTokens(added.start())
	}
}

// part returns the id of a part, which is added if it is new.
func (l *loader) part(p part) partID {
	// A turn's parts were added one after another, so history is mostly found without a search.
	parts := &l.workload.parts
	if next := p.previous + 1; int(next) <= parts.Len() && parts.at(next) == p {
		return next
	}
	id, found := l.parts.Find(p)
	if !found {
		id = int(parts.add(p))
		l.parts.Put(id)
	}
	return partID(id)
}

// read returns a record's body and replies in shape form, or nil, and notes why
// the request cannot be replayed if it cannot. It leaves the body's slots in the loader.
func (l *loader) read(r *Request, next prepared) (*api.Request, []api.Message) {
	record, replies := next.Record, next.replies
	if r.API == nil {
		r.Skip = SkipUnknownAPI
		return nil, nil
	}
	body, resumed := next.body, (*resumption)(nil)
	if r.continues != None {
		body, resumed = l.withHistory(r, record)
	}
	if body == nil {
		r.Skip = SkipNoBody
		return nil, nil
	}
	if r.API == api.Responses && record.ResponseID != "" {
		l.tip.opening = l.opening(r, record, body)
	}
	r.describe(body)
	l.noteLost(r, record, body)
	var earlier shape.Earlier
	if l.resumed = resumed; resumed != nil {
		earlier.Messages, earlier.State = resumed.known, resumed.state
		r.Messages, r.hasMedia = r.Messages+resumed.offset(), r.hasMedia || resumed.earlier.hasMedia
	}
	if r.Text {
		body.Model = trace.ServedModel(r.Model, body.Model)
		l.tip.state = shape.Hasher{}.ApplyAfter(earlier, body, replies)
	}
	if len(replies) == 1 {
		r.replyEstimate = l.estimate(&replies[0])
	}
	l.slots, l.shapes = outline(l.workload.withArguments(r, record, body)), l.shapes[:0]
	if resumed != nil {
		l.slots = slices.DeleteFunc(l.slots, func(s slot) bool { return s.message < resumed.known })
	}
	l.parser.Reset()
	for _, s := range l.slots {
		text, err := s.shaped(&l.parser)
		if err != nil {
			r.Skip = SkipNoBody
			return nil, nil
		}
		l.shapes = append(l.shapes, text)
	}
	return body, replies
}
