package server

import (
	"bytes"
	"context"
	"strconv"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Metrics is one scrape of a Prometheus page. A missing page is an empty one.
type Metrics map[string]*dto.MetricFamily

// Metrics scrapes the server.
func (c *Client) Metrics(ctx context.Context) Metrics {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(c.get(ctx, "/metrics")))
	if err != nil {
		return nil
	}
	return families
}

// sum adds up the series of the first of the names that exists, across models
// and engines. It is nil if none does.
func (m Metrics) sum(names ...string) *float64 {
	for _, name := range names {
		if family := m[name]; family != nil {
			var total float64
			for _, series := range family.GetMetric() {
				total += series.GetCounter().GetValue() + series.GetGauge().GetValue() + series.GetUntyped().GetValue()
			}
			return &total
		}
	}
	return nil
}

// CacheHits is the counter of prompt tokens found in the prefix cache.
func (m Metrics) CacheHits() *float64 {
	return m.sum("vllm:prompt_tokens_cached_total", "vllm:prefix_cache_hits_total", "vllm:gpu_prefix_cache_hits_total", "sglang:cached_tokens_total")
}

// CacheQueries is the counter of prompt tokens looked up there.
func (m Metrics) CacheQueries() *float64 {
	return m.sum("vllm:prefix_cache_queries_total", "vllm:gpu_prefix_cache_queries_total", "sglang:prompt_tokens_total")
}

// CacheSettings are the labels of vLLM's cache_config_info.
func (m Metrics) CacheSettings() map[string]string {
	settings := map[string]string{}
	for _, series := range m["vllm:cache_config_info"].GetMetric() {
		for _, label := range series.GetLabel() {
			settings[label.GetName()] = label.GetValue()
		}
	}
	return settings
}

// BlockSize is the cache's block in tokens, or zero.
func (m Metrics) BlockSize() int {
	size, _ := strconv.Atoi(m.CacheSettings()["block_size"])
	return max(size, 0)
}
