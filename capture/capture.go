// Package capture is a reverse proxy that records the chat and text completions
// passing through it as a sanitized trace.
//
// Make a Proxy with New, serve it with an http.Server, and Close it once the
// server has stopped. Recording happens off the path of requests: when it cannot
// keep up it drops records, and says so in the log and in the trace.
package capture

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/elazarl/goproxy"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/transport"
	"github.com/tokentape/tokentape/sanitize"
)

// Config describes a Proxy. Upstream, Out and Key are required.
type Config struct {
	Upstream string // the server's URL, with or without /v1
	Out      string // the folder for trace files; made if missing
	Mode     string // "shape" (the default), "redact" or "raw"
	Rules    string // a rules file for redact mode; optional
	Source   string // names this proxy in its records; the host name by default

	// Encodings are the files to write; by default format.Zstd and format.Parquet.
	Encodings []format.Encoding

	// A file is sealed, and the next begun, at RotateSize bytes or after
	// RotateEvery. Zero means 256 MiB and an hour.
	RotateSize  int64
	RotateEvery time.Duration

	// MaxDisk bounds the bytes of traces in Out. Zero is no limit.
	MaxDisk int64

	// Key keys hashes and pseudonyms. Replicas must share one.
	Key sanitize.Key

	// Passive stops the proxy from asking for token counts, so that it never
	// changes a byte. Streams whose client did not ask are recorded without them.
	Passive bool

	SessionHeader string // holds a conversation's id; tried before the well-known ones
	ClassHeader   string // holds a traffic class, which is stored readable

	// FirstByteTimeout bounds the wait for a reply's body to begin, and IdleTimeout
	// each wait after that. Zero is no limit.
	FirstByteTimeout, IdleTimeout time.Duration

	// Logger gets warnings and a closing summary, never anything that a client or
	// the upstream sent. The default is slog.Default.
	Logger *slog.Logger
}

// Proxy is an http.Handler that relays every request to one upstream.
type Proxy struct {
	upstream *transport.Endpoint
	limits   transport.Limits
	pool     *http.Transport
	relay    *goproxy.ProxyHttpServer

	sessionHeader, classHeader string

	started  time.Time
	asking   atomic.Bool // for token counts that the client did not ask for
	notices  *notices
	recorder *recorder

	mu       sync.Mutex // guards closed, and orders additions to inFlight before Close
	closed   bool
	inFlight sync.WaitGroup
	close    func() error
}

// New returns a Proxy that is ready to serve. It checks that cfg.Out is
// writable, and makes the trace files when there is a first record.
func New(cfg Config) (*Proxy, error) {
	upstream, err := transport.ParseEndpoint(cfg.Upstream)
	if err != nil {
		return nil, fmt.Errorf("upstream: %w", err)
	}
	if err := cfg.check(); err != nil {
		return nil, err
	}
	scribe, err := newScribe(cfg)
	if err != nil {
		return nil, err
	}
	files, err := newFileSet(cfg.Out, cfg.Encodings)
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		upstream:      upstream,
		limits:        transport.Limits{FirstByte: cfg.FirstByteTimeout, Idle: cfg.IdleTimeout},
		pool:          transport.NewPool(),
		sessionHeader: cfg.SessionHeader,
		classHeader:   cfg.ClassHeader,
		started:       time.Now(),
		notices:       newNotices(cmp.Or(cfg.Logger, slog.Default())),
	}
	p.relay = newRelay(p.pool)
	p.asking.Store(!cfg.Passive)
	scribe.notices = p.notices
	p.recorder = newRecorder(scribe, files, p.notices)
	p.close = sync.OnceValue(p.shutDown)
	return p, nil
}

func (cfg *Config) check() error {
	switch {
	case cfg.Out == "":
		return errors.New("no folder to write traces to")
	case cfg.Key.IsZero():
		return errors.New("no key: make one with sanitize.NewKey or sanitize.LoadKey")
	case cfg.FirstByteTimeout < 0, cfg.IdleTimeout < 0:
		return errors.New("a timeout cannot be negative; use 0 for no limit")
	case cfg.RotateSize < 0, cfg.RotateEvery < 0, cfg.MaxDisk < 0:
		return errors.New("a limit on files cannot be negative")
	}
	return cmp.Or(checkHeaderName("session", cfg.SessionHeader), checkHeaderName("class", cfg.ClassHeader))
}

// newRelay returns a goproxy that leaves each round trip to its exchange.
func newRelay(pool *http.Transport) *goproxy.ProxyHttpServer {
	relay := goproxy.NewProxyHttpServer()
	relay.Tr, relay.ConnectDial = pool, nil
	relay.Logger = log.New(io.Discard, "", 0) // it prints raw network errors
	relay.KeepAcceptEncoding, relay.KeepDestinationHeaders = true, true
	relay.OnRequest().DoFunc(func(r *http.Request, ctx *goproxy.ProxyCtx) (*http.Request, *http.Response) {
		ctx.RoundTripper = r.Context().Value(exchangeKey{}).(*exchange)
		return r, nil
	})
	return relay
}

// ServeHTTP relays one request. If the upstream's reply breaks off, it panics
// with http.ErrAbortHandler, which makes the server break the client's too.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{ResponseWriter: w, proxy: p, arrived: time.Now()}
	if r.Method == http.MethodConnect || r.URL.IsAbs() {
		writeError(w, http.StatusBadRequest, "tokentape is not a forward proxy: use its address as the base URL")
		return
	}
	if dialect := api.ByPath(r.URL.Path); dialect != nil && r.Method == http.MethodPost && p.admit() {
		defer p.inFlight.Done()
		x.seen = p.observe(dialect, r.Header, x.arrived)
		defer func() {
			x.seen.elapsed = time.Since(x.arrived)
			x.seen.ending = x.ending
			p.recorder.submit(x.seen)
		}()
	}
	x.serve(r)
	if x.ending != api.EndClean && !x.answered && r.Context().Value(http.ServerContextKey) != nil {
		panic(http.ErrAbortHandler)
	}
}

func (p *Proxy) admit() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		p.inFlight.Add(1)
	}
	return !p.closed
}

func (p *Proxy) observe(dialect *api.API, h http.Header, arrived time.Time) *observation {
	o := &observation{
		api: dialect,
		// Sub reads the monotonic clock, so a step of the wall clock moves nothing.
		arrival:      p.started.UnixMicro() + arrived.Sub(p.started).Microseconds(),
		class:        classOf(h, p.classHeader),
		bodyState:    trace.BodyAbsent,
		bodyEncoding: contentEncoding(h),
	}
	o.session, o.parentSession = api.HeaderSession(h, p.sessionHeader)
	return o
}

// Close waits for the requests being recorded to end, stores what is queued, and
// seals the files. An error means that a file is missing or incomplete. Requests
// that arrive later are relayed and not recorded.
func (p *Proxy) Close() error { return p.close() }

func (p *Proxy) shutDown() error {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.inFlight.Wait()
	p.pool.CloseIdleConnections()

	err := p.recorder.close()
	p.notices.close()
	p.recorder.summarize(p.notices.log)
	return err
}
