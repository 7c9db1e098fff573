package capture

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
)

// An observation is what the proxy saw of one request, not yet sanitized. The
// exchange fills it in and then hands it to the recorder.
type observation struct {
	submitted time.Time // to the recorder

	api     *api.API
	arrival int64 // microseconds since the Unix epoch
	elapsed time.Duration

	session, parentSession, class string

	body         []byte
	bodyState    string
	bodyEncoding string

	status        int        // that the client got; zero if it left first
	meter         *api.Meter // nil if the upstream's reply never began
	replyEncoding string
	compressed    []byte // the reply, if it has an encoding; stops growing past maxBody
	ending        api.Ending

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

func (o *observation) begin(resp *http.Response) {
	o.status, o.replyEncoding = resp.StatusCode, contentEncoding(resp.Header)
	o.meter = o.api.NewMeter(resp.StatusCode, resp.Header.Get("Content-Type"))
	o.meter.KeepText = true
}

func (o *observation) feed(p []byte, at time.Duration) {
	switch {
	case o.panicked, !accepted(o.status): // nothing of an error's text is recorded
	case o.replyEncoding == "":
		o.guard(func() { o.meter.Feed(p, at) })
	case len(o.compressed) <= maxBody:
		o.compressed = append(o.compressed, p...)
	}
}

// size is roughly the memory that the observation holds.
func (o *observation) size() int {
	n := 1<<10 + cap(o.body) + cap(o.compressed) + len(o.session) + len(o.parentSession)
	if o.meter != nil {
		n += o.meter.Buffered()
	}
	return n
}

// request returns the body as the upstream read it, and its state.
func (o *observation) request() ([]byte, string) {
	if o.bodyState != trace.BodyComplete || o.bodyEncoding == "" {
		return o.body, o.bodyState
	}
	switch body, err := decompress(o.body, o.bodyEncoding); {
	case errors.Is(err, errTooLarge):
		return nil, trace.BodyOverLimit
	case err != nil:
		return nil, trace.BodyUnparsed
	default:
		return body, trace.BodyComplete
	}
}

var outcomeWithoutReply = map[api.Ending]string{
	api.EndBroken: trace.Unreachable, api.EndCancelled: trace.Cancelled, api.EndTimeout: trace.Timeout,
}

// result judges the reply. Call it once.
func (o *observation) result() api.Result {
	if o.meter == nil {
		return api.Result{Outcome: outcomeWithoutReply[o.ending]}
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
	// All that is known of a reply that we cannot read is how it ended.
	if o.ending == api.EndClean {
		return api.Result{Outcome: trace.OK}
	}
	return api.Result{Outcome: o.meter.Finish(o.ending).Outcome}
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
