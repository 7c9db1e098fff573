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

	"github.com/tokentape/tokentape/internal/base/stats"
)

// Metrics is one scrape of a Prometheus page. A missing page is an empty one.
type Metrics map[string]*dto.MetricFamily

// quantity lists the names that engines give one thing, the newest first.
type quantity []string

var (
	// TensorRT-LLM's is left out: it is set only while the engine steps, so it may not fall to zero.
	running = quantity{"vllm:num_requests_running", "sglang:num_running_reqs", "llamacpp:requests_processing"}
	waiting = quantity{"vllm:num_requests_waiting", "sglang:num_queue_reqs", "llamacpp:requests_deferred", "trtllm_num_requests_waiting"}
	kvUse   = quantity{"vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc", "sglang:token_usage", "llamacpp:kv_cache_usage_ratio", "trtllm_kv_cache_utilization"}

	preemptions = quantity{"vllm:num_preemptions_total", "sglang:num_retracted_requests_total"}
	drafted     = quantity{"vllm:spec_decode_num_draft_tokens_total", "trtllm_spec_decode_num_draft_tokens_total"}
	accepted    = quantity{"vllm:spec_decode_num_accepted_tokens_total", "trtllm_spec_decode_num_accepted_tokens_total"}

	// Of all prompts, from whichever cache.
	cachedTokens = quantity{"vllm:prompt_tokens_cached_total", "sglang:cached_tokens_total", "trtllm_prompt_cached_tokens_total"}
	promptTokens = quantity{"vllm:prompt_tokens_total", "sglang:prompt_tokens_total", "trtllm_prompt_tokens_total"}
	// vLLM looks a prompt up in its own cache if it has one, and the rest in a connector's.
	localHits       = quantity{"vllm:prefix_cache_hits_total", "vllm:gpu_prefix_cache_hits_total"}
	localQueries    = quantity{"vllm:prefix_cache_queries_total", "vllm:gpu_prefix_cache_queries_total"}
	externalHits    = quantity{"vllm:external_prefix_cache_hits_total"}
	externalQueries = quantity{"vllm:external_prefix_cache_queries_total"}

	// Histograms, in seconds.
	queueTime   = quantity{"vllm:request_queue_time_seconds", "sglang:queue_time_seconds", "trtllm_request_queue_time_seconds"}
	prefillTime = quantity{"vllm:request_prefill_time_seconds", "trtllm_request_prefill_time_seconds"}
	engineTTFT  = quantity{"vllm:time_to_first_token_seconds", "sglang:time_to_first_token_seconds", "trtllm_time_to_first_token_seconds"}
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

// series are those of one name, without any that another already includes.
func (m Metrics) series(name string) []*dto.Metric {
	// Some releases and relays write the colon as an underscore.
	all := cmp.Or(m[name], m[strings.Replace(name, ":", "_", 1)]).GetMetric()
	if !slices.Contains(running, name) && !slices.Contains(waiting, name) {
		return all
	}
	// SGLang gives its queues whole under an empty priority, and again for each priority.
	whole := slices.DeleteFunc(slices.Clone(all), func(s *dto.Metric) bool { return label(s, "priority") != "" })
	if len(whole) == 0 {
		return all
	}
	return whole
}

func label(s *dto.Metric, name string) string {
	for _, l := range s.GetLabel() {
		if l.GetName() == name {
			return l.GetValue()
		}
	}
	return ""
}

// values are those of each model, engine or GPU; for a histogram, its sum or its count.
func (m Metrics) values(q quantity, counts bool) (values []float64) {
	for _, name := range q {
		seen := map[string]bool{}
		for _, s := range m.series(name) {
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

// cacheHits counts the prompt tokens that any cache gave.
func (m Metrics) cacheHits() *float64 {
	return cmp.Or(m.sum(cachedTokens), fold(append(m.values(localHits, false), m.values(externalHits, false)...), add))
}

// cacheQueries counts the tokens that cacheHits is a share of.
func (m Metrics) cacheQueries() *float64 {
	var lookups stats.Sample
	lookups.Add(m.sum(localQueries))
	lookups.Add(m.sum(externalQueries))
	if m.sum(cachedTokens) != nil {
		return cmp.Or(m.sum(promptTokens), fold(lookups, math.Max))
	}
	return cmp.Or(fold(lookups, math.Max), m.sum(promptTokens))
}

func (m Metrics) isEngine() bool {
	// Before its first request, TensorRT-LLM's page has only its settings.
	return m.sum(running) != nil || m.cacheQueries() != nil || m["trtllm_model_config_info"] != nil
}

const cacheConfig = "vllm:cache_config_info"

// The cache settings that bear on speed. vLLM lists some thirty.
var cacheSettings = []string{
	"block_size", "cache_dtype", "enable_prefix_caching", "gpu_memory_utilization", "num_gpu_blocks", "kv_cache_size_tokens",
	"prefix_caching_hash_algo", "sliding_window", "kv_offloading_size", "cpu_offload_gb",
}

// CacheSettings are from the labels of vLLM's cache_config_info.
func (m Metrics) CacheSettings() map[string]string {
	settings := map[string]string{}
	for _, series := range m.series(cacheConfig) {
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
