package server

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Metrics is one scrape of a Prometheus page. A missing page is an empty one.
type Metrics map[string]*dto.MetricFamily

// quantity lists the names that engines give one thing, the newest first.
type quantity []string

var (
	running = quantity{"vllm:num_requests_running", "sglang:num_running_reqs", "llamacpp:requests_processing"}
	waiting = quantity{"vllm:num_requests_waiting", "sglang:num_queue_reqs", "llamacpp:requests_deferred"}
	kvUse   = quantity{"vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc", "sglang:token_usage", "llamacpp:kv_cache_usage_ratio"}

	preemptions = quantity{"vllm:num_preemptions_total", "sglang:num_retracted_requests_total"}
	cacheHits   = quantity{
		"vllm:prompt_tokens_cached_total", "vllm:prefix_cache_hits_total", "vllm:gpu_prefix_cache_hits_total", "sglang:cached_tokens_total",
	}
	cacheQueries = quantity{"vllm:prefix_cache_queries_total", "vllm:gpu_prefix_cache_queries_total", "sglang:prompt_tokens_total"}

	// Histograms, in seconds.
	queueTime   = quantity{"vllm:request_queue_time_seconds", "sglang:queue_time_seconds"}
	prefillTime = quantity{"vllm:request_prefill_time_seconds"}
	engineTTFT  = quantity{"sglang:time_to_first_token_seconds"}
	// llama.cpp has only a counter.
	promptSeconds = quantity{"llamacpp:prompt_seconds_total"}

	gpuMemory = quantity{"DCGM_FI_DEV_FB_USED"} // MiB
)

func parseMetrics(page []byte) Metrics {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(page))
	if err != nil {
		return nil
	}
	return families
}

// values are those of each model, engine or GPU; for a histogram, its sum or its count.
func (m Metrics) values(q quantity, counts bool) (values []float64) {
	for _, name := range q {
		// Some releases and relays write the colon as an underscore.
		family, seen := cmp.Or(m[name], m[strings.Replace(name, ":", "_", 1)]), map[string]bool{}
		for _, s := range family.GetMetric() {
			v := s.GetCounter().GetValue() + s.GetGauge().GetValue() + s.GetUntyped().GetValue() + s.GetHistogram().GetSampleSum()
			if counts {
				v = float64(s.GetHistogram().GetSampleCount())
			}
			if engine := engineOf(s); !math.IsNaN(v) && !math.IsInf(v, 0) && !seen[engine] {
				values, seen[engine] = append(values, v), true
			}
		}
		if len(values) > 0 {
			break
		}
	}
	return values
}

// engineOf is a series' labels without the ranks that SGLang shards one engine
// over. Those ranks repeat each other; data-parallel ones do not.
func engineOf(s *dto.Metric) (labels string) {
	for _, l := range s.GetLabel() {
		if !slices.Contains([]string{"tp_rank", "pp_rank", "moe_ep_rank"}, l.GetName()) {
			labels += l.GetName() + "=" + strconv.Quote(l.GetValue())
		}
	}
	return labels
}

// fold combines values, and is nil if there are none.
func fold(values []float64, combine func(a, b float64) float64) *float64 {
	if len(values) == 0 {
		return nil
	}
	result := values[0]
	for _, v := range values[1:] {
		result = combine(result, v)
	}
	return &result
}

func add(a, b float64) float64 { return a + b }

func (m Metrics) sum(q quantity) *float64   { return fold(m.values(q, false), add) }
func (m Metrics) count(q quantity) *float64 { return fold(m.values(q, true), add) }
func (m Metrics) most(q quantity) *float64  { return fold(m.values(q, false), math.Max) }

func (m Metrics) isEngine() bool { return m.sum(running) != nil || m.sum(cacheQueries) != nil }

// The cache settings that bear on speed. vLLM lists some thirty.
var cacheSettings = []string{
	"block_size", "cache_dtype", "enable_prefix_caching", "gpu_memory_utilization", "num_gpu_blocks", "kv_cache_size_tokens",
	"prefix_caching_hash_algo", "sliding_window", "kv_offloading_size", "cpu_offload_gb",
}

// CacheSettings are from the labels of vLLM's cache_config_info.
func (m Metrics) CacheSettings() map[string]string {
	settings := map[string]string{}
	for _, series := range m["vllm:cache_config_info"].GetMetric() {
		for _, label := range series.GetLabel() {
			if slices.Contains(cacheSettings, label.GetName()) && label.GetValue() != "None" {
				settings[label.GetName()] = label.GetValue()
			}
		}
	}
	return settings
}

// BlockSize is the cache's block in tokens, or zero.
func (m Metrics) BlockSize() int {
	size, _ := strconv.Atoi(m.CacheSettings()["block_size"])
	return max(size, 0)
}
