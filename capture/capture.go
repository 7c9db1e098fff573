// Package capture is a reverse proxy that records the inference requests
// passing through it as a sanitized trace.
//
// Make a Proxy with New, serve it with an http.Server, and Close it once the
// server has stopped. Recording happens off the path of requests: when it cannot
// keep up it drops records, and says so in the log and in the trace.
package capture

import (
	"cmp"
	"crypto/x509"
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
	"github.com/tokentape/tokentape/internal/privacy/class"
	"github.com/tokentape/tokentape/internal/storage/bucket"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/transport"
	"github.com/tokentape/tokentape/sanitize"
)

// Config describes a Proxy. Upstream, Out and Key are required.
type Config struct {
	Upstream string // the server's URL, with or without /v1
	Out      string // the folder for trace files; made if missing. Or an s3:// URL
	Mode     string // "shape" (the default), "redact" or "raw"
	Rules    string // a rules file for redact mode; optional
	Source   string // names this proxy in its records; the host name by default

	// Spool is the local folder in which files wait until an s3:// Out has
	// confirmed them; "spool" by default. MaxDisk then applies to it.
	Spool string

	// Encodings are the files to write; by default format.Zstd and format.Parquet.
	Encodings []format.Encoding

	// A file is sealed, and the next begun, at RotateSize bytes or after
	// RotateEvery. Zero means 256 MiB and an hour.
	RotateSize  int64
	RotateEvery time.Duration

	// MaxDisk stops recording while the traces in Out take this many bytes. Zero is no limit.
	MaxDisk int64

	// Sample is the share of whole sessions to record. Zero means all.
	Sample float64

	// Duration ends the recording and seals its files this long after New, while
	// relaying goes on. Zero is no limit.
	Duration time.Duration

	// UpstreamRoots vouch for an https upstream; the system's if nil.
	UpstreamRoots *x509.CertPool

	// Key keys hashes and pseudonyms. Replicas must share one.
	Key sanitize.Key

	// Passive stops the proxy from asking for token counts, so that it never
	// changes a byte. Streams whose client did not ask are recorded without them.
	Passive bool

	// Models may be stored by name, besides those at the upstream's /v1/models.
	// Any other name is a client's own text, and is stored as a pseudonym.
	Models []string

	SessionHeader string // holds a conversation's id; tried before the well-known ones
	ClassHeader   string // holds a traffic class, which is stored readable

	// ClassFrom classes the requests that lack that header: "api-key" and "user" by a keyed
	// pseudonym of the key or of the body's user, and "user-agent" by the client's name, if
	// that is a well-known one. A recording has at most 1,000 classes; further ones are "other".
	ClassFrom string
	// ClassNames is a file that gives such pseudonyms readable names; optional.
	ClassNames string
	// ReplicaHeader is the reply header in which a router names its replica. A pseudonym is stored.
	ReplicaHeader string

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

	sessionHeader, classHeader, replicaHeader string
	classesAgents                             bool

	started time.Time
	asking  atomic.Bool // for token counts that the client did not ask for
	held    budget
	roll    roll
	notices *notices

	// A request meets these in order.
	recording *recording
	intake    *intake
	metrics   *metrics
	advisor   *advisor
	sampler   *sampler
	recorder  *recorder
	uploader  *uploader // nil unless Out is in a bucket

	deadline    *time.Timer // ends the recording; nil without a Duration
	seal, close func() error
}

// New returns a Proxy that is ready to serve. It checks that cfg.Out is
// writable, and makes the trace files when there is a first record. A bucket
// that cannot be reached is no error: that is logged, and files wait for it.
func New(cfg Config) (*Proxy, error) {
	upstream, err := transport.ParseEndpoint(cfg.Upstream)
	if err != nil {
		return nil, fmt.Errorf("upstream: %w", err)
	}
	if err := cfg.check(); err != nil {
		return nil, err
	}
	cfg.Sample = cmp.Or(cfg.Sample, 1)
	sampler, err := newSampler(cfg.Key, cfg.Sample)
	if err != nil {
		return nil, err
	}
	builder, err := newRecordBuilder(cfg)
	if err != nil {
		return nil, err
	}
	files, err := newFileSet(cfg)
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		upstream:      upstream,
		limits:        transport.Limits{FirstByte: cfg.FirstByteTimeout, Idle: cfg.IdleTimeout},
		pool:          transport.Quicken(transport.NewPoolTrusting(cfg.UpstreamRoots)),
		held:          budget{limit: maxHeld},
		roll:          roll{patience: stallPatience, open: map[*exchange]struct{}{}},
		sampler:       sampler,
		sessionHeader: cfg.SessionHeader,
		classHeader:   cfg.ClassHeader,
		replicaHeader: cfg.ReplicaHeader,
		classesAgents: cfg.ClassFrom == class.FromAgent,
		started:       time.Now(),
		notices:       newNotices(cmp.Or(cfg.Logger, slog.Default())),
	}
	p.relay = newRelay(p.pool)
	p.asking.Store(!cfg.Passive)
	builder.notices, builder.models = p.notices, newServedModels(cfg, upstream, p.notices)
	p.recorder = newRecorder(builder, files, p.notices)
	p.recording, p.intake = newRecording(p.notices, p.markPause), newIntake(p.conclude)
	p.metrics = newMetrics(p)
	if bucket.Is(cfg.Out) {
		p.uploader = newUploader(cfg.Out, files.dir, files.Store, p.notices)
		p.uploader.register(p.metrics.registry)
		p.uploader.start()
	}
	p.advisor = &advisor{notices: p.notices, metrics: p.metrics}
	p.seal, p.close = sync.OnceValue(p.endRecording), sync.OnceValue(p.shutDown)
	if cfg.Duration > 0 {
		p.deadline = time.AfterFunc(cfg.Duration, func() {
			p.notices.info("recording ends after its duration; requests are still served", "duration", cfg.Duration.String())
			_ = p.seal() // logged now, and returned by Close
		})
	}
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
	case !(cfg.Sample >= 0 && cfg.Sample <= 1):
		return errors.New("the share to sample must be between 0 and 1")
	case cfg.Duration < 0:
		return errors.New("the duration cannot be negative; use 0 for no limit")
	case cfg.RotateSize < 0, cfg.RotateEvery < 0, cfg.MaxDisk < 0:
		return errors.New("a limit on files cannot be negative")
	}
	return cmp.Or(checkHeaderName("session", cfg.SessionHeader), cfg.checkClasses())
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
	p.metrics.open.Inc()
	defer p.metrics.open.Dec()
	x.seen = p.observe(r, x.arrived)
	if x.seen == nil {
		p.metrics.others.Inc()
	} else {
		x.admission = x.seen.admission
	}
	p.roll.enter(x)
	defer p.roll.leave(x)
	defer x.report()
	x.serve(r)
	if x.ending != api.EndClean && !x.answered && r.Context().Value(http.ServerContextKey) != nil {
		panic(http.ErrAbortHandler)
	}
}

// observe returns nil for a request that is never recorded.
func (p *Proxy) observe(r *http.Request, arrived time.Time) *observation {
	var dialect *api.API
	post := r.Method == http.MethodPost
	name, path := api.ArrivalOnly(r.URL.Path)
	recorded := name != "" && (post || isWebSocket(r.Header))
	if name == "" && post {
		dialect = api.ByPath(r.URL.Path)
		recorded = dialect != nil
	}
	if !recorded {
		return nil
	}
	o := &observation{
		api: dialect, name: name, path: path,
		arrival:      p.stamp(arrived),
		class:        headerClass(r.Header, p.classHeader),
		credentials:  credentialsOf(r.Header),
		bodyState:    trace.BodyAbsent,
		bodyEncoding: contentEncoding(r.Header),
		bodyShare:    share{budget: &p.held},
		replyShare:   share{budget: &p.held},
	}
	o.session, o.parentSession = api.HeaderSession(r.Header, p.sessionHeader)
	if p.classesAgents {
		o.agent = shortValue(r.Header, "User-Agent")
	}
	o.steering = o.api.SteeringOf(r.Header)
	if o.skip = p.recording.admit(); o.skip == "" {
		o.admission = &admission{arrival: o.arrival}
	}
	return o
}

// stamp gives microseconds since the Unix epoch. Sub reads the monotonic clock, so a
// step of the wall clock moves nothing.
func (p *Proxy) stamp(t time.Time) int64 {
	return p.started.UnixMicro() + t.Sub(p.started).Microseconds()
}

func (p *Proxy) markPause(since time.Time, missed int) {
	p.recorder.mark(format.Gap{Reason: trace.GapPaused, Count: missed, From: p.stamp(since), To: p.stamp(time.Now())})
}

// Close waits for the requests being recorded to end, stores what is queued, and
// seals and uploads the files. It gives up on the record of a client that has
// stalled for ten seconds. An error means that a file is missing, incomplete or
// not uploaded. Requests that arrive later are relayed and not recorded.
func (p *Proxy) Close() error { return p.close() }

func (p *Proxy) endRecording() error {
	p.recording.enter(skipEnded)
	p.awaitAdmitted()
	err := p.recorder.close()
	p.recorder.builder.models.close()
	p.notices.post(func(log *slog.Logger) {
		skipped := p.recording.skipped
		sampled, paused := skipped[skipSampled].Load(), skipped[skipPaused].Load()
		if sampled+paused > 0 {
			log.Info("left out on purpose", skipSampled, sampled, skipPaused, paused)
		}
		if err != nil {
			log.Error("the trace is not whole", "error", err)
		}
		p.recorder.summarize(log, sampled+paused)
	})
	return err
}

func (p *Proxy) shutDown() error {
	if p.deadline != nil {
		p.deadline.Stop()
	}
	err := p.seal()
	if p.uploader != nil {
		err = errors.Join(err, p.uploader.close())
	}
	p.intake.close()
	p.pool.CloseIdleConnections()
	p.notices.close()
	return err
}
