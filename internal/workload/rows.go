package workload

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/compact"
)

// A workload keeps a request as a row of numbers, one of which names its traits.
type requestField uint8

const (
	requestTraits requestField = iota
	requestLast
	requestPrompt // the recorded counts are one more than they say, and zero if unknown
	requestOutput
	requestCached
	requestEvents
	requestOutputTokens
	requestOutputEstimated
	requestReplyEstimate
	requestLimit
	requestMessages
	requestPrompts
	requestReplies
	requestReplyAt
	requestReused
	requestSession
	requestParent // these four count back from the request, and zero is None
	requestAfter
	requestContinues
	requestRewrites
	requestGapsBefore
	requestArrival
	requestTTFT
	requestE2E
	requestIDHigh
	requestIDLow
)

// traits are what many requests have alike. A trace has few mixes of them.
type traits struct {
	api                                                *api.API
	template                                           *Template
	mode, model, class, source, replica, skip, outcome string
	status, truncateAt, blockSize                      int
	lost                                               lostSet

	stream, text, salted, constrained, markable, skipsCache bool
	plainReply, hasMedia, bodiless, hasTTFT, hasTime        bool
	fenced, dropsReasoning, echoesRewritten                 bool
}

func (r *Request) traits() traits {
	was := &r.Recorded
	return traits{
		r.API, r.template, r.Mode, r.Model, r.Class, r.Source, r.Replica, r.Skip, was.Outcome, was.Status, r.truncateAt, r.blockSize, r.lost,
		r.Stream, r.Text, r.Salted, r.Constrained, r.Markable, r.SkipsCache, r.plainReply, r.hasMedia, r.bodiless, was.TTFTMillis != nil, was.E2EMillis != nil,
		r.Fenced, r.DropsReasoning, r.EchoesRewritten,
	}
}

// keep adds a request that has been linked to the workload.
func (l *loader) keep(r *Request) {
	l.counts.add(r, l.news)
	if out := r.Recorded.Output; out != nil {
		l.longest = max(l.longest, *out)
	}
	w, t := l.workload, r.traits()
	number := l.numberOf(t)
	count := func(n *int) int {
		if n == nil {
			return 0
		}
		return *n + 1
	}
	row, was := w.requests.Add(), &r.Recorded
	for f, value := range [...]int{
		requestTraits: number, requestLast: int(r.last), requestSession: r.Session.Index, requestGapsBefore: r.record - r.Index,
		requestPrompt: count(was.Prompt), requestOutput: count(was.Output), requestCached: count(was.Cached), requestEvents: count(was.Events),
		requestReplyEstimate: r.replyEstimate, requestLimit: r.Limit, requestReplyAt: r.ReplyAt, requestReused: r.reused,
		requestMessages: r.Messages, requestPrompts: r.Prompts, requestReplies: r.Replies,
		requestParent: distance(r.Index, r.Parent), requestAfter: distance(r.Index, r.After), requestContinues: distance(r.Index, r.continues),
		requestRewrites: distance(r.Index, r.Rewrites),
	} {
		row.Set(requestField(f), value)
	}
	row.SetUint(requestArrival, uint64(r.Arrival))
	row.SetUint(requestIDHigh, binary.BigEndian.Uint64(r.ID[:]))
	row.SetUint(requestIDLow, binary.BigEndian.Uint64(r.ID[8:]))
	if t.hasTTFT {
		row.SetUint(requestTTFT, math.Float64bits(*was.TTFTMillis))
	}
	if t.hasTime {
		row.SetUint(requestE2E, math.Float64bits(*was.E2EMillis))
	}
}

func (l *loader) numberOf(t traits) int {
	w := l.workload
	if len(w.traits) > 0 && w.traits[l.lastTraits] == t {
		return l.lastTraits
	}
	number, known := l.traits[t]
	if !known {
		number, w.traits = len(w.traits), append(w.traits, t)
		l.traits[t] = number
	}
	l.lastTraits = number
	return number
}

// distance stores an earlier request's index, or None, in few bytes. before undoes it.
func distance(from, earlier int) int {
	if earlier == None {
		return 0
	}
	return from - earlier
}

func before(from, distance int) int {
	if distance == 0 {
		return None
	}
	return from - distance
}

// fetched is a request with room for what its Recorded points to.
type fetched struct {
	Request
	counts [requestEvents - requestPrompt + 1]int
	millis [2]float64
}

// fetch makes the ith request in the room given, without a sizing.
func (w *Workload) fetch(i int, into *fetched) *Request {
	row, r := w.requests.Row(i), &into.Request
	t := &w.traits[row.Int(requestTraits)]
	r.workload, r.Index, r.record, r.last = w, i, i+row.Int(requestGapsBefore), partID(row.Uint(requestLast))
	r.API, r.template, r.Mode, r.Model, r.Class, r.Source, r.Skip = t.api, t.template, t.mode, t.model, t.class, t.source, t.skip
	r.Stream, r.Text, r.Salted, r.Constrained, r.Markable = t.stream, t.text, t.salted, t.constrained, t.markable
	r.SkipsCache, r.Replica, r.Fenced, r.DropsReasoning = t.skipsCache, t.replica, t.fenced, t.dropsReasoning
	r.Rewrites, r.EchoesRewritten = before(i, row.Int(requestRewrites)), t.echoesRewritten
	r.plainReply, r.hasMedia, r.bodiless, r.truncateAt, r.blockSize = t.plainReply, t.hasMedia, t.bodiless, t.truncateAt, t.blockSize
	r.lost = t.lost

	binary.BigEndian.PutUint64(r.ID[:], row.Uint(requestIDHigh))
	binary.BigEndian.PutUint64(r.ID[8:], row.Uint(requestIDLow))
	r.Arrival, r.Session = time.Duration(row.Uint(requestArrival)), w.sessions.at(row.Int(requestSession))
	r.Parent, r.After, r.continues = before(i, row.Int(requestParent)), before(i, row.Int(requestAfter)), before(i, row.Int(requestContinues))
	r.OutputTokens, r.OutputEstimated = row.Int(requestOutputTokens), row.Int(requestOutputEstimated) > 0
	r.Messages, r.Prompts, r.Replies, r.Limit = row.Int(requestMessages), row.Int(requestPrompts), row.Int(requestReplies), row.Int(requestLimit)
	r.ReplyAt, r.reused, r.replyEstimate = row.Int(requestReplyAt), row.Int(requestReused), row.Int(requestReplyEstimate)

	was := &r.Recorded
	*was = Recorded{Outcome: t.outcome, Status: t.status}
	for n, count := range [...]**int{&was.Prompt, &was.Output, &was.Cached, &was.Events} {
		into.counts[n] = row.Int(requestPrompt+requestField(n)) - 1
		if into.counts[n] >= 0 {
			*count = &into.counts[n]
		}
	}
	if t.hasTTFT {
		into.millis[0] = math.Float64frombits(row.Uint(requestTTFT))
		was.TTFTMillis = &into.millis[0]
	}
	if t.hasTime {
		into.millis[1] = math.Float64frombits(row.Uint(requestE2E))
		was.E2EMillis = &into.millis[1]
	}
	return r
}

// unsized yields every request without its sizing. Each is good only until the next.
func (w *Workload) unsized(yield func(*Request) bool) {
	var room fetched
	for i := range w.Len() {
		if !yield(w.fetch(i, &room)) {
			return
		}
	}
}

// row returns the request's row, for what is quicker read or must be written there.
func (r *Request) row() compact.Row[requestField] { return r.workload.requests.Row(r.Index) }

func (w *Workload) traitsOf(i int) *traits { return &w.traits[w.requests.Row(i).Int(requestTraits)] }

// recordedPrompt is the ith request's prompt tokens, or -1 if they are unknown.
func (w *Workload) recordedPrompt(i int) int { return w.requests.Row(i).Int(requestPrompt) - 1 }

// recordedHit is the ith request's cached tokens, or -1 if they are unknown.
func (w *Workload) recordedHit(i int) int { return w.requests.Row(i).Int(requestCached) - 1 }

func (w *Workload) setRecordedHit(i, hit int) { w.requests.Row(i).Set(requestCached, hit+1) }

// end is when the ith request's recorded reply was complete, or its arrival if that is unknown.
func (w *Workload) end(i int) time.Duration {
	row := w.requests.Row(i)
	return time.Duration(row.Uint(requestArrival)) + fromMillis(math.Float64frombits(row.Uint(requestE2E)))
}

func fromMillis(ms float64) time.Duration { return time.Duration(ms * float64(time.Millisecond)) }
