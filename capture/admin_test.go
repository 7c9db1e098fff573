package capture

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/format"
)

func (g *rig) admin(method, path string, headers ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	g.proxy.Admin(nil).ServeHTTP(w, r)
	return w
}

// metric gives -1 for a series that is absent.
func (g *rig) metric(series string) float64 {
	for line := range strings.Lines(g.admin(http.MethodGet, "/metrics").Body.String()) {
		if value, found := strings.CutPrefix(line, series+" "); found {
			return need(strconv.ParseFloat(strings.TrimSpace(value), 64))
		}
	}
	return -1
}

func TestMetricsCountTrafficAndHoldNothingThatWasSent(t *testing.T) {
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		switch body := bodyOf(r); {
		case strings.Contains(body, "refuse"):
			http.Error(w, "hunter2", http.StatusTooManyRequests)
		case strings.Contains(body, "silent"):
			_, _ = io.WriteString(w, strings.Replace(plainReply, "prompt_tokens_details", "x", 1))
		default:
			wellBehaved(w, r)
		}
	}, func(c *Config) { c.ClassHeader = "X-Class" })
	for _, body := range []string{`"silent"`, streamRequest, plainRequest, `{"model":"hunter2 refuse"}`} {
		g.do(g.request(t.Context(), "/hunter2"+chatPath, body, "X-Class", "hunter2", "X-Session-Id", "hunter2"))
	}
	g.do(g.request(t.Context(), "/hunter2", ""))
	g.records()
	for series, want := range map[string]float64{
		`requests_total{api="chat",outcome="ok"}`: 3, `requests_total{api="chat",outcome="http_error"}`: 1, `other_requests_total`: 1,
		`tokens_total{api="chat",kind="prompt"}`: 300, `tokens_total{api="chat",kind="output"}`: 6,
		`tokens_total{api="chat",kind="cached"}`: 192, `tokens_total{api="chat",kind="uncached"}`: 8,
		`cache_requests_total{marker="warm"}`: 2, `replies_missing_total{count="cached_tokens"}`: 1,
		`ttft_seconds_count{api="chat"}`: 1, `request_duration_seconds_count{api="chat"}`: 3, `overhead_seconds_count`: 4,
		`records_written_total`: 4, `records_dropped_total{reason="queue_full"}`: 0, `open_requests`: 0, `open_streams`: 0,
	} {
		equal(t, series, g.metric("tokentape_"+series), want)
	}
	equal(t, "a leak", strings.Contains(g.admin(http.MethodGet, "/metrics").Body.String(), "hunter2"), false)
}

func TestOverheadLeavesOutTheUpstreamsTime(t *testing.T) {
	const wait = 600 * time.Millisecond
	t.Parallel()
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) { time.Sleep(wait); wellBehaved(w, r) })
	g.chat(streamRequest)
	g.records()
	overhead, ttft := g.metric("tokentape_overhead_seconds_sum"), g.metric(`tokentape_ttft_seconds_sum{api="chat"}`)
	if overhead <= 0 || overhead >= wait.Seconds() || ttft < wait.Seconds() {
		t.Errorf("overhead %v s, TTFT %v s", overhead, ttft)
	}
}

func TestMetricsGoOnWhileTheRecorderIsStuck(t *testing.T) {
	unblock := make(chan struct{})
	defer close(unblock)
	g := newRig(t, wellBehaved, beforeSanitizing(func(*format.Record) { <-unblock }))
	for range 3 {
		g.chat(plainRequest)
	}
	eventually(t, "three requests, two of them queued", func() bool {
		return g.metric(`tokentape_requests_total{api="chat",outcome="ok"}`) == 3 && g.metric("tokentape_queue_records") == 2
	})
}

func TestFullIntakeLosesNothing(t *testing.T) {
	started, unblock, handled := make(chan struct{}), make(chan struct{}), make(chan bool, 2*maxIntake)
	in := newIntake(func(o *observation) {
		if o != nil {
			close(started)
			<-unblock
		}
		handled <- true
	})
	in.submit(&observation{})
	await(t, started)
	for range maxIntake + 5 {
		in.submit(nil)
	}
	equal(t, "handled by callers", len(handled), 5)
	close(unblock)
	in.close()
	equal(t, "handled", len(handled), maxIntake+6)
}

func TestPauseLeavesRequestsAloneAndIsNoDrop(t *testing.T) {
	bodies := make(chan string, 4)
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) { bodies <- bodyOf(r); wellBehaved(w, r) })
	post := func(path string, headers ...string) int { return g.admin(http.MethodPost, path, headers...).Code }
	equal(t, "pause, twice", post("/pause")+post("/pause"), 400)
	equal(t, "GET", g.admin(http.MethodGet, "/resume").Code, 405)
	equal(t, "from a page", post("/resume", "Origin", "http://example.com"), 403)
	equal(t, "from a page that hides its origin", post("/resume", "Sec-Fetch-Site", "cross-site"), 403)
	equal(t, "state", g.metric(`tokentape_state{state="paused"}`), 1)
	equal(t, "reply", g.chat(streamRequest).Body, textEvent+finishEvent+doneEvent)
	equal(t, "request", <-bodies, streamRequest)
	equal(t, "resume", post("/resume"), 200)
	g.chat(plainRequest)

	records := g.records()
	slices.SortFunc(records, func(a, b *format.Record) int { return cmp.Compare(a.Arrival, b.Arrival) })
	equal(t, "records", len(records), 2)
	pause, request := records[0].Gap, records[1]
	equal(t, "mark", fmt.Sprintln(pause.Reason, pause.Count, pause.From < pause.To, pause.To <= request.Arrival), "paused 1 true true\n")
	equal(t, "streamed", *request.Stream, false)
	equal(t, "counted", g.metric(`tokentape_requests_total{api="chat",outcome="ok"}`), 2)
	equal(t, "skipped", g.metric(`tokentape_records_skipped_total{reason="paused"}`), 1)
	for text, want := range map[string]int{"recording paused": 1, "not_recorded=1": 1, "dropped=0": 1, "WARN": 0} {
		equal(t, text, strings.Count(g.log.String(), text), want)
	}
}

func TestDurationSealsTheFilesAndRelayingGoesOn(t *testing.T) {
	t.Parallel()
	finish := make(chan struct{})
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(bodyOf(r), `"stream":true`) {
			emit(w, "")
			<-finish
		}
		wellBehaved(w, r)
	}, defaultFiles, func(c *Config) { c.Duration = time.Hour })
	open := g.open(g.request(t.Context(), chatPath, streamRequest))
	g.proxy.deadline.Reset(0)
	eventually(t, "the end", func() bool { return g.metric(`tokentape_state{state="ended"}`) == 1 })
	equal(t, "reply while ending", g.chat(plainRequest).Body, plainReply)
	close(finish)
	equal(t, "the open stream", string(need(io.ReadAll(open))), textEvent+finishEvent+doneEvent)
	eventually(t, "the summary", func() bool { return strings.Contains(g.log.String(), "served=1 written=1 dropped=0") })
	equal(t, "sealed records", len(readAll(t, g.out, "*.parquet")), 1)
	equal(t, "reply afterwards", g.chat(plainRequest).Body, plainReply)
	equal(t, "resume", g.admin(http.MethodPost, "/resume").Code, 409)
	equal(t, "outcome", g.record().Outcome, "ok")
	equal(t, "skipped", g.metric(`tokentape_records_skipped_total{reason="ended"}`), 2)
}

func TestAdviceSparesAPIsWithoutCountsAndIsNotFooledByAnother(t *testing.T) {
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, map[string]string{
			"/v1/embeddings": `{"data":[{"index":0,"embedding":[0.5]}],"usage":{"prompt_tokens":3}}`,
			"/v1/rerank":     `{"results":[{"index":0,"relevance_score":0.5}]}`,
			"/v1/responses": `{"object":"response","status":"completed","output":[{"type":"message","content":[{"type":"output_text","text":"hi"}]}],` +
				`"usage":{"input_tokens":3,"output_tokens":1,"input_tokens_details":{"cached_tokens":0}}}`,
			chatPath: strings.Replace(plainReply, "prompt_tokens_details", "x", 1),
		}[r.URL.Path])
	})
	for _, path := range []string{"/v1/embeddings", "/v1/rerank", "/v1/audio/speech", "/v1/responses", chatPath} {
		g.do(g.request(t.Context(), path, `{"input":"a"}`))
	}
	for _, r := range g.records() {
		equal(t, r.API, r.Outcome, "ok")
	}
	log := g.log.String()
	equal(t, log, fmt.Sprint(strings.Count(log, "WARN"), strings.Count(log, "api=chat")), "1 1")
}
