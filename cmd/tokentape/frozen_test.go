package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/replay"
)

// The samples are never regenerated: they stand for the files that users have kept.
var (
	frozenPlan   = filepath.Join("..", "..", "testdata", "plan", "v1")
	frozenSearch = filepath.Join("..", "..", "testdata", "capacity", "v1")
)

func readText(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// A shard finds the plan's answers by the hash of each probe, and hits the cache
// that the preparation primed only if it sends the prompts that the release would.
func TestAShardOfAVersion1PlanSendsTheSamePrompts(t *testing.T) {
	t.Parallel()
	const prompt = "{model,cache_salt,system,instructions,tools,messages,prompt,input,query,documents}"
	var mu sync.Mutex
	var sent []string
	server := serveSimulator(t, sim.Config{Observe: func(r sim.Request) {
		mu.Lock()
		defer mu.Unlock()
		sent = append(sent, gjson.GetBytes(r.Body, prompt+`|@pretty:{"sortKeys":true}|@ugly`).Raw+"\n")
	}})
	plan := readText(t, frozenPlan, "plan.json")
	plan = strings.ReplaceAll(plan, gjson.Get(plan, "deployment.target").Str, server.URL)
	cfg := replay.Config{Plan: filepath.Join(t.TempDir(), "plan.json"), Shards: 1, Traces: []string{filepath.Join(frozenPlan, "trace.jsonl")}}
	if err := os.WriteFile(cfg.Plan, []byte(plan), 0o600); err != nil {
		t.Fatal(err)
	}

	// On a busy machine a shard can miss its start, and then sends nothing.
	completed := 0
	for lead := 200 * time.Millisecond; completed == 0 && lead < time.Minute; lead *= 4 {
		cfg.StartAt = time.Now().Add(lead)
		result, err := replay.Run(t.Context(), cfg)
		if err != nil {
			t.Fatal(err)
		}
		completed = result.Summary.Completed
	}

	server.Close() // a request is observed after its reply, and this waits for that
	slices.Sort(sent)
	want := slices.Collect(strings.Lines(readText(t, frozenPlan, "prompts.jsonl")))
	if diff := cmp.Diff(want, sent); diff != "" || completed != len(want) {
		t.Errorf("%d of %d requests completed, with these prompts (-released +today):\n%s", completed, len(want), diff)
	}
}

func TestAVersion1SearchAndItsStepsOpenWhole(t *testing.T) {
	for _, file := range []string{"capacity.json", "steps/baseline/run.json", "steps/01/run.json", "steps/02/run.json"} {
		var printed strings.Builder
		app := newApp()
		app.Writer = &printed
		folder := filepath.Dir(filepath.Join(frozenSearch, file))
		out := filepath.Join(t.TempDir(), "copy")
		if err := app.RunContext(t.Context(), []string{"tokentape", "report", "--json", "--out", out, folder}); err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		var saved, read any
		if json.Unmarshal([]byte(readText(t, frozenSearch, file)), &saved) != nil || json.Unmarshal([]byte(printed.String()), &read) != nil {
			t.Fatalf("%s, or what report printed of it, is not JSON", file)
		}
		if diff := cmp.Diff(saved, read, cmp.FilterPath(isAddedOrMoved, cmp.Ignore())); diff != "" {
			t.Errorf("%s (-saved +read):\n%s", file, diff)
		}
		if page := readText(t, out, "report.html"); !strings.Contains(page, "e2e.p95&lt;60s") {
			t.Errorf("the page of %s lacks its objective", file)
		}
	}
}

// isAddedOrMoved allows for the keys of later releases, and the copy's own folder.
func isAddedOrMoved(path cmp.Path) bool {
	entry, inObject := path.Last().(cmp.MapIndex)
	if !inObject {
		return false
	}
	saved, _ := entry.Values()
	return !saved.IsValid() || entry.Key().String() == "dir"
}
