package main

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/sanitize"
)

func TestEveryReleasedRouteIsKept(t *testing.T) {
	simulator, traces := serveSimulator(t, sim.Config{}).URL, t.TempDir()
	proxy, err := capture.New(capture.Config{
		Upstream: simulator, Out: traces, Key: sanitize.NewKey(), ClassHeader: "X-Route",
		Encodings: []format.Encoding{format.JSONL}, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	front, admin := httptest.NewServer(proxy), httptest.NewServer(proxy.Admin(nil))
	defer front.Close()
	defer admin.Close()

	servers := map[string]string{"admin": admin.URL, "sim": simulator, "capture": front.URL}
	released := map[string]string{}
	for _, words := range frozenList(t, "routes.txt") {
		server, method, path := words[0], words[1], words[2]
		status := visit(t, method, servers[server], path)
		if server == "capture" {
			released[classOfRoute(path)] = words[3]
		} else if status == http.StatusNotFound || status == http.StatusMethodNotAllowed {
			t.Errorf("%s answers %s %s with %d", server, method, path, status)
		}
	}
	front.Close()
	if err := proxy.Close(); err != nil {
		t.Fatal(err)
	}

	recorded := map[string]string{}
	files, _ := filepath.Glob(filepath.Join(traces, "*.jsonl"))
	for _, file := range files {
		for line := range strings.Lines(readText(t, file)) {
			if gjson.Get(line, "kind").Str == "request" {
				recorded[gjson.Get(line, "class").Str] = gjson.Get(line, "api").Str
			}
		}
	}
	if diff := cmp.Diff(released, recorded); diff != "" {
		t.Errorf("the API recorded for each route (-released +today):\n%s", diff)
	}
}

// classOfRoute tells the records apart, since a trace never keeps the client's path.
func classOfRoute(path string) string {
	return strings.ReplaceAll(path[1:], "/", "-")
}

func visit(t *testing.T, method, server, path string) (status int) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, server+path, strings.NewReader("{}"))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-Route", classOfRoute(path))
	if path == "/v1/realtime" {
		request.Header.Set("Connection", "Upgrade")
		request.Header.Set("Upgrade", "websocket")
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}
