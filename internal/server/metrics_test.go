package server

import (
	"testing"
)

func TestHitsAndQueriesAreOfTheSameTokens(t *testing.T) {
	const localHits, externalHits = "vllm:prefix_cache_hits_total ", "vllm:external_prefix_cache_hits_total "
	const localQueries, externalQueries = "vllm:prefix_cache_queries_total ", "vllm:external_prefix_cache_queries_total "
	for name, lines := range map[string][]string{
		"only a connector":       {"vllm:prompt_tokens_cached_total 30", "vllm:prompt_tokens_total 100", localHits + "0", localQueries + "0"},
		"older, only connector":  {localHits + "0", localQueries + "0", externalHits + "30", externalQueries + "100"},
		"older, with both tiers": {localHits + "20", localQueries + "100", externalHits + "10", externalQueries + "80"},
	} {
		t.Run(name, func(t *testing.T) {
			got := (&cluster{pages: routes{"target/metrics": engineOver(lines...)}}).watch(t)
			sameFigures(t, got, Observation{PrefixHits: new(30.0), PrefixQueries: new(100.0)})
		})
	}
}

func TestQueuesThatAreAlsoSplitByPriorityCountOnce(t *testing.T) {
	page := engineOver(
		`sglang:num_running_reqs{priority=""} 3`, `sglang:num_running_reqs{priority="0"} 2`, `sglang:num_running_reqs{priority="5"} 1`,
		`sglang:num_queue_reqs{priority="0"} 4`, `sglang:num_queue_reqs{priority="5"} 2`,
	)
	sameFigures(t, (&cluster{pages: routes{"target/metrics": page}}).watch(t), Observation{PeakRunning: new(3.0), PeakWaiting: new(6.0)})
}

func TestSpeculationIsCounted(t *testing.T) {
	page := engineOver("vllm:num_requests_running 1", "vllm:spec_decode_num_draft_tokens_total 50", "vllm:spec_decode_num_accepted_tokens_total 35")
	sameFigures(t, (&cluster{pages: routes{"target/metrics": page}}).watch(t), Observation{PeakRunning: new(1.0), Drafted: new(50.0), Accepted: new(35.0)})
}
