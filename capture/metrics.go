package capture

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
)

const (
	missingUsage  = "usage"
	missingCached = "cached_tokens"

	limitBody   = "body_size"
	limitMemory = "memory"
)

// metrics count traffic, recorded or not. Every label's values are constants of
// ours: nothing that a client or the upstream sent becomes one.
type metrics struct {
	registry *prometheus.Registry

	requests, tokens, cache, missing, overLimit *prometheus.CounterVec
	others                                      prometheus.Counter
	open, streams                               prometheus.Gauge
	ttft, duration                              *prometheus.HistogramVec
	overhead                                    prometheus.Histogram
}

var latencyBuckets = []float64{.005, .01, .025, .05, .1, .25, .5, .75, 1, 1.5, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 640}

func newMetrics(p *Proxy) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), stateCollector{p})
	auto := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	latency := func(name, help string) *prometheus.HistogramVec {
		return auto.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: latencyBuckets}, []string{"api"})
	}
	m := &metrics{
		registry:  registry,
		requests:  counter("tokentape_requests_total", "Finished inference requests, recorded or not.", "api", "outcome"),
		tokens:    counter("tokentape_tokens_total", "Tokens as the upstream counted them; cached ones are part of the prompt.", "api", "kind"),
		cache:     counter("tokentape_cache_requests_total", "Requests whose reply told its cached tokens, by cache marker.", "marker"),
		missing:   counter("tokentape_replies_missing_total", "Good replies that lacked a count which a trace needs.", "count"),
		overLimit: counter("tokentape_over_limit_total", "Bodies and replies that were relayed but too large to hold.", "limit"),
		others:    counter("tokentape_other_requests_total", "Requests to routes that are relayed and never recorded.").WithLabelValues(),
		open:      auto.NewGauge(prometheus.GaugeOpts{Name: "tokentape_open_requests", Help: "Requests being relayed, on any route."}),
		streams:   auto.NewGauge(prometheus.GaugeOpts{Name: "tokentape_open_streams", Help: "Event streams and WebSockets being relayed."}),
		ttft:      latency("tokentape_ttft_seconds", "From a streamed request's arrival to its first output."),
		duration:  latency("tokentape_request_duration_seconds", "From a request's arrival to the end of its reply, for outcome ok."),
		overhead: auto.NewHistogram(prometheus.HistogramOpts{
			Name:    "tokentape_overhead_seconds",
			Help:    "The proxy's own time in passing on a request and the first piece of its reply.",
			Buckets: prometheus.ExponentialBuckets(25e-6, 2, 15),
		}),
	}
	// rate() cannot see the first rise of a series that did not start at zero.
	outcomes := []string{trace.OK, trace.HTTPError, trace.StreamError, trace.Truncated, trace.Empty, trace.Timeout, trace.Cancelled, trace.Unreachable}
	for _, name := range api.Names() {
		for _, outcome := range outcomes {
			m.requests.WithLabelValues(name, outcome)
		}
	}
	for vec, values := range map[*prometheus.CounterVec][]string{
		m.cache: {trace.Cold, trace.Partial, trace.Warm}, m.missing: {missingUsage, missingCached}, m.overLimit: {limitBody, limitMemory},
	} {
		for _, value := range values {
			vec.WithLabelValues(value)
		}
	}
	return m
}

func (m *metrics) count(o *observation) {
	name, _ := o.route()
	result := o.result()
	m.requests.WithLabelValues(name, result.Outcome).Inc()
	if result.Outcome == trace.OK {
		m.duration.WithLabelValues(name).Observe(o.elapsed.Seconds())
	}
	if result.Streamed && result.Events > 0 && o.replyEncoding == "" {
		m.ttft.WithLabelValues(name).Observe(result.FirstOutput.Seconds())
	}
	if o.overhead > 0 {
		m.overhead.Observe(o.overhead.Seconds())
	}
	if o.limit != "" {
		m.overLimit.WithLabelValues(o.limit).Inc()
	}
	add := func(kind string, n *int) {
		if n != nil {
			m.tokens.WithLabelValues(name, kind).Add(float64(*n))
		}
	}
	usage := result.Usage
	add("prompt", usage.Prompt)
	add("output", usage.Output)
	if marker := trace.Marker(usage.Prompt, usage.Cached); marker != "" {
		// Only these prompts belong under a hit rate: silence is not a miss.
		add("cached", usage.Cached)
		add("uncached", new(max(*usage.Prompt-*usage.Cached, 0)))
		m.cache.WithLabelValues(marker).Inc()
	}
}

// A stateCollector reads, at each scrape, the counts that others keep.
type stateCollector struct{ proxy *Proxy }

func (c stateCollector) Describe(descs chan<- *prometheus.Desc) {
	prometheus.DescribeByCollect(c, descs)
}

func (c stateCollector) Collect(out chan<- prometheus.Metric) {
	const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue
	plain := func(name, help string, kind prometheus.ValueType, value float64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), kind, value)
	}
	labelled := func(name, help string, kind prometheus.ValueType, label string, values map[string]int64) {
		desc := prometheus.NewDesc(name, help, []string{label}, nil)
		for key, value := range values {
			out <- prometheus.MustNewConstMetric(desc, kind, float64(value), key)
		}
	}
	p := c.proxy
	stats := p.recorder.stats()
	dropped := map[string]int64{dropQueueFull: 0, dropWriteError: 0, dropPanic: 0, dropDiskLimit: 0, dropClientStalled: 0}
	for reason, n := range stats.Dropped {
		dropped[reason] += n
	}
	skipped := map[string]int64{}
	for reason, n := range p.recording.skipped {
		skipped[reason] = n.Load()
	}
	states := map[string]int64{stateRecording: 0, skipPaused: 0, skipEnded: 0}
	states[p.recording.current()] = 1

	labelled("tokentape_state", "1 for the state that the capture is in.", gauge, "state", states)
	labelled("tokentape_records_dropped_total", "Requests that should have been recorded and were not.", counter, "reason", dropped)
	labelled("tokentape_records_skipped_total", "Requests left out on purpose.", counter, "reason", skipped)
	plain("tokentape_records_written_total", "Requests stored in the trace.", counter, float64(stats.Written))
	plain("tokentape_records_fell_back_total", "Requests stored as shape in redact mode.", counter, float64(stats.FellBack))
	plain("tokentape_segments_total", "Segments sealed.", counter, float64(stats.Segments))
	plain("tokentape_disk_bytes", "Size of the traces in the folder.", gauge, float64(stats.DiskBytes))
	plain("tokentape_queue_records", "Records waiting to be written.", gauge, float64(stats.Queued))
	plain("tokentape_queue_bytes", "Memory held by records waiting to be written.", gauge, float64(stats.QueuedBytes))
	plain("tokentape_held_bytes", "Memory held for the large bodies and replies of open requests.", gauge, float64(p.held.used.Load()))
	plain("tokentape_sample_rate", "The share of sessions that is recorded.", gauge, p.sampler.rate)
}
