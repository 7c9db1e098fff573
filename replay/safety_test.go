package replay

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/replay/result"
)

const secret = "s3cr3t"

func keepsSecrets(t *testing.T, where string, text []byte) {
	t.Helper()
	if i := bytes.Index(text, []byte(secret)); i >= 0 {
		t.Errorf("%s holds %q", where, text[i:min(len(text), i+20)])
	}
}

func withSecrets(t *testing.T, url string, log io.Writer) Config {
	p := newTape(t)
	for i := range 4 {
		p.add(time.Duration(i), chat("", secret+"-prompt"))
	}
	return Config{
		Traces: p.raw(), Concurrency: 1, Warmup: 1, Log: log, Out: filepath.Join(t.TempDir(), "run"),
		Target: strings.Replace(url, "//", "//user:"+secret+"-password@", 1) + "/v1?key=" + secret + "-query",
		APIKey: secret + "-key", Header: http.Header{"Cookie": {secret + "-cookie"}, "X-Api-Key": {secret + "-header"}},
	}
}

func TestNoSecretReachesARunOrItsLog(t *testing.T) {
	site := listening(t, sim.Config{APIKey: secret + "-key"})
	site.measure = func(n int, s stream) {
		switch n {
		case 0:
			s.event(0, `{"id":"`+secret+`","model":"`+secret+`","choices":[{"delta":{"content":"`+secret+`"},"finish_reason":"`+secret+`"}]}`)
		case 1:
			s.WriteHeader(http.StatusBadRequest)
			_, _ = s.Write(bytes.Repeat([]byte(secret+"-error "), 100_000))
		case 2:
			s.text(0).event(0, `{"error":{"message":"`+secret+`","type":"`+secret+`"}}`)
		case 3:
			conn, _, _ := http.NewResponseController(s.ResponseWriter).Hijack()
			fmt.Fprint(conn, secret+" is not HTTP\r\n\r\n")
			conn.Close()
		}
	}
	var log bytes.Buffer
	cfg := withSecrets(t, site.url, &log)
	r := site.replay(cfg)
	equal(t, "errors", column(r, func(r *result.Row) string { return r.Error }), []string{"", "http_400", "stream_error", "unreachable"})
	sent := site.got(server.PhaseMeasure)[0]
	equal(t, "what the server got", []string{sent.Header.Get("Authorization"), sent.Header.Get("Cookie"), sent.URL.RawQuery, promptOf(sent.body)},
		[]string{"Bearer " + secret + "-key", secret + "-cookie", "key=" + secret + "-query", secret + "-prompt"})

	keepsSecrets(t, "the log", log.Bytes())
	keepsSecrets(t, "the decoded rows", must(json.Marshal(r.rows)))
	for _, file := range must(os.ReadDir(cfg.Out)) {
		keepsSecrets(t, file.Name(), must(os.ReadFile(filepath.Join(cfg.Out, file.Name()))))
	}
}

func TestAFailedStartQuotesNoSecretAndLeavesNoDirectory(t *testing.T) {
	t.Parallel() // it mostly waits out retries
	for status, want := range map[int]string{
		0: "cannot reach", 200: "did not answer like", 400: "cannot answer a one-word", 401: "refused the API key", 404: "check --target and --model", 503: "HTTP 503",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			socket := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if status == 0 {
					panic(http.ErrAbortHandler)
				}
				w.WriteHeader(status)
				fmt.Fprint(w, r.URL, r.Header)
			}))
			defer socket.Close()
			var log bytes.Buffer
			cfg := withSecrets(t, socket.URL, &log)
			_, err := Run(t.Context(), cfg)
			mentions(t, []string{fmt.Sprint(err)}, want)
			keepsSecrets(t, "the error or the log", fmt.Append(log.Bytes(), err))
			if _, err := os.Stat(cfg.Out); err == nil {
				t.Error("an empty run directory was left")
			}
		})
	}
}

func TestNeitherATraceNorARedirectChoosesWhereRequestsGo(t *testing.T) {
	elsewhere, site, p := listening(t, sim.Config{}), listening(t, sim.Config{}), newTape(t)
	record := p.add(0, with(chat("", "hello"), object{
		"api_base": elsewhere.url, "extra_headers": object{"X-Injected": "1"}, "kv_transfer_params": object{"remote_host": elsewhere.url},
	}))
	record.Path, record.Session, record.Class = elsewhere.url+"/reset_prefix_cache", "a\r\nX-Injected: 1", "X-Injected"
	p.add(0, object{"messages": []object{{"role": "user", "content": []object{{"type": "audio_url", "audio_url": object{"url": elsewhere.url}}}}}})
	p.add(0, chat("", "bye")).API = "../reset_prefix_cache"
	site.measure = func(_ int, s stream) { http.Redirect(s, s.request, elsewhere.url, http.StatusTemporaryRedirect) }

	r := site.replay(Config{Traces: p.raw()})
	equal(t, "errors", column(r, func(r *result.Row) string { return r.Error }), []string{"http_307", "remote_media", "unknown_api"})
	equal(t, "requests elsewhere", len(elsewhere.received), 0)
	for _, request := range site.received {
		seen := fmt.Sprint(request.URL, request.Header, string(request.body))
		if strings.Contains(seen, "Injected") || strings.Contains(seen, elsewhere.url) || strings.Contains(seen, "reset_prefix") {
			t.Errorf("the trace shaped this request: %s", seen)
		}
	}
}

func TestARequestWhoseConnectionIsResetIsNotSentAgain(t *testing.T) {
	var seen atomic.Int64
	site := listening(t, sim.Config{})
	site.measure = func(int, stream) { seen.Add(1); panic(http.ErrAbortHandler) }
	// The probes leave a connection to reuse, which is when Go would retry.
	equal(t, "results", site.replay(Config{Traces: newTape(t).arrivals(0).shape()}).counts(), [4]int{0, 1, 0, 0})
	equal(t, "times seen", seen.Load(), 1)
}

func TestAnEarlierRunIsReplacedOnlyByForce(t *testing.T) {
	site, cfg := listening(t, sim.Config{}), Config{Traces: newTape(t).arrivals(0).shape(), Out: t.TempDir()}
	first := site.replay(cfg)
	_ = site.refuses(cfg, "--force")
	if cfg.Force = true; site.replay(cfg).Contract.Load.Salt == first.Contract.Load.Salt {
		t.Error("the directory still holds the first run")
	}
}

func TestProgressOnAPlainWriterIsWholeLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		taking(t, 3*time.Second).replay(Config{Traces: newTape(t).arrivals(millisOf(0, 4000, 8000)...).shape(), Log: &log})
		equal(t, "log", log.String(), "replaying 3 requests over 8s: recorded timing at 1x, cold cache\n"+
			"5s  sent 2/3  open 1  done 1  failed 0\n10s  sent 3/3  open 1  done 2  failed 0\n")
	})
}
