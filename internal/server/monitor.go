package server

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/transport"
)

const (
	scrapeEvery   = time.Second
	scrapeTimeout = 5 * time.Second
	// A long run keeps every other sample, again and again, to stay under this.
	maxSamples = 1000

	pollEvery = 100 * time.Millisecond
	// How long a server gets to finish one more of the requests that an earlier step left behind.
	drainTimeout = 5 * time.Second
	// An engine can count a request a moment after its last token has left.
	settleTimeout = 500 * time.Millisecond
)

// Monitor follows the metrics of the target, or of its replicas, and of GPU exporters.
type Monitor struct {
	pages    []metricsPage
	first    []Metrics
	seen     Observation
	totals   map[string]*float64 // how far each counter rose while watched
	stride   int
	restarts bool
	shortage atomic.Pointer[string] // that cost a scrape
}

type metricsPage struct {
	client *Client
	path   string
}

func (p metricsPage) String() string { return p.client.Endpoint.String() + p.path }

// ParseMetricsURL takes a server's address, or that of its metrics page.
func ParseMetricsURL(raw string) (*transport.Endpoint, string, error) {
	endpoint, err := transport.ParseEndpoint(raw)
	if err == nil && strings.HasSuffix(strings.TrimPrefix(endpoint.String(), origin(endpoint)), "metrics") {
		return endpoint, "", nil
	}
	return endpoint, "/metrics", err
}

// NewMonitor finds out which of the pages answer. If none is an engine's, the named
// replicas are watched, or else the target. Only those two get its key and headers.
// A router has a page for each of the models that it is to serve.
func (c *Client) NewMonitor(ctx context.Context, urls []string, routed ...string) *Monitor {
	m := c.NoMonitor()
	for _, raw := range urls {
		endpoint, path, err := ParseMetricsURL(raw)
		if err != nil {
			continue // the configuration's check reports it
		}
		client := Client{Transport: c.Transport}
		if origin(endpoint) == origin(c.Endpoint) {
			client = *c
		}
		client.Endpoint = endpoint
		m.try(ctx, metricsPage{&client, path})
	}
	if slices.ContainsFunc(m.first, Metrics.isEngine) {
		return m
	}
	for _, replica := range c.Replicas {
		m.try(ctx, metricsPage{replica, c.metricsPath()})
	}
	if slices.ContainsFunc(m.first, Metrics.isEngine) {
		return m
	}
	if len(routed) == 0 {
		m.try(ctx, metricsPage{c, c.metricsPath()})
	}
	for _, model := range routed {
		m.try(ctx, metricsPage{c, about("/metrics", model)})
	}
	return m
}

// NoMonitor watches nothing.
func (*Client) NoMonitor() *Monitor {
	return &Monitor{totals: map[string]*float64{}, stride: 1, seen: Observation{Endpoints: []string{}, Notes: []string{}, Samples: []Sample{}}}
}

func origin(e *transport.Endpoint) string {
	u, _ := url.Parse(e.String()) // it was made from a parsed URL
	return u.Scheme + "://" + u.Host
}

func (m *Monitor) try(ctx context.Context, p metricsPage) {
	if slices.Contains(m.seen.Endpoints, p.String()) {
		return
	}
	if page := m.read(ctx, p, true); page.isEngine() || page.most(gpuMemory) != nil {
		m.pages, m.first, m.seen.Endpoints = append(m.pages, p), append(m.first, page), append(m.seen.Endpoints, p.String())
		return
	}
	if note := fmt.Sprintf("there are no engine or GPU metrics at %s; name each replica's with --metrics", p); !slices.Contains(m.seen.Notes, note) {
		m.seen.Notes = append(m.seen.Notes, note)
	}
}

// read returns nil for a page that failed.
func (m *Monitor) read(ctx context.Context, p metricsPage, insist bool) Metrics {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	fetch := p.client.fetch
	if insist {
		fetch = p.client.insist
	}
	answer, err := fetch(ctx, http.MethodGet, p.path)
	if cause := transport.Shortage(err); cause != "" {
		m.shortage.Store(&cause)
	}
	if err != nil || answer.status != http.StatusOK {
		return nil
	}
	return parseMetrics(answer.body)
}

// snapshot is one scrape of every page; one that failed is nil.
type snapshot []Metrics

// scrape can insist on the engines' pages, without which no counter can be used.
func (m *Monitor) scrape(ctx context.Context, insist bool) snapshot {
	s := make(snapshot, len(m.pages))
	var scrapers sync.WaitGroup
	for i, p := range m.pages {
		scrapers.Go(func() { s[i] = m.read(ctx, p, insist && m.first[i].isEngine()) })
	}
	scrapers.Wait()
	return s
}

// whole reports whether every engine answered. A GPU exporter adds to no sum.
func (m *Monitor) whole(s snapshot) bool {
	for i, page := range s {
		if m.first[i].isEngine() && !page.isEngine() {
			return false
		}
	}
	return true
}

func (s snapshot) fold(read func(Metrics, quantity) *float64, q quantity, combine func(a, b float64) float64) *float64 {
	var values stats.Sample
	for _, page := range s {
		values.Add(read(page, q))
	}
	return fold(values, combine)
}

func (s snapshot) open() (n float64) {
	for _, q := range []quantity{running, waiting} {
		if v := s.fold(Metrics.sum, q, add); v != nil {
			n += *v
		}
	}
	return n
}

// CacheSettings are the first engine's.
func (m *Monitor) CacheSettings() (settings map[string]string, blockSize int) {
	for _, page := range m.first {
		if page.isEngine() {
			return page.CacheSettings(), page.BlockSize()
		}
	}
	return map[string]string{}, 0
}

// until scrapes until a condition holds or the time is up, and returns the last scrape.
func (m *Monitor) until(ctx context.Context, patience time.Duration, done func(snapshot) bool) snapshot {
	for deadline := time.Now().Add(patience); ; time.Sleep(pollEvery) {
		if s := m.scrape(ctx, true); done(s) || ctx.Err() != nil || time.Now().After(deadline) {
			return s
		}
	}
}

// drain waits for as long as the servers keep getting emptier, and returns the last scrape.
func (m *Monitor) drain(ctx context.Context) snapshot {
	for least := math.Inf(1); ; {
		s := m.until(ctx, drainTimeout, func(s snapshot) bool { return s.open() < least })
		if s.open() <= 0 || s.open() >= least {
			return s
		}
		least = s.open()
	}
}

// Outlast waits until a time, and then for the servers to fall idle.
func (m *Monitor) Outlast(ctx context.Context, until time.Time) {
	if len(m.pages) == 0 {
		return
	}
	select {
	case <-time.After(time.Until(until) + settleTimeout):
		m.drain(ctx)
	case <-ctx.Done():
	}
}

// Watch waits for the servers to fall idle, and samples them until the
// returned function is called with the start of the clock and the requests that
// completed. It reports how many requests the servers still held.
func (m *Monitor) Watch(ctx context.Context, repeat int) (busy int, stop func(start time.Time, completed int)) {
	return m.watch(ctx, repeat, m.drain(ctx))
}

// WatchNow is Watch for a run that cannot wait.
func (m *Monitor) WatchNow(ctx context.Context, repeat int) (busy int, stop func(start time.Time, completed int)) {
	brief, cancel := context.WithTimeout(ctx, scrapeEvery)
	defer cancel()
	return m.watch(ctx, repeat, m.scrape(brief, true))
}

func (m *Monitor) watch(ctx context.Context, repeat int, before snapshot) (busy int, stop func(start time.Time, completed int)) {
	began, first := time.Now(), len(m.seen.Samples)
	m.sample(before, repeat, 0)

	// An interrupted run still gets its figures.
	ctx = context.WithoutCancel(ctx)
	sampling, cancel := context.WithCancel(ctx)
	var sampler sync.WaitGroup
	sampler.Go(func() {
		ticker := time.NewTicker(scrapeEvery)
		defer ticker.Stop()
		for tick := 1; ; tick++ {
			select {
			case <-sampling.Done():
				return
			case now := <-ticker.C:
				if s := m.scrape(sampling, false); m.notePeaks(s) && tick%m.stride == 0 {
					m.sample(s, repeat, now.Sub(began).Seconds())
					m.thin(first)
				}
			}
		}
	})
	return int(before.open()), func(start time.Time, completed int) {
		cancel()
		sampler.Wait()
		for i := first; i < len(m.seen.Samples); i++ {
			m.seen.Samples[i].At = max(0, m.seen.Samples[i].At-start.Sub(began).Seconds())
		}
		m.addUp(before, m.until(ctx, settleTimeout, func(s snapshot) bool {
			counted := rise(before, s, Metrics.count, queueTime)
			return counted == nil || *counted >= float64(completed)
		}))
	}
}

func (m *Monitor) sample(s snapshot, repeat int, at float64) {
	if slices.ContainsFunc(s, Metrics.isEngine) && m.whole(s) {
		m.seen.Samples = append(m.seen.Samples, Sample{
			Repeat: repeat, At: at,
			Running: s.fold(Metrics.sum, running, add), Waiting: s.fold(Metrics.sum, waiting, add), KVUse: s.fold(Metrics.most, kvUse, math.Max),
		})
	}
}

// notePeaks reports whether every engine answered: a sum without a replica is no sample.
func (m *Monitor) notePeaks(s snapshot) bool {
	raise := func(peak **float64, v *float64) {
		if v != nil && (*peak == nil || *v > **peak) {
			*peak = v
		}
	}
	raise(&m.seen.PeakRunning, s.fold(Metrics.sum, running, add))
	raise(&m.seen.PeakWaiting, s.fold(Metrics.sum, waiting, add))
	raise(&m.seen.PeakKVUse, s.fold(Metrics.most, kvUse, math.Max))
	raise(&m.seen.PeakGPUMemory, s.fold(Metrics.most, gpuMemory, math.Max))
	return m.whole(s)
}

func (m *Monitor) thin(first int) {
	samples := m.seen.Samples[first:]
	if len(samples) < maxSamples {
		return
	}
	for i := range len(samples) / 2 {
		samples[i] = samples[2*i]
	}
	m.seen.Samples, m.stride = m.seen.Samples[:first+len(samples)/2], 2*m.stride
}

// rise is how far a counter went up on all pages; negative if it fell on any.
// A labelled counter can be absent until its first increment.
func rise(before, after snapshot, read func(Metrics, quantity) *float64, q quantity) *float64 {
	var rises stats.Sample
	for i := range after {
		if v := read(after[i], q); v != nil {
			if earlier := read(before[i], q); earlier != nil {
				*v -= *earlier
			}
			if rises = append(rises, *v); *v < 0 {
				return v
			}
		}
	}
	return fold(rises, add)
}

func (m *Monitor) addUp(before, after snapshot) {
	if peak := after.fold(Metrics.most, gpuMemory, math.Max); m.seen.PeakGPUMemory == nil {
		m.seen.PeakGPUMemory = peak // the run was shorter than one interval
	}
	m.restarts = m.restarts || !m.whole(before) || !m.whole(after)
	count := func(name string, read func(Metrics, quantity) *float64, q quantity) {
		v := rise(before, after, read, q)
		if v == nil {
			return
		}
		if m.restarts = m.restarts || *v < 0; m.totals[name] != nil {
			*v += *m.totals[name]
		}
		m.totals[name] = v
	}
	for name, q := range map[string]quantity{
		"preemptions": preemptions, "drafted": drafted, "accepted": accepted,
		"queue": queueTime, "prefill": prefillTime, "ttft": engineTTFT, "prompt": promptSeconds,
	} {
		count(name, Metrics.sum, q)
		count(name+" count", Metrics.count, q)
	}
	count("hits", func(page Metrics, _ quantity) *float64 { return page.cacheHits() }, nil)
	count("queries", func(page Metrics, _ quantity) *float64 { return page.cacheQueries() }, nil)
}

// Result is all that was seen, given how many requests completed while watched.
func (m *Monitor) Result(completed int) Observation {
	s := m.seen
	if cause := m.shortage.Load(); cause != nil {
		s.Notes = append(s.Notes, "some scrapes failed for this machine's own limits ("+*cause+"), so the peaks may be too low")
	}
	if m.restarts {
		s.Notes = append(s.Notes, "the server's counters are left out: a scrape failed, the server restarted, or a load balancer answered from another replica")
		return s
	}
	mean := func(name string, count *float64) *float64 {
		if m.totals[name] == nil || count == nil {
			return nil
		}
		return stats.Ratio(1000**m.totals[name], *count)
	}
	s.Preemptions, s.PrefixHits, s.PrefixQueries = m.totals["preemptions"], m.totals["hits"], m.totals["queries"]
	s.Requests = m.totals["queue count"]
	s.Queue, s.Prefill = mean("queue", s.Requests), mean("prefill", m.totals["prefill count"])
	s.Drafted, s.Accepted = m.totals["drafted"], m.totals["accepted"]
	s.TTFT = mean("ttft", m.totals["ttft count"])
	if s.Prefill == nil && s.TTFT != nil && s.Queue != nil {
		s.Prefill = new(max(0, *s.TTFT-*s.Queue))
	}
	if s.Prefill == nil {
		s.Prefill = mean("prompt", new(float64(completed)))
	}
	return s
}
