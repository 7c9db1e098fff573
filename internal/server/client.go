// Package server talks to the inference server under test: it sends and times
// requests, and probes what the server is and does.
package server

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/transport"
	"github.com/tokentape/tokentape/replay/result"
)

// PhaseHeader lets the server's logs, or a proxy, tell our requests apart.
const PhaseHeader = "X-Tokentape-Phase"

// Phases.
const (
	PhaseProbe   = "probe"
	PhaseWarmup  = "warmup"
	PhasePrime   = "prime"
	PhaseMeasure = "measure"
)

// Client sends to one server. It follows no redirect, and Send retries nothing.
type Client struct {
	Endpoint      *transport.Endpoint
	Transport     http.RoundTripper
	APIKey        string
	Header        http.Header
	SessionHeader string
	Limits        transport.Limits
	Replicas      []*Client // those behind it that the user has named

	engine string // once Discover has found it
}

// Call is one inference request.
type Call struct {
	API      *api.API
	Body     []byte
	Phase    string
	ID       string // random if empty
	Session  string
	KeepText bool
	Tokens   int // the most that the replies may have together, if that is known

	// If Again can make the body once more, it is dropped as soon as it has been
	// written. Written is then called, perhaps more than once.
	Again   func() ([]byte, error)
	Written func()

	// The call is abandoned after this many output events, or this long, if set.
	CancelAfterEvents int
	CancelAfter       time.Duration
}

// Answer is what came of a call. Its times count from Sent.
type Answer struct {
	api.Result
	Sent    time.Time
	Elapsed time.Duration
	Status  int    // zero if no headers arrived; a Refusal takes the place of its 200
	Cause   string // of a network failure
	// Shortage is a row's reason, if the call failed for what this machine lacked.
	Shortage string

	retryAfter time.Duration
}

var shortageReasons = map[string]string{
	transport.NoDescriptors: result.ReasonNoDescriptors, transport.NoPorts: result.ReasonNoPorts, transport.NoMemory: result.ReasonNoMemory,
}

// Failure names what went wrong with a call: by a class, never in the server's words.
func (a *Answer) Failure() string {
	if a.Outcome == trace.HTTPError || a.Refusal != 0 {
		return cmp.Or(a.ErrorClass, fmt.Sprintf("http_%d", a.Status))
	}
	return cmp.Or(a.Shortage, a.Outcome)
}

func (c *Client) newRequest(ctx context.Context, method, path string, call Call) *http.Request {
	// The path is one of ours, so this cannot fail.
	r, _ := http.NewRequestWithContext(ctx, method, path, bytes.NewReader(call.Body))
	r.Header.Set("User-Agent", "tokentape")
	if call.Phase != "" {
		r.Header.Set(PhaseHeader, call.Phase)
	}
	if call.ID == "" {
		call.ID = uuid.NewString()
	}
	r.Header.Set("X-Request-Id", call.ID)
	// All probes are one session, so that a router sends them to one replica.
	r.Header.Set(cmp.Or(c.SessionHeader, api.SessionHeader), cmp.Or(call.Session, "tokentape-probe"))
	if len(call.Body) > 0 {
		r.Header.Set("Content-Type", "application/json")
	}
	if call.API == api.Messages {
		r.Header.Set("Anthropic-Version", "2023-06-01")
	}
	if c.APIKey != "" {
		r.Header.Set("Authorization", "Bearer "+c.APIKey)
	}
	for name, values := range c.Header {
		r.Header[http.CanonicalHeaderKey(name)] = values
	}
	c.Endpoint.Aim(r)
	r.Host = cmp.Or(r.Header.Get("Host"), r.Host)
	return r
}

type readBuffer [4096]byte

var readBuffers = sync.Pool{New: func() any { return new(readBuffer) }}

// Send makes a call and follows its reply to the end.
func (c *Client) Send(ctx context.Context, call Call) Answer {
	ctx, watchdog := c.Limits.Watch(ctx)
	defer watchdog.Stop()
	ctx, leash := c.newLeash(ctx, call)
	defer leash.release()
	if call.CancelAfter > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, call.CancelAfter)
		defer cancel()
	}
	request := c.newRequest(ctx, http.MethodPost, call.API.Path, call)
	if call.Again != nil {
		request, call.Body = withDroppedBody(request, call), nil
	}

	a := Answer{Sent: time.Now()}
	response, err := c.Transport.RoundTrip(request)
	if err != nil {
		a.Elapsed = time.Since(a.Sent)
		switch ending(ctx, err) {
		case api.EndTimeout:
			a.Outcome = trace.Timeout
		case api.EndCancelled:
			a.Outcome = trace.Cancelled
		default:
			a.Outcome, a.Cause = trace.Unreachable, transport.Cause(err)
			a.Shortage = shortageReasons[a.Cause]
		}
		return a
	}
	defer response.Body.Close()

	meter := call.API.NewMeter(response.StatusCode, response.Header.Get("Content-Type"))
	meter.KeepText, meter.KeepGaps = call.KeepText, true
	end, buffer := api.EndClean, readBuffers.Get().(*readBuffer)
	defer readBuffers.Put(buffer)
	for {
		n, err := response.Body.Read(buffer[:])
		a.Elapsed = time.Since(a.Sent)
		before := meter.Events()
		meter.Feed(buffer[:n], a.Elapsed)
		if err != nil {
			if end = ending(ctx, err); end == api.EndBroken {
				a.Shortage = shortageReasons[transport.Shortage(err)]
			}
			break
		}
		if call.CancelAfterEvents > 0 && meter.Events() >= call.CancelAfterEvents {
			end = api.EndCancelled
			break
		}
		if meter.Events() > before { // a role event or a keep-alive comment is no sign of work
			watchdog.Heard()
		}
		leash.check(meter, n)
	}
	a.Result = meter.Finish(end)
	if end == api.EndCancelled && errors.Is(context.Cause(ctx), errEndless) && a.Outcome != trace.HTTPError {
		a.Outcome = Endless
	}
	if a.Status = cmp.Or(a.Refusal, response.StatusCode); passing(a.Status) {
		a.retryAfter = retryAfter(response.Header)
	}
	return a
}

func ending(ctx context.Context, err error) api.Ending {
	switch {
	case errors.Is(context.Cause(ctx), transport.ErrSilent):
		return api.EndTimeout
	case ctx.Err() != nil:
		return api.EndCancelled
	case err == io.EOF: //nolint:errorlint // a wrapped EOF is a connection that closed too early
		return api.EndClean
	default:
		return api.EndBroken
	}
}

const (
	maxPage     = 32 << 20
	pageTimeout = 30 * time.Second
)

// page is the answer to a request that runs no inference.
type page struct {
	status int
	header http.Header
	body   []byte
}

func (c *Client) fetch(ctx context.Context, method, path string) (page, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	response, err := c.Transport.RoundTrip(c.newRequest(ctx, method, path, Call{Phase: PhaseProbe}))
	if err != nil {
		return page{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxPage))
	return page{response.StatusCode, response.Header, body}, err
}
