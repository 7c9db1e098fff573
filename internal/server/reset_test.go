package server

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/transport"
)

// engine is a server with a cache of whole prompts, and some fixed pages.
type engine struct {
	owner   string
	pages   map[string]string // by path and query; a status may come first
	flushOn string            // the page that empties the cache
	silent  bool              // it reports no hits

	mu     sync.Mutex
	cached map[string]bool
}

func (e *engine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch page, found := e.pages[r.URL.RequestURI()]; {
	case r.URL.Path == "/v1/models":
		fmt.Fprintf(w, `{"data":[{"id":"m","owned_by":%q}]}`, e.owner)
	case r.URL.Path == api.Completions.Path:
		body, _ := io.ReadAll(r.Body)
		prompt := gjson.GetBytes(body, "prompt").Str
		tokens, hits := len(strings.Fields(prompt)), 0
		if e.cached[prompt] && !e.silent {
			hits = tokens - 1
		}
		e.cached[prompt] = true
		fmt.Fprintf(w, `{"choices":[{"text":"a","finish_reason":"length"}],"usage":{"prompt_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}}`, tokens, hits)
	case !found:
		http.NotFound(w, r)
	default:
		status := http.StatusOK
		_, _ = fmt.Sscan(page, &status)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, page)
		if r.URL.RequestURI() == e.flushOn {
			clear(e.cached)
		}
	}
}

func (e *engine) start(t *testing.T) (Prober, *Info) {
	e.cached = map[string]bool{}
	socket := httptest.NewServer(e)
	t.Cleanup(socket.Close)
	endpoint, err := transport.ParseEndpoint(socket.URL)
	if err != nil {
		t.Fatal(err)
	}
	client := &Client{Endpoint: endpoint, Transport: socket.Client().Transport}
	info, err := client.Discover(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return Prober{Client: client, API: api.Completions, Model: info.Models[0]}, info
}

type pages = map[string]string

func TestAResetIsBelievedOnlyAsFarAsItIsShown(t *testing.T) {
	const (
		external, local = "/reset_prefix_cache?reset_external=true", "/reset_prefix_cache"
		yes, no         = `{"success":true}`, `{"success":false}`
		lastSlot        = "/slots/1?action=erase"
		patient         = "/flush_cache?timeout=5"
	)
	llama := pages{"/props": `{"total_slots":2}`, "/slots/0?action=erase": "{}", lastSlot: "{}"}
	for name, c := range map[string]struct {
		*engine
		state, problem string
	}{
		"vLLM":                       {&engine{owner: VLLM, pages: pages{external: ""}, flushOn: external}, ResetVerified, ""},
		"vLLM with no offload tier":  {&engine{owner: VLLM, pages: pages{external: no, local: yes}, flushOn: local}, ResetVerified, ""},
		"vLLM with no route":         {&engine{owner: VLLM}, "", "VLLM_SERVER_DEV_MODE=1"},
		"vLLM refusing":              {&engine{owner: VLLM, pages: pages{external: no, local: no}}, "", "refused to reset"},
		"vLLM pretending":            {&engine{owner: VLLM, pages: pages{external: yes}}, "", "still hits"},
		"a bare 200 and no hits":     {&engine{owner: VLLM, pages: pages{external: ""}, silent: true}, ResetUnverified, ""},
		"success and no hits":        {&engine{owner: VLLM, pages: pages{external: yes}, silent: true}, ResetAcknowledged, ""},
		"SGLang":                     {&engine{owner: SGLang, pages: pages{"/flush_cache": "400", patient: "Cache flushed."}, flushOn: patient}, ResetVerified, ""},
		"SGLang while busy":          {&engine{owner: SGLang, pages: pages{patient: "400"}}, "", "stop other traffic"},
		"SGLang behind a gateway":    {&engine{pages: pages{patient: ""}, flushOn: patient}, ResetVerified, ""},
		"a gateway with no route":    {&engine{}, "", "the engine itself"},
		"llama.cpp":                  {&engine{owner: LlamaCpp, pages: llama, flushOn: lastSlot}, ResetVerified, ""},
		"llama.cpp with a RAM cache": {&engine{owner: LlamaCpp, pages: llama}, "", "--cache-ram 0"},
		"llama.cpp with no slots":    {&engine{owner: LlamaCpp, pages: pages{"/slots/0?action=erase": "501"}}, "", "--slot-save-path"},
	} {
		t.Run(name, func(t *testing.T) {
			prober, info := c.start(t)
			state, err := prober.Reset(t.Context(), info)
			if state != c.state || (err != nil) != (c.problem != "") || !strings.Contains(fmt.Sprint(err), c.problem) {
				t.Errorf("got %q, %v; want %q and an error with %q", state, err, c.state, c.problem)
			}
		})
	}
}
