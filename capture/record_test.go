package capture

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/sanitize"
)

func TestRecordsHoldTheServersOwnCountsInBothFiles(t *testing.T) {
	served := make(chan sim.Request, 4)
	server := sim.New(sim.Config{Model: "m", Instant: true, Observe: func(r sim.Request) { served <- r }})
	defer server.Close()
	g := newRig(t, server.ServeHTTP, defaultFiles, func(cfg *Config) { cfg.Source = "replica-1" })
	text := strings.Repeat("some words ", 100)
	for i := range 4 {
		path, prompt := chatPath, `"messages":[{"role":"user","content":"`+text+`"}]`
		if i >= 2 {
			path, prompt = "/v1/completions", `"prompt":"`+text+`"`
		}
		body := fmt.Sprintf(`{"model":"m","max_tokens":5,"ignore_eos":true,"stream":%v,%s}`, i%2 == 0, prompt)
		equal(t, "status", g.do(g.request(t.Context(), path+"?x=1", body, "Content-Type", "application/json")).Status, 200)
	}
	records := g.records()
	equal(t, "records", len(records), 4)
	for i, r := range records {
		s, streamed := await(t, served), i%2 == 0
		equal(t, "counts", [3]int{count(r.PromptTokens), count(r.CachedTokens), count(r.OutputTokens)}, [3]int{s.PromptTokens, s.CachedTokens, 5})
		equal(t, "route", r.API+r.Path, []string{"chat" + chatPath, "completions/v1/completions"}[i/2])
		equal(t, "cache", r.Cache, []string{"cold", "warm"}[i%2])
		equal(t, "labels", fmt.Sprintln(r.Kind, r.Clock, r.Source, *r.SampleRate, r.Model, r.Mode, r.BodyState, r.Outcome, r.FinishReason, r.ID.Version()),
			"request utc replica-1 1 m shape complete ok length VERSION_7\n")
		equal(t, "stream, TTFT, events", [3]bool{*r.Stream, r.TTFTMillis != nil, r.OutputEvents != nil}, [3]bool{streamed, streamed, streamed})
		equal(t, "has a reply", len(r.Reply) > 0 && r.ResponseID != "", true)
	}
	if diff := cmp.Diff(records, readAll(t, g.out, "*.parquet")); diff != "" {
		t.Error(diff)
	}
}

func TestTimesCountFromBeforeTheBodyIsRead(t *testing.T) {
	const pause = 50 * time.Millisecond
	next := make(chan struct{})
	g := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		emit(w, `data: {"choices":[{"delta":{"role":"assistant","content":""}}]}`+"\n\n")
		time.Sleep(pause)
		emit(w, textEvent)
		<-next
		time.Sleep(pause)
		emit(w, finishEvent)
	})
	conn, reader := g.dial()
	before := time.Now()
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: x\r\nConnection: close\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", chatPath, len(streamRequest))
	expect(t, reader, "HTTP/1.1 100")
	reading := time.Now()
	time.Sleep(pause)
	_, _ = io.WriteString(conn, streamRequest)
	for line := ""; !strings.Contains(line, `"hi"`); {
		line = need(reader.ReadString('\n'))
	}
	close(next)
	need(io.ReadAll(reader))

	r := g.record()
	if r.Arrival < before.UnixMicro()-5000 || r.Arrival > reading.UnixMicro()+5000 {
		t.Errorf("arrival %d is outside %d to %d", r.Arrival, before.UnixMicro(), reading.UnixMicro())
	}
	if *r.TTFTMillis < 100 || *r.E2EMillis-*r.TTFTMillis < 50 {
		t.Errorf("TTFT %v ms and end to end %v ms; want at least 100, and 50 more", *r.TTFTMillis, *r.E2EMillis)
	}
}

func TestModelIsReadableOnlyOnceTheUpstreamHasServedIt(t *testing.T) {
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Busy") != "" {
			w.WriteHeader(http.StatusTooManyRequests)
		}
		_, _ = io.WriteString(w, plainReply)
	})
	g.chat(plainRequest, "X-Busy", "1")
	g.chat(strings.Replace(plainRequest, `"m"`, `"alias"`, 1))
	g.chat(plainRequest)
	g.chat(plainRequest, "X-Busy", "1")
	var models []string
	for _, r := range g.records() {
		name, _, _ := strings.Cut(r.Model, "-")
		models = append(models, name)
	}
	equal(t, "models", fmt.Sprint(models), "[unserved m m m]")
}

func TestClassAndSessionComeFromHeaders(t *testing.T) {
	g := newRig(t, wellBehaved, func(cfg *Config) { cfg.ClassHeader, cfg.SessionHeader = "x-tier", "x-thread" })
	g.chat(plainRequest, "X-Tier", "batch_v1.2-a", "X-Thread", "a", "X-Session-Id", "b")
	g.chat(plainRequest, "X-Tier", "ann@example.com", "X-Session-Id", "a")
	g.chat(plainRequest, "X-Tier", strings.Repeat("a", 33), "X-Session-Id", "b")
	g.chat(plainRequest, "X-Class", "batch")
	r := g.records()
	equal(t, "classes", [4]string{r[0].Class, r[1].Class, r[2].Class, r[3].Class}, [4]string{"batch_v1.2-a", "other", "other", ""})
	if r[0].Session != r[1].Session || r[0].Session == r[2].Session || len(r[0].Session) < 8 || r[3].Session != "" {
		t.Errorf("sessions %q %q %q %q", r[0].Session, r[1].Session, r[2].Session, r[3].Session)
	}
}

func TestBadConfigurationIsRefusedWithItsCause(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for want, change := range map[string]func(*Config){
		"upstream: not an http":  func(c *Config) { c.Upstream = "ftp://user:hunter2@127.0.0.1" },
		"no folder":              func(c *Config) { c.Out = "" },
		"cannot write traces to": func(c *Config) { c.Out = filepath.Join(file, "below") },
		"no key":                 func(c *Config) { c.Key = sanitize.Key{} },
		"mode":                   func(c *Config) { c.Mode = "fuzzy" },
		"encoding":               func(c *Config) { c.Encodings = []format.Encoding{9} },
		"negative":               func(c *Config) { c.IdleTimeout = -1 },
		"not a header name":      func(c *Config) { c.ClassHeader = "X-Tier: hunter2" },
		"authorization may hold": func(c *Config) { c.ClassHeader = "authorization" },
		"X-API-Key may hold":     func(c *Config) { c.ClassHeader = "X-API-Key" },
		"X-Session-Token may":    func(c *Config) { c.ClassHeader = "X-Session-Token" },
		"Cookie may hold":        func(c *Config) { c.SessionHeader = "Cookie" },
	} {
		cfg := Config{Upstream: "127.0.0.1:1", Out: t.TempDir(), Key: sanitize.NewKey()}
		change(&cfg)
		if _, err := New(cfg); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLongEventIsRelayedAndRecordedWhole(t *testing.T) {
	t.Parallel()
	text := strings.Repeat("x", 2<<20)
	stream := strings.Replace(finishEvent, "!", text, 1)
	g := newRig(t, func(w http.ResponseWriter, _ *http.Request) { emit(w, stream, usageEvent) }, rawMode)
	equal(t, "reply", g.chat(streamRequest).Body, stream)
	equal(t, "recorded whole", bytes.Contains(g.record().Reply, []byte(text)), true)
}

func TestBodyOverTheLimitIsForwardedWholeAndMarked(t *testing.T) {
	t.Parallel()
	body := streamRequest + strings.Repeat(" ", maxBody)
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		equal(t, "bytes received", need(io.Copy(io.Discard, r.Body)), int64(len(body)))
		emit(w, finishEvent)
	}, rawMode)
	equal(t, "reply", g.chat(body).Body, finishEvent)
	r := g.record()
	equal(t, "record", fmt.Sprintln(r.BodyState, len(r.Body), r.Outcome, *r.Stream), "over_limit 0 ok true\n")
}

func compress(encoding, text string) string {
	var b bytes.Buffer
	var w io.WriteCloser
	switch encoding {
	case "gzip":
		w = gzip.NewWriter(&b)
	case "deflate":
		w = zlib.NewWriter(&b)
	case "zstd":
		w = need(zstd.NewWriter(&b, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest)))
	default:
		return "opaque"
	}
	_, _ = io.WriteString(w, text)
	w.Close()
	return b.String()
}

func TestCompressedBodiesAreRelayedUntouchedAndDecodedForTheRecord(t *testing.T) {
	for encoding, want := range map[string]string{"gzip": "complete ok 100 2\n", "zstd": "complete ok 100 2\n", "deflate": "complete ok 100 2\n", "br": "unparsed ok -1 -1\n"} {
		request, reply := compress(encoding, streamRequest), compress(encoding, textEvent+finishEvent+usageEvent)
		g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
			equal(t, "request", bodyOf(r), request)
			w.Header().Set("Content-Encoding", encoding)
			emit(w, reply)
		})
		equal(t, "reply", g.chat(request, "Content-Encoding", encoding).Body, reply)
		r := g.record()
		equal(t, encoding, fmt.Sprintln(r.BodyState, r.Outcome, count(r.PromptTokens), count(r.OutputEvents)), want)
		equal(t, "TTFT", r.TTFTMillis, nil)
	}
}

func TestDecompressionIsBounded(t *testing.T) {
	t.Parallel()
	for _, encoding := range []string{"gzip", "zstd"} {
		members := slices.Repeat([]byte(compress(encoding, strings.Repeat(" ", 1<<20))), 1000)
		body, state := (&observation{body: members, bodyState: "complete", bodyEncoding: encoding}).request()
		equal(t, encoding, fmt.Sprintln(len(body), state), "0 over_limit\n")
	}
}

func TestAskingStopsIfStreamsAreCompressedRegardless(t *testing.T) {
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Set("X-Asked", fmt.Sprint(bodyOf(r) != streamRequest))
		emit(w, compress("gzip", finishEvent))
	})
	equal(t, "first", g.chat(streamRequest).Header.Get("X-Asked"), "true")
	equal(t, "second", g.chat(streamRequest).Header.Get("X-Asked"), "false")
}
