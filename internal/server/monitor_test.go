package server

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tokentape/tokentape/internal/transport"
)

// cluster serves pages in memory, by host and path. Each is told the whole
// seconds that have passed, and is a 503 if it returns nothing.
type cluster struct {
	pages map[string]func(seconds int) string
	start time.Time

	mu      sync.Mutex
	headers map[string]http.Header
}

func (c *cluster) RoundTrip(r *http.Request) (*http.Response, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.headers[r.URL.Host] = r.Header
	status, body := http.StatusNotFound, ""
	if page := c.pages[r.URL.Host+r.URL.Path]; page != nil {
		if status, body = http.StatusOK, page(int(time.Since(c.start).Seconds())); body == "" {
			status = http.StatusServiceUnavailable
		}
	}
	return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func (c *cluster) client() *Client {
	c.start, c.headers = time.Now(), map[string]http.Header{}
	endpoint, _ := transport.ParseEndpoint("target")
	return &Client{Endpoint: endpoint, Transport: c, APIKey: "key", Header: http.Header{"Cookie": {"c"}}}
}

// watch follows a run of 3.5 s, in which 10 requests complete.
func (c *cluster) watch(t *testing.T, urls ...string) (seen Observation) {
	synctest.Test(t, func(t *testing.T) {
		m := c.client().NewMonitor(t.Context(), urls)
		_, stop := m.Watch(t.Context(), 0)
		start := time.Now()
		time.Sleep(3500 * time.Millisecond)
		stop(start, 10)
		seen = m.Result(10)
	})
	return seen
}

// engineOver fills in a page: gauges peak in the second second, and by the third
// counters have risen from one step to two. A line "NAME ~SECONDS" is a histogram of that mean.
func engineOver(lines ...string) func(int) string {
	return func(seconds int) string {
		var page strings.Builder
		gauge, counter := map[int]float64{1: 0.5, 2: 1}[seconds], float64(1+min(seconds/3, 1))
		for _, line := range lines {
			var name string
			var v float64
			_, _ = fmt.Sscan(strings.Replace(line, "~", "", 1), &name, &v)
			switch {
			case strings.Contains(line, "~"):
				fmt.Fprintf(&page, "# TYPE %[1]s histogram\n%[1]s_bucket{le=\"+Inf\"} %[2]g\n%[1]s_count %[2]g\n%[1]s_sum %[3]g\n", name, 10*counter, 10*counter*v)
			case strings.Contains(name, "_total"):
				fmt.Fprintln(&page, name, v*counter)
			default:
				fmt.Fprintln(&page, name, v*gauge)
			}
		}
		return page.String()
	}
}

var (
	vllm = engineOver("vllm:num_requests_running 4", "vllm:num_requests_waiting 2", "vllm:kv_cache_usage_perc 0.5",
		"vllm:num_preemptions_total 1", "vllm:prefix_cache_hits_total 30", "vllm:prefix_cache_queries_total 100",
		"vllm:request_queue_time_seconds ~0.02", "vllm:request_prefill_time_seconds ~0.05", "vllm:time_to_first_token_seconds ~0.07")
	sglangLines = []string{
		`sglang:num_running_reqs{dp_rank="0",tp_rank="0"} 3`, `sglang:num_running_reqs{dp_rank="0",tp_rank="1"} 3`,
		`sglang:num_running_reqs{dp_rank="1",tp_rank="2"} 1`, "sglang:num_queue_reqs 2", "sglang:token_usage 0.5",
		"sglang:num_retracted_requests_total 1", `sglang:cached_tokens_total{cache_source="device"} 20`,
		`sglang:cached_tokens_total{cache_source="host"} 10`, "sglang:prompt_tokens_total 100",
		"sglang:queue_time_seconds ~0.02", "sglang:time_to_first_token_seconds ~0.07",
	}
	dcgm = engineOver(`DCGM_FI_DEV_FB_USED{gpu="0"} 70000`, `DCGM_FI_DEV_FB_USED{gpu="1"} 100`)
)

func oneEngine() Observation {
	return Observation{
		PeakRunning: new(4.0), PeakWaiting: new(2.0), PeakKVUse: new(0.5), Preemptions: new(1.0), PrefixHits: new(30.0), PrefixQueries: new(100.0),
		Requests: new(10.0), Queue: new(20.0), Prefill: new(50.0), TTFT: new(70.0),
	}
}

func sameFigures(t *testing.T, got, want Observation) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-9, 0), cmpopts.IgnoreFields(Observation{}, "Endpoints", "Notes", "Samples")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

type routes = map[string]func(int) string

func TestEveryEnginesNamesGiveTheSameFigures(t *testing.T) {
	renamed := func(page func(int) string, names ...string) func(int) string {
		return func(seconds int) string { return strings.NewReplacer(names...).Replace(page(seconds)) }
	}
	older := renamed(vllm, ":kv_cache", ":gpu_cache", ":prefix_cache", ":gpu_prefix_cache")
	for name, page := range (routes{
		"vLLM": vllm, "older vLLM": older, "SGLang": engineOver(sglangLines...),
		"SGLang with underscores": renamed(engineOver(sglangLines...), "sglang:", "sglang_"),
		"vLLM with both names": func(seconds int) string {
			return vllm(seconds) + engineOver("vllm:gpu_cache_usage_perc 0.5", "vllm:gpu_prefix_cache_hits_total 30")(seconds)
		},
	}) {
		t.Run(name, func(t *testing.T) {
			sameFigures(t, (&cluster{pages: routes{"target/metrics": page}}).watch(t), oneEngine())
		})
	}
	llama := engineOver("llamacpp:requests_processing 4", "llamacpp:requests_deferred 2", "llamacpp:prompt_seconds_total 0.5")
	sameFigures(t, (&cluster{pages: routes{"target/metrics": llama}}).watch(t), Observation{PeakRunning: new(4.0), PeakWaiting: new(2.0), Prefill: new(50.0)})
}

func TestReplicasAddUpAndGetNoCredential(t *testing.T) {
	c := &cluster{pages: routes{"target/metrics": vllm, "target:1/metrics": vllm, "vllm-metrics/metrics": vllm, "gpu/own/metrics": dcgm}}
	got := c.watch(t, "target:1/v1", "http://target:1/metrics", "vllm-metrics", "gpu/own/metrics", "gone")
	sameFigures(t, got, Observation{
		PeakRunning: new(8.0), PeakWaiting: new(4.0), PeakKVUse: new(0.5), PeakGPUMemory: new(70000.0), Preemptions: new(2.0),
		PrefixHits: new(60.0), PrefixQueries: new(200.0), Requests: new(20.0), Queue: new(20.0), Prefill: new(50.0), TTFT: new(70.0),
	})
	if len(got.Samples) != 4 || got.Samples[2].At != 2 || *got.Samples[2].Running != 8 {
		t.Errorf("the samples are %+v", got.Samples)
	}
	if len(got.Notes) != 1 || !strings.Contains(got.Notes[0], "http://gone/metrics") || len(c.headers) != 4 {
		t.Errorf("the notes are %q, after asking %v", got.Notes, c.headers)
	}
	for host, header := range c.headers {
		if header.Get("Authorization")+header.Get("Cookie") != "" {
			t.Errorf("%s got %v", host, header)
		}
	}
}

func TestAPageThatFailsCostsOnlyItsOwnFigures(t *testing.T) {
	until := func(last int, page func(int) string, then string) func(int) string {
		return func(seconds int) string {
			if seconds > last {
				return then
			}
			return page(seconds)
		}
	}
	want := oneEngine()
	want.PeakGPUMemory = new(35000.0)
	c := &cluster{pages: routes{"target/metrics": vllm, "gpu/metrics": until(1, dcgm, "")}}
	if sameFigures(t, c.watch(t, "gpu"), want); c.headers["target"].Get("Authorization") != "Bearer key" {
		t.Error("the target's own page was asked for without its key")
	}

	peaks := Observation{PeakRunning: new(4.0), PeakWaiting: new(2.0), PeakKVUse: new(0.5)}
	for _, then := range []string{"", "vllm:num_requests_running 0\nvllm:num_preemptions_total 0\n"} { // down, and restarted
		got := (&cluster{pages: routes{"target/metrics": until(2, vllm, then)}}).watch(t)
		if sameFigures(t, got, peaks); len(got.Notes) != 1 {
			t.Errorf("the notes are %q", got.Notes)
		}
	}
	for _, page := range []string{"", `[{"json":1}]`, "go_goroutines 5\n"} {
		got := (&cluster{pages: routes{"target/metrics": until(-1, nil, page)}}).watch(t)
		if sameFigures(t, got, Observation{}); len(got.Notes) != 1 {
			t.Errorf("the notes are %q", got.Notes)
		}
	}
}

func TestAServerIsGivenTimeToDrain(t *testing.T) {
	for secondsEach, want := range map[int]int{4: 0, 100: 3} {
		synctest.Test(t, func(t *testing.T) {
			c := &cluster{pages: routes{"target/metrics": func(seconds int) string {
				return fmt.Sprintln("vllm:num_requests_running", max(0, 3-seconds/secondsEach))
			}}}
			busy, stop := c.client().NewMonitor(t.Context(), nil).Watch(t.Context(), 0)
			if stop(time.Now(), 0); busy != want {
				t.Errorf("%d requests were left, want %d", busy, want)
			}
		})
	}
}

func TestWaitingEndsWhenTheModelIsOffered(t *testing.T) {
	loading := routes{
		"target/health": func(seconds int) string { return strings.Repeat("ok", min(1, seconds/10)) },
		"target/v1/models": func(seconds int) string {
			return []string{`{"data":[]}`, `{"data":[{"id":"base"}]}`, `{"data":[{"id":"base"},{"id":"adapter"}]}`}[min(2, seconds/20)]
		},
	}
	for _, c := range []struct {
		pages routes
		model string
		ready bool
		after time.Duration
	}{{loading, "", true, 20}, {loading, "adapter", true, 40}, {loading, "absent", false, 60}, {nil, "behind a gateway", true, 0}} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			ready := (&cluster{pages: c.pages}).client().WaitReady(t.Context(), c.model, time.Minute)
			if ready != c.ready || time.Since(start) != c.after*time.Second {
				t.Errorf("%q: got %v after %v", c.model, ready, time.Since(start))
			}
		})
	}
}
