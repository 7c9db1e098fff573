package workload

import (
	"net/http"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
)

// Reasons why a recorded request cannot be replayed.
const (
	SkipRejected   = "rejected"     // the server found it malformed or unauthorized
	SkipNoBody     = "no_body"      // it was over the size limit, or not understood
	SkipUnknownAPI = "unknown_api"  // only its arrival was recorded, or a newer release did
	SkipMedia      = "media"        // audio, video or a file, which shape mode does not keep
	SkipRemote     = "remote_media" // the server would fetch a URL that the trace chose
)

// None is the index of no request.
const None = -1

// Request is one recorded request, without its body.
type Request struct {
	Index   int // in the workload
	ID      uuid.UUID
	Arrival time.Duration // on the trace's clock
	API     *api.API      // nil if unknown
	Mode    string
	Model   string
	Class   string
	Source  string
	Replica string
	Stream  bool
	Text    bool // the trace holds its text, not its shape
	Salted  bool // the client sent a cache_salt, and the body holds it
	Fenced  bool // it sent one, whatever the mode
	Skip    string

	Recorded Recorded

	Session Session
	// Indexes in the workload, or None.
	Parent int // the request whose messages this one extends
	After  int // the request that it had to wait for
	// Rewrites is the turn whose history it seems, by the lengths, to send again with changes.
	Rewrites int
	// EchoesRewritten is set if that history ends with a reply of the length that Rewrites got.
	EchoesRewritten bool
	// DropsReasoning is set if it sends Parent's reply back without the reasoning.
	DropsReasoning bool
	// ReplyAt is the index of the message in which the client sent Parent's
	// reply back; zero if it did not.
	ReplyAt int

	PromptTokens    int // in the sizing that the request came from
	OutputTokens    int // of each reply
	OutputEstimated bool
	Limit           int // the client's max_tokens, or zero
	Messages        int // or prompts, in a text completion
	Prompts         int // that the server sees in it
	Replies         int
	Constrained     bool
	SkipsCache      bool // the server computes its whole prompt, whatever it holds
	Markable        bool // a salt can be written into the prompt

	workload   *Workload
	record     int  // its index in the trace
	plainReply bool // the reply sent back can be swapped for a fresh one
	truncateAt int  // the tokens that the server keeps of each prompt; -1 is its context
	hasMedia   bool
	lost       lostSet
	template   *Template
	sizing     *Sizing
	rendering  *Rendering // of its template, in that sizing
	last       partID
	continues  int // by previous_response_id, or None

	bodiless  bool // the record has lengths in place of a body
	blockSize int  // of such a record; zero if it has no ids
	reused    int  // its tokens in the leading blocks whose ids came before

	replyEstimate int // from the recorded reply's text
}

// Recorded is what happened the first time; nil is unknown.
type Recorded struct {
	Outcome                string
	Status                 int
	Prompt, Output, Cached *int
	Events                 *int
	TTFTMillis, E2EMillis  *float64
}

// newRequest returns the request that is to be the workload's next, not yet linked.
func (w *Workload) newRequest(index int, record *format.Record) Request {
	r := Request{
		Index:   w.Len(),
		ID:      record.ID,
		Arrival: time.Duration(record.Arrival) * time.Microsecond,
		API:     api.ByName(record.API),
		Mode:    record.Mode,
		Model:   record.Model,
		Class:   record.Class,
		Source:  record.Source,
		Replica: record.Replica,
		Fenced:  record.CacheSalt != "",
		Stream:  record.Stream != nil && *record.Stream,
		Text:    record.Mode != trace.ModeShape,
		Replies: 1, Prompts: 1,
		Recorded: Recorded{
			Outcome: record.Outcome,
			Prompt:  credible(record.PromptTokens, 1), Output: credible(record.OutputTokens, 0), Cached: credible(record.CachedTokens, 0),
			Events: credible(record.OutputEvents, 0), TTFTMillis: record.TTFTMillis, E2EMillis: record.E2EMillis,
		},
		Session: Session{Index: None}, Parent: None, After: None, Rewrites: None,
		workload: w, record: index, continues: None,
	}
	if record.Status != nil {
		r.Recorded.Status = *record.Status
	}
	if IsRejection(r.Recorded.Status) {
		r.Skip = SkipRejected
	}
	return r
}

// IsRejection reports whether a status faults the request. One that a busy server turned away is real demand.
func IsRejection(status int) bool {
	return status >= 300 && status < 500 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests
}

// maxCount is beyond any context, and keeps an edited count from filling memory with filler.
const maxCount = 1 << 24

// credible makes an impossible count unknown. Some gateways report a prompt of
// zero tokens when they have not counted it.
func credible(count *int, least int) *int {
	if count == nil || *count < least || *count > maxCount {
		return nil
	}
	return count
}

func (r *Request) describe(body *api.Request) {
	r.Stream, r.Salted = body.Stream, r.Text && body.CacheSalt != ""
	r.Messages, r.Limit = len(body.Messages), body.MaxTokens
	r.Replies, r.Constrained = body.Replies(), body.Constrained()
	r.Prompts, r.Markable, r.truncateAt = body.Prompts(), true, body.TruncateAt()
	r.SkipsCache = skipsCache(body)
	remote, lost := r.Text && body.Remote, false
	for _, m := range body.Messages {
		for _, p := range m.Parts {
			if p.Media == "" {
				r.Markable = r.Markable && (p.Text.Editable() || p.Text.Value == "" || p.Reference)
				continue
			}
			r.hasMedia, remote, lost = true, remote || p.Remote, lost || !r.Text && !sizeOf(&p).Valid()
		}
	}
	switch {
	case r.Skip != "":
	case lost:
		r.Skip = SkipMedia
	case remote:
		r.Skip = SkipRemote
	}
}

// Truncated reports whether the server cuts a prompt that is too long, and does not refuse it.
func (r *Request) Truncated() bool { return r.truncateAt != 0 }

// APIName is empty for an API that this release does not know.
func (r *Request) APIName() string {
	if r.API == nil {
		return ""
	}
	return r.API.Name
}

// Duration is how long the recorded request took, or zero if that is unknown.
func (r *Request) Duration() time.Duration {
	if r.Recorded.E2EMillis == nil {
		return 0
	}
	return fromMillis(*r.Recorded.E2EMillis)
}

// Served reports whether the server took the request in, as far as we know.
func (r *Request) Served() bool {
	seen := &r.Recorded
	if seen.Outcome == trace.StreamError { // a full queue can be told inside a 200
		return seen.Status < 400 && (seen.Events == nil || *seen.Events > 0)
	}
	return seen.Outcome != trace.HTTPError && seen.Outcome != trace.Unreachable
}

func (r *Request) pools() bool { return r.API != nil && r.API.Pools }

func (r *Request) succeeded() bool { return succeeded(r.Recorded.Outcome) }

func succeeded(outcome string) bool { return outcome == trace.OK || outcome == "" }

// fallbackOutput is the reply length when a trace holds no finished reply at all.
const fallbackOutput = 128

// estimate is about how many tokens a reply in shape form had.
func (l *loader) estimate(reply *api.Message) (tokens int) {
	for _, s := range appendMessage(nil, []api.Message{*reply}, 0, 0) {
		text, _ := s.shaped(&l.parser) // a damaged one counts for nothing
		tokens += text.Tokens
	}
	return min(tokens, maxCount)
}

// estimateOutputs gives every request a reply length. One that was never
// finished gets the median of the rest.
func (w *Workload) estimateOutputs() {
	known := make([]int32, 0, w.Len())
	for r := range w.unsized {
		if out := r.Recorded.Output; out != nil && r.succeeded() && !r.pools() {
			tokens := max(1, (*out+r.Replies/2)/r.Replies)
			r.row().Set(requestOutputTokens, tokens)
			known = append(known, int32(tokens))
		}
	}
	median := fallbackOutput
	if slices.Sort(known); len(known) > 0 {
		median = int(known[len(known)/2])
	}
	for r := range w.unsized {
		if r.OutputTokens > 0 || r.pools() {
			continue
		}
		r.OutputTokens = median
		if events := r.Recorded.Events; events != nil && *events > 0 {
			r.OutputTokens = max(1, *events/r.Replies)
			if !r.succeeded() {
				// It was still going, and must be again when it is cancelled.
				r.OutputTokens = max(median, 2*r.OutputTokens+1)
			}
		} else if r.replyEstimate > 0 && r.succeeded() {
			r.OutputTokens = r.replyEstimate
		}
		if r.Limit > 0 {
			r.OutputTokens = min(r.OutputTokens, r.Limit)
		}
		r.row().Set(requestOutputTokens, r.OutputTokens)
		r.row().Set(requestOutputEstimated, 1)
	}
}
