package sim

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// metrics are the engine's figures, under vLLM's names.
type metrics struct {
	handler http.Handler

	running, waiting, cacheUsage                         prometheus.Gauge
	queries, hits, preemptions                           prometheus.Counter
	promptTokens, cachedTokens, outputTokens             prometheus.Counter
	successes                                            *prometheus.CounterVec
	ttft, itl, tpot, e2e, queue, prefill, decode, active prometheus.Histogram
	promptSize, outputSize                               prometheus.Histogram
}

func newMetrics(cfg Config) *metrics {
	registry := prometheus.NewRegistry()
	engine := prometheus.WrapRegistererWith(prometheus.Labels{"engine": "0"}, prometheus.WrapRegistererWithPrefix("vllm:", registry))
	promauto.With(engine).NewGauge(prometheus.GaugeOpts{
		Name: "cache_config_info",
		Help: "Cache settings, as labels.",
		ConstLabels: prometheus.Labels{
			"block_size":            strconv.Itoa(cfg.BlockSize),
			"num_gpu_blocks":        strconv.Itoa(cfg.cacheBlocks()),
			"enable_prefix_caching": "True",
		},
	}).Set(1)

	model := promauto.With(prometheus.WrapRegistererWith(prometheus.Labels{"model_name": strings.ToValidUTF8(cfg.Model, "?")}, engine))
	gauge := func(name, help string) prometheus.Gauge {
		return model.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	counter := func(name, help string) prometheus.Counter {
		return model.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	seconds := func(name, help string) prometheus.Histogram {
		return model.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.001, 2, 20)})
	}
	tokens := func(name, help string) prometheus.Histogram {
		return model.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(1, 2, 18)})
	}
	m := &metrics{
		handler:      promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		running:      gauge("num_requests_running", "Sequences in the batch."),
		waiting:      gauge("num_requests_waiting", "Sequences in the queue."),
		cacheUsage:   gauge("kv_cache_usage_perc", "Share of blocks held by running sequences, from 0 to 1."),
		queries:      counter("prefix_cache_queries_total", "Tokens looked up in the prefix cache."),
		hits:         counter("prefix_cache_hits_total", "Tokens found in the prefix cache."),
		preemptions:  counter("num_preemptions_total", "Sequences sent back to the queue for lack of blocks."),
		promptTokens: counter("prompt_tokens_total", "Tokens of prefilled prompts, cached or not."),
		cachedTokens: counter("prompt_tokens_cached_total", "Cached tokens of prefilled prompts."),
		outputTokens: counter("generation_tokens_total", "Tokens generated."),
		successes:    model.NewCounterVec(prometheus.CounterOpts{Name: "request_success_total", Help: "Sequences finished."}, []string{"finished_reason"}),
		ttft:         seconds("time_to_first_token_seconds", "From arrival to the first token."),
		itl:          seconds("inter_token_latency_seconds", "Between one token and the next."),
		tpot:         seconds("request_time_per_output_token_seconds", "A sequence's mean time between tokens."),
		e2e:          seconds("e2e_request_latency_seconds", "From arrival to the last token."),
		queue:        seconds("request_queue_time_seconds", "From arrival to the first step."),
		prefill:      seconds("request_prefill_time_seconds", "From the first step to the first token."),
		decode:       seconds("request_decode_time_seconds", "From the first token to the last."),
		active:       seconds("request_inference_time_seconds", "From the first step to the last token."),
		promptSize:   tokens("request_prompt_tokens", "Prompt lengths."),
		outputSize:   tokens("request_generation_tokens", "Reply lengths."),
	}
	m.successes.WithLabelValues("stop")
	m.successes.WithLabelValues("length")
	return m
}

func (m *metrics) admitted(s *sequence) {
	m.queries.Add(float64(s.promptLen))
	m.hits.Add(float64(s.cached.Load()))
}

func (m *metrics) sampled(s *sequence, now time.Time) {
	m.outputTokens.Inc()
	if !s.lastOut.IsZero() {
		m.itl.Observe(now.Sub(s.lastOut).Seconds())
		return
	}
	m.promptTokens.Add(float64(s.promptLen))
	m.cachedTokens.Add(float64(s.cached.Load()))
	m.ttft.Observe(now.Sub(s.queued).Seconds())
}

func (m *metrics) finished(s *sequence) {
	reason := "stop" // vLLM's engine does not know of tool calls
	if s.finish == "length" {
		reason = "length"
	}
	m.successes.WithLabelValues(reason).Inc()
	decode := s.lastOut.Sub(s.firstOut).Seconds()
	m.e2e.Observe(s.lastOut.Sub(s.queued).Seconds())
	m.queue.Observe(s.scheduled.Sub(s.queued).Seconds())
	m.prefill.Observe(s.firstOut.Sub(s.scheduled).Seconds())
	m.decode.Observe(decode)
	m.active.Observe(s.lastOut.Sub(s.scheduled).Seconds())
	m.tpot.Observe(decode / float64(max(1, s.outputLen-1)))
	m.promptSize.Observe(float64(s.promptLen))
	m.outputSize.Observe(float64(s.outputLen))
}
