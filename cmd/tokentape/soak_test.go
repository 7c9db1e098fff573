//go:build unix

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// A soak drives a capture process with troubled streams, and then ordinary ones.
type soak struct {
	t                           *testing.T
	length, pace                time.Duration
	streams, ordinary, restarts int

	proxy    *captureProcess
	upstream *httptest.Server
	client   *http.Client
	epoch    atomic.Int64 // odd while the upstream is down

	sent, whole, slow, left, broken atomic.Int64
}

// TOKENTAPE_SOAK=10m runs it at full size.
func TestSoak(t *testing.T) {
	s := &soak{t: t, length: 3 * time.Second, pace: 20 * time.Millisecond, streams: 50, ordinary: 300, restarts: 2}
	full := os.Getenv("TOKENTAPE_SOAK") != ""
	if full {
		s.length, s.pace, s.streams, s.ordinary, s.restarts = must(time.ParseDuration(os.Getenv("TOKENTAPE_SOAK"))), time.Second, 1000, 100_000, 8
	}
	s.upstream = httptest.NewServer(s)
	defer s.upstream.Close()
	s.client = &http.Client{Timeout: 5 * time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: s.streams}}
	dir := t.TempDir()
	brief := captureIn(t, dir, nil, "--upstream", s.upstream.URL, "--admin-listen", "127.0.0.1:0", "--rotate-every", (s.length / 20).String())
	cmd := exec.CommandContext(t.Context(), brief.Path, brief.Args[1:]...)
	cmd.Args[0], cmd.Dir, cmd.Env = brief.Args[0], brief.Dir, brief.Env
	s.proxy = launchCapture(t, cmd)
	s.proxy.findAdmin()
	log := make(chan string, 1)
	go func() {
		text, _ := s.proxy.wait()
		log <- text
	}()
	idle := s.proxy.metrics()["go_goroutines"]

	s.checkFlat(s.churn(), full)
	t.Logf("troubled: %d sent; %d whole, %d of them read slowly; %d left by the client; %d broken by %d restarts",
		s.sent.Load(), s.whole.Load(), s.slow.Load(), s.left.Load(), s.broken.Load(), s.restarts)
	if s.slow.Load() == 0 || s.left.Load() == 0 || s.broken.Load() == 0 {
		t.Error("some kind of trouble never happened")
	}
	s.sendOrdinary()

	s.client.CloseIdleConnections()
	s.upstream.CloseClientConnections()
	var end map[string]float64
	s.proxy.awaitMetrics("the proxy to be idle again", func(m map[string]float64) bool {
		end = m
		return m["go_goroutines"] <= idle+5 && m["tokentape_open_requests"]+m["tokentape_open_streams"]+m["tokentape_held_bytes"] == 0
	})
	t.Logf("goroutines: %v before, %v after; %v segments; %.0f s of processor time; mean overhead %.0f µs", idle, end["go_goroutines"],
		end["tokentape_segments_total"], end["process_cpu_seconds_total"], 1e6*end["tokentape_overhead_seconds_sum"]/end["tokentape_overhead_seconds_count"])
	_ = cmd.Process.Signal(syscall.SIGTERM)
	text, stored, dropped := <-log, 0, 0
	segments, _ := filepath.Glob(filepath.Join(dir, "traces", "*.jsonl.zst"))
	for _, segment := range segments {
		records, _ := captured(t, segment)
		for _, r := range records {
			if r.Gap == nil {
				stored++
			} else {
				dropped += r.Gap.Count
			}
		}
	}
	t.Logf("%d requests: %d records and %d dropped", s.sent.Load(), stored, dropped)
	if cmd.ProcessState.ExitCode() != 0 || stored+dropped != int(s.sent.Load()) || len(segments) < 2 {
		t.Errorf("%d segments; %v; log:\n%s", len(segments), cmd.ProcessState, text)
	}
}

// soakEvent carries its stream's name, so that a mix-up shows.
func soakEvent(name string, i int, last bool) string {
	finish := map[bool]string{false: "null", true: `"stop"`}[last]
	return fmt.Sprintf(`data: {"model":"m","choices":[{"delta":{"content":"%s word %d "},"finish_reason":%s}]}`+"\n\n", name, i, finish)
}

// Padding outgrows the sockets' buffers, so that a slow reader holds the proxy up.
var soakPadding = bytes.Repeat([]byte(":"+strings.Repeat("p", 1021)+"\n\n"), 8<<10)

func (s *soak) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if s.epoch.Load()%2 == 1 {
		panic(http.ErrAbortHandler)
	}
	query := r.URL.Query()
	events, _ := strconv.Atoi(query.Get("events"))
	w.Header().Set("Content-Type", "text/event-stream")
	if query.Get("kind") == "slow" {
		_, _ = w.Write(soakPadding)
	}
	for i := range events {
		if i > 0 && query.Get("kind") != "ordinary" {
			select {
			case <-time.After(s.pace):
			case <-r.Context().Done():
				return
			}
		}
		_, _ = io.WriteString(w, soakEvent(query.Get("name"), i, i == events-1))
		w.(http.Flusher).Flush()
	}
	if bytes.Contains(body, []byte("include_usage")) {
		fmt.Fprintf(w, `data: {"choices":[],"usage":{"prompt_tokens":500,"completion_tokens":%d,"prompt_tokens_details":{"cached_tokens":0}}}`+"\n\n", events)
	}
	_, _ = io.WriteString(w, "data: [DONE]\n\n")
}

// stream returns an error if the stream visibly failed. One that ends well and
// differs from what was sent fails the test.
func (s *soak) stream(kind string, events int) error {
	name := strconv.FormatInt(s.sent.Add(1), 10)
	body := `{"model":"m","stream":true,"messages":[{"role":"user","content":"` + strings.Repeat("request "+name+" ", 150) + `"}]}`
	url := fmt.Sprintf("%s/v1/chat/completions?kind=%s&events=%d&name=%s", s.proxy.url, kind, events, name)
	resp, err := s.client.Post(url, "application/json", strings.NewReader(body))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("status %d", resp.StatusCode)
	}
	switch kind {
	case "leaves":
		_, err = io.CopyN(io.Discard, resp.Body, int64(events/2*len(soakEvent(name, 0, false))))
		return err
	case "slow":
		for range 16 {
			if _, err := io.CopyN(io.Discard, resp.Body, int64(len(soakPadding)/16)); err != nil {
				return err
			}
			time.Sleep(s.pace)
		}
	}
	got, err := io.ReadAll(resp.Body)
	var want strings.Builder
	for i := range events {
		want.WriteString(soakEvent(name, i, i == events-1))
	}
	if err == nil && string(got) != want.String()+"data: [DONE]\n\n" {
		s.t.Errorf("stream %s ended well with %d bytes that are not what was sent", name, len(got))
	}
	return err
}

// churn keeps the streams open for the soak's length, and samples the metrics.
func (s *soak) churn() (samples []map[string]float64) {
	ctx, cancel := context.WithTimeout(s.t.Context(), s.length)
	defer cancel()
	var clients sync.WaitGroup
	for i := range s.streams {
		kind, count := "paced", &s.whole
		if i%100 == 0 {
			kind = "slow"
		} else if i%10 == 1 {
			kind, count = "leaves", &s.left
		}
		clients.Go(func() {
			// However busy the machine, each client finishes a stream.
			for random, finished := rand.New(rand.NewPCG(1, uint64(i))), false; (ctx.Err() == nil || !finished) && !s.t.Failed(); {
				before := s.epoch.Load()
				switch err := s.stream(kind, 5+random.IntN(20)); {
				case err == nil && kind == "slow":
					s.slow.Add(1)
					fallthrough
				case err == nil:
					count.Add(1)
					finished = true
				case before%2 == 0 && before == s.epoch.Load():
					s.t.Errorf("a %s stream was cut while the upstream was up: %v", kind, err)
					cancel()
				default:
					s.broken.Add(1)
					time.Sleep(s.pace)
				}
			}
		})
	}
	clients.Go(func() {
		// The port is kept while it is down, so that nothing else can take it.
		for range s.restarts {
			time.Sleep(s.length / time.Duration(s.restarts+1))
			s.epoch.Add(1)
			s.upstream.CloseClientConnections()
			time.Sleep(max(2*s.pace, 200*time.Millisecond))
			s.epoch.Add(1)
		}
	})
	for ctx.Err() == nil || len(samples) < 5 {
		samples = append(samples, s.proxy.metrics())
		time.Sleep(s.pace)
	}
	clients.Wait()
	return samples
}

// checkFlat compares the last fifth of the samples with the second, the first
// being the warm-up. Seconds are too few for memory to settle, so the short
// soak only logs its figures.
func (s *soak) checkFlat(samples []map[string]float64, full bool) {
	for _, name := range []string{"tokentape_open_streams", "go_goroutines", "go_memstats_next_gc_bytes", "go_memstats_heap_inuse_bytes", "process_resident_memory_bytes"} {
		var medians []float64
		for fifth := range 5 {
			var values []float64
			for _, sample := range samples[fifth*len(samples)/5 : (fifth+1)*len(samples)/5] {
				values = append(values, sample[name])
			}
			slices.Sort(values)
			medians = append(medians, values[len(values)/2])
		}
		s.t.Logf("%s, median of each fifth: %.0f", name, medians)
		switch early := medians[1]; {
		case !full:
		case name == "tokentape_open_streams" && slices.Min(medians) < 0.95*float64(s.streams):
			s.t.Error("too few streams were open")
		case early == 0 && runtime.GOOS == "linux", medians[4] > 1.1*early:
			s.t.Errorf("%s is not flat", name)
		}
	}
}

func (s *soak) sendOrdinary() {
	var next, cut atomic.Int64
	var clients sync.WaitGroup
	began := time.Now()
	for range 16 {
		clients.Go(func() {
			for next.Add(1) <= int64(s.ordinary) {
				if err := s.stream("ordinary", 5); err != nil && cut.Add(1) == 1 {
					s.t.Errorf("an ordinary stream was cut: %v", err)
				}
			}
		})
	}
	clients.Wait()
	s.t.Logf("ordinary: %d streams in %v, %d cut", s.ordinary, time.Since(began).Round(time.Millisecond), cut.Load())
}
