package capture

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tokentape/tokentape/internal/api"
)

// echoing answers to any model's name, and repeats it.
func echoing(w http.ResponseWriter, r *http.Request) {
	_, _ = io.WriteString(w, strings.Replace(plainReply, `"m"`, fmt.Sprintf("%q", api.ModelOf([]byte(bodyOf(r)))), 1))
}

func listModels(w http.ResponseWriter, names ...string) {
	_, _ = fmt.Fprintf(w, `{"data":[{"id":"%s"}]}`, strings.Join(names, `"},{"id":"`))
}

// storedModels sends a request for each name, and returns the start of each name as it was stored.
func (g *rig) storedModels(names ...string) string {
	for _, name := range names {
		g.chat(strings.Replace(plainRequest, `"m"`, `"`+name+`"`, 1), "Authorization", "Bearer sesame")
	}
	var stored []string
	for _, r := range g.records() {
		name, _, _ := strings.Cut(r.Model, "-")
		stored = append(stored, name)
		if strings.Contains(string(r.Body)+g.log.String(), "Jane") {
			g.t.Errorf("the name is in %s or %s", r.Body, g.log)
		}
	}
	return strings.Join(stored, " ")
}

func TestAnEchoedModelIsNotServed(t *testing.T) {
	for _, mode := range []string{"shape", "redact"} {
		var asked atomic.Int64
		g := newRig(t, echoing, func(cfg *Config) { cfg.Mode = mode }, modelList(func(w http.ResponseWriter, r *http.Request) {
			asked.Add(1)
			if r.Header.Get("Authorization") != "Bearer sesame" {
				w.WriteHeader(http.StatusUnauthorized)
			}
			listModels(w, "m", "llama:latest")
		}))
		equal(t, "models", g.storedModels("Jane Doe", "m", "Jane Doe", "llama", "m"), "unserved m unserved llama m")
		equal(t, "warnings", strings.Count(g.log.String(), "does not list"), 1)
		if n := asked.Load(); n > 2 {
			t.Errorf("the listing was read %d times", n)
		}
	}
}

func TestAModelThatIsLoadedLaterIsServed(t *testing.T) {
	names := []string{"m", "adapter"}
	var asked atomic.Int64
	g := newRig(t, echoing, modelList(func(w http.ResponseWriter, _ *http.Request) { listModels(w, names[:asked.Add(1)]...) }))
	equal(t, "models", g.storedModels("m", "adapter", "m"), "m adapter m")
}

func TestWithoutAListingOnlyTheOperatorsModelsAreServed(t *testing.T) {
	for cause, listing := range map[string]modelList{
		"HTTP 404":       http.NotFound,
		"HTTP 302":       func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/login", http.StatusFound) },
		"names no model": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>Jane") },
		"slow to list":   func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		g := newRig(t, echoing, listing, func(cfg *Config) { cfg.Models = []string{"m"} })
		equal(t, "models", g.storedModels("m", "Jane Doe", "m"), "m unserved m")
		if !strings.Contains(g.log.String(), cause) {
			t.Errorf("no %q in %s", cause, g.log)
		}
	}
}

func TestServedModelsAreBounded(t *testing.T) {
	s := &servedModels{listed: map[string]bool{}}
	var names []string
	for i := range 3 * maxModels {
		names = append(names, fmt.Sprint("m", i))
	}
	s.learn(listing{wanted: names[len(names)-1], names: names})
	equal(t, "remembered", len(s.listed), maxModels+1)
}
