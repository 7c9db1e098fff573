package server

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestARealSGLangsMetricsAreKnown(t *testing.T) {
	recorded, err := os.ReadFile("../../testdata/wire/sglang/metrics.response.http")
	if err != nil {
		t.Fatal(err)
	}
	_, body, _ := strings.Cut(string(recorded), "\r\n\r\n")
	page := parseMetrics([]byte(body))
	for _, q := range []quantity{running, waiting, kvUse, cachedTokens, promptTokens, queueTime, engineTTFT} {
		if page.sum(q) == nil {
			t.Errorf("the page has none of %v", q)
		}
	}
	if got := page.cacheTokens(); got != 16384 {
		t.Errorf("got a cache of %d tokens", got)
	}
}

// TensorRT-LLM's pages follow its source. None was recorded from a server.

func TestANewTensorRTIsWatchedOnItsPrometheusPage(t *testing.T) {
	prober, info := (&engine{owner: TensorRT, pages: pages{
		"/version": `{"version":"t"}`, "/metrics": "[]", "/prometheus/metrics": "trtllm_model_config_info 1\n",
	}}).start(t)
	if diff := cmp.Diff(&Info{Engine: TensorRT, Version: "t", Models: []Model{{"m", 0}}}, info); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	seen := prober.Client.NewMonitor(t.Context(), nil).Result(0)
	if len(seen.Endpoints) != 1 || !strings.HasSuffix(seen.Endpoints[0], "/prometheus/metrics") || len(seen.Notes) > 0 {
		t.Errorf("got %+v", seen)
	}
}

func TestTensorRTsMetricsAreRead(t *testing.T) {
	page := engineOver(
		"trtllm_num_requests_waiting 4", "trtllm_kv_cache_utilization 0.5",
		"trtllm_prompt_cached_tokens_total 30", "trtllm_prompt_tokens_total 100",
		"trtllm_spec_decode_num_draft_tokens_total 50", "trtllm_spec_decode_num_accepted_tokens_total 35",
		"trtllm_request_queue_time_seconds ~0.25", "trtllm_request_prefill_time_seconds ~0.5", "trtllm_time_to_first_token_seconds ~1",
	)
	sameFigures(t, (&cluster{pages: routes{"target/prometheus/metrics": page}}).watch(t, "target/prometheus/metrics"), Observation{
		PeakWaiting: new(4.0), PeakKVUse: new(0.5), PrefixHits: new(30.0), PrefixQueries: new(100.0), Drafted: new(50.0), Accepted: new(35.0),
		Requests: new(10.0), Queue: new(250.0), Prefill: new(500.0), TTFT: new(1000.0),
	})
}

func TestTensorRTIsResetOnlyIfItHasTheRoute(t *testing.T) {
	prober, info := (&engine{owner: TensorRT}).start(t)
	if _, err := prober.Reset(t.Context(), info); !strings.Contains(fmt.Sprint(err), "restart TensorRT-LLM") {
		t.Errorf("without it: got %v", err)
	}
	const route = "/reset_prefix_cache"
	prober, info = (&engine{owner: TensorRT, pages: pages{route: ""}, flushOn: route}).start(t)
	if state, err := prober.Reset(t.Context(), info); state != ResetVerified {
		t.Errorf("with it: got %q, %v", state, err)
	}
}
