package capture

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/api/jsonscan"
	"github.com/tokentape/tokentape/internal/trace"
)

// An observation is what the proxy saw of one request, not yet sanitized. The
// exchange fills it in and then hands it to the intake.
type observation struct {
	submitted time.Time // to the recorder

	skip      string     // why it is only counted; empty if it is to be recorded
	admission *admission // in that case

	api        *api.API // nil if only the arrival is recorded
	name, path string   // of the route, in that case

	arrival           int64 // microseconds since the Unix epoch
	elapsed, overhead time.Duration

	session, parentSession, class string
	credentials                   credentials // never stored
	agent, replica                string      // nor are these
	steering                      api.Steering

	body         []byte
	readers      bodyReaders
	bodyState    string
	bodyEncoding string
	decoded      bool

	bodyShare, replyShare share
	limit                 string // that the body or the reply went over

	status        int        // that the client got; zero if it left first
	meter         *api.Meter // nil if the upstream's reply never began, or is not read
	replied       bool       // it began
	replyEncoding string
	compressed    []byte // the reply, if it has an encoding; stops growing past maxBody
	ending        api.Ending
	judged        *api.Result

	panicked bool
}

// guard runs recording code on a request's goroutine, and reports whether it
// returned. A panic costs the record and nothing else.
func (o *observation) guard(f func()) bool {
	ok := survives(f)
	o.panicked = o.panicked || !ok
	return ok
}

// survives discards a panic's value, which can quote a request.
func survives(f func()) (ok bool) {
	defer func() { _ = recover() }()
	f()
	return true
}

// route gives the API's name and its path's template.
func (o *observation) route() (name, path string) {
	if o.api == nil {
		return o.name, o.path
	}
	return o.api.Name, o.api.Path
}

func (o *observation) begin(resp *http.Response) {
	o.replied, o.status, o.replyEncoding = true, resp.StatusCode, contentEncoding(resp.Header)
	if o.api != nil {
		o.meter = o.api.NewMeter(resp.StatusCode, resp.Header.Get("Content-Type"))
		o.meter.KeepText = o.skip == ""
	}
}

func (o *observation) feed(p []byte, at time.Duration) {
	switch {
	case o.panicked, o.meter == nil, !accepted(o.status): // nothing of an error's text is recorded
	case !o.replyShare.grow(o.meter.Buffered() + len(o.compressed) + len(p)):
		o.meter, o.compressed, o.limit = nil, nil, limitMemory
		o.replyShare.release()
	case o.replyEncoding == "":
		o.guard(func() { o.meter.Feed(p, at) })
	case len(o.compressed) <= maxBody:
		o.compressed = append(o.compressed, p...)
	}
}

// size is roughly the memory that the observation holds.
func (o *observation) size() int {
	n := 1<<10 + cap(o.body) + cap(o.compressed) + len(o.session) + len(o.parentSession) + o.credentials.size()
	if o.meter != nil {
		n += o.meter.Buffered()
	}
	return n
}

// request returns the body as the upstream read it, and its state.
func (o *observation) request() ([]byte, string) {
	if o.decoded || o.bodyState != trace.BodyComplete {
		return o.body, o.bodyState
	}
	o.decoded = true
	var err error
	if o.bodyEncoding != "" {
		o.body, err = decompress(o.body, o.bodyEncoding)
	}
	switch {
	case errors.Is(err, errTooLarge), err == nil && (jsonscan.DeeperThan(o.body, maxDepth) || api.Overlong(o.body)):
		o.body, o.bodyState = nil, trace.BodyOverLimit
	case err != nil:
		o.body, o.bodyState = nil, trace.BodyUnparsed
	}
	return o.body, o.bodyState
}

// discard ends the use of the body.
func (o *observation) discard() {
	o.readers.recycle(o.body)
	o.body = nil
}

var outcomeWithoutReply = map[api.Ending]string{
	api.EndBroken: trace.Unreachable, api.EndCancelled: trace.Cancelled, api.EndTimeout: trace.Timeout,
}

// outcomeUnread judges a reply with a good status by how it ended.
var outcomeUnread = map[api.Ending]string{
	api.EndClean: trace.OK, api.EndBroken: trace.Truncated, api.EndCancelled: trace.Cancelled, api.EndTimeout: trace.Timeout,
}

// result judges the reply, once it has ended.
func (o *observation) result() api.Result {
	if o.judged == nil {
		o.judged = new(o.judge())
	}
	return *o.judged
}

func (o *observation) judge() api.Result {
	switch {
	case o.meter != nil:
	case !o.replied:
		return api.Result{Outcome: outcomeWithoutReply[o.ending]}
	case accepted(o.status), o.status == http.StatusSwitchingProtocols:
		return api.Result{Outcome: outcomeUnread[o.ending]}
	default:
		return api.Result{Outcome: trace.HTTPError}
	}
	if o.replyEncoding == "" || !accepted(o.status) {
		return o.meter.Finish(o.ending)
	}
	// A reply that was cut short decompresses as far as it goes.
	plain, err := decompress(o.compressed, o.replyEncoding)
	if !errors.Is(err, errTooLarge) && !errors.Is(err, errors.ErrUnsupported) {
		o.meter.Feed(plain, 0)
		return o.meter.Finish(o.ending)
	}
	return api.Result{Outcome: outcomeUnread[o.ending]}
}

var errTooLarge = errors.New("too large to record")

func decompress(data []byte, encoding string) ([]byte, error) {
	if len(data) > maxBody {
		return nil, errTooLarge
	}
	var plain io.Reader
	switch encoding {
	case "gzip", "x-gzip":
		r, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		plain = r
	case "deflate":
		r, err := zlib.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		plain = r
	case "zstd":
		r, err := zstd.NewReader(bytes.NewReader(data), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxBody))
		if err != nil {
			return nil, err
		}
		defer r.Close()
		plain = r
	default:
		return nil, errors.ErrUnsupported
	}
	out, err := io.ReadAll(io.LimitReader(plain, maxBody+1))
	if len(out) > maxBody || errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded) {
		return nil, errTooLarge
	}
	return out, err
}
