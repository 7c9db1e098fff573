//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/tools/bench/mock"
	"github.com/tokentape/tokentape/internal/tools/bench/table"
)

const ms = time.Millisecond

// arrive is what the mock sees of a workload whose requests are each so late.
func arrive(w workload, late func(i int) time.Duration) (requests []mock.Request) {
	for i, e := range w {
		requests = append(requests, mock.Request{Arrived: 1e18 + int64(e.due()+late(i)), MaxTokens: e.MaxTokens})
	}
	slices.SortFunc(requests, func(a, b mock.Request) int { return int(a.Arrived - b.Arrived) })
	return requests
}

func TestStepLags(t *testing.T) {
	w := staircase([]int{500, 2000})
	if want := 2500 * stepLength.Seconds(); math.Abs(float64(len(w))-want) > want/20 {
		t.Fatalf("%d requests, want about %.0f", len(w), want)
	}
	for name, c := range map[string]struct {
		late func(i int) time.Duration
		lost int
		want []float64
	}{
		"punctual":                  {func(int) time.Duration { return 0 }, 0, []float64{0, 0}},
		"overtaken by later ones":   {func(i int) time.Duration { return 7 * ms * time.Duration(i%20/19) }, 0, []float64{7, 7}},
		"under one in a hundred":    {func(i int) time.Duration { return 7 * ms * time.Duration(i%200/199) }, 0, []float64{0, 0}},
		"only while it settles":     {func(i int) time.Duration { return max(0, stepSettle/10-w[i].due()/10) }, 0, []float64{0, 0}},
		"a backlog on a later step": {func(i int) time.Duration { return 300 * ms * (w[i].due() / stepLength) }, 0, []float64{0, 300}},
		"one never comes":           {func(int) time.Duration { return 0 }, 1, []float64{0, math.Inf(1)}},
	} {
		if got, err := stepLags(w, arrive(w, c.late)[:len(w)-c.lost]); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: %v, %v; want %v", name, got, err, c.want)
		}
	}
	punctual := arrive(w, func(int) time.Duration { return 0 })
	for _, extra := range []mock.Request{{}, punctual[0]} {
		if _, err := stepLags(w, append(punctual, extra)); err == nil {
			t.Errorf("an extra %+v was accepted", extra)
		}
	}
}

func TestHeldFigure(t *testing.T) {
	lost := math.Inf(1)
	for _, c := range []struct {
		rates   []int
		repeats [][]float64
		want    float64
		note    string
	}{
		{[]int{2000}, [][]float64{{500}}, 500, ""},
		{[]int{1000, 2000}, [][]float64{{1, 3}, {1, lost}, {1, 4}}, 4, ""},
		{[]int{500, 1000, 2000}, [][]float64{{200, 5, 101}, {200, 6, lost}, {200, 7, 9}}, 6, "at 1,000/s; it does not hold 2,000"},
		{[]int{100, 200}, [][]float64{{1, 2}}, 2, "at 200/s, the most tried"},
		{[]int{100, 200}, [][]float64{{300, lost}}, 300, "at 100/s, which it does not hold"},
	} {
		f := heldFigure("peer", c.rates, c.repeats)
		if _, err := json.Marshal(f); err != nil || *f.Median != c.want || f.Note != c.note {
			t.Errorf("%v: %v (%s), %v; want %v (%s)", c.repeats, *f.Median, f.Note, err, c.want, c.note)
		}
	}
}

func TestCompareTimings(t *testing.T) {
	requests := []mock.Request{
		{Arrived: 0, FirstChunk: int64(50 * ms), MaxTokens: longChunks},
		{Arrived: int64(10 * ms), FirstChunk: int64(70 * ms), MaxTokens: shortChunks, Beside: 1},
		{Arrived: int64(20 * ms), FirstChunk: int64(70 * ms), MaxTokens: shortChunks, Beside: 2},
	}
	timings := []timing{{3, 48 * ms, 99 * ms}, {1, 90 * ms, 900 * ms}, {2, 63 * ms, 895 * ms}}
	c, err := compareTimings(timings, requests)
	if err != nil || !slices.Equal(c.errors, []float64{2, 3}) || !slices.Equal(c.beside, []float64{2, 1}) || c.ended.UnixNano() != int64(905*ms) {
		t.Errorf("%+v, %v", c, err)
	}
	for _, last := range [][]timing{nil, {{1, ms, ms}}, {{0, ms, ms}}, {{128, ms, ms}}, {{2, 0, ms}}} {
		if _, err := compareTimings(append(timings[:2:2], last...), requests); err == nil {
			t.Errorf("%v was accepted", last)
		}
	}

	history := cpuHistory{{time.Unix(1, 0), 1}, {time.Unix(2, 0), 2}, {time.Unix(3, 0), 3}}
	if within, after := history.until(time.Unix(1, 5)), history.until(time.Unix(9, 0)); within != 2 || after != 3 {
		t.Errorf("CPU of %d and %d, want 2 and 3", within, after)
	}
}

func TestEachGeneratorsUnits(t *testing.T) {
	for program, text := range map[string]string{
		ours:     "ttft_ms,total_s,tok_s,prompt_tokens\n250,1.5,9,7\n",
		vLLM:     `{"input_lens": [7], "ttfts": [0.25], "itls": [[0.25, 1]]}`,
		guideLLM: `{"benchmarks": [{"requests": {"successful": [{"prompt_tokens": 7, "time_to_first_token_ms": 250, "request_latency": 1.5}]}}]}`,
		aiPerf:   `{"metrics": {"usage_prompt_tokens": {"value": 7}, "time_to_first_token": {"value": 250}, "request_latency": {"value": 1500}}}` + "\n",
	} {
		if got, err := parseTimings(program, []byte(text)); err != nil || !slices.Equal(got, []timing{{7, 250 * ms, 1500 * ms}}) {
			t.Errorf("%s: %v, %v", program, got, err)
		}
	}
}

func TestCachedSharesOnEqualTerms(t *testing.T) {
	var scenarios, points []string
	for i, blocks := range slices.Backward(cacheBlocks) {
		scenarios = append(scenarios, fmt.Sprintf(`{"cache_tokens": %d, "cached_share": 0.%d}`, blocks*blockTokens, i))
		points = append(points, fmt.Sprintf(`{"cacheBlocks": %d, "results": {"lru": {"hitRate": 0.%d}}}`, blocks, i))
	}
	for program, c := range map[string]struct {
		key   string
		items []string
	}{ours: {"scenarios", scenarios}, cacheSim: {"points", points}} {
		parse := func(items []string) ([]float64, error) {
			return parseShares(program, fmt.Appendf(nil, `{%q: [%s]}`, c.key, strings.Join(items, ",")))
		}
		if got, err := parse(c.items); err != nil || len(got) != 10 || got[0] != 0 || got[9] != 0.9 {
			t.Errorf("%s: %v, %v", program, got, err)
		}
		if _, err := parse(c.items[1:]); err == nil {
			t.Errorf("%s may omit a size", program)
		}
	}

	// Of 400 and 200 hits, the first request has 50 and none.
	w := workload{{PromptTokens: 400}, {PromptTokens: 100}, {PromptTokens: 300}}
	late := lessFirstHalf(w, []float64{0.5, 0.25}, []float64{0.125, 0})
	if gap := largestGap(late, []float64{0.75, 0.75}); !slices.Equal(late, []float64{0.875, 0.5}) || gap != 0.25 {
		t.Errorf("shares of %v, with a gap of %v", late, gap)
	}
}

func TestBareClientReportsEveryRequest(t *testing.T) {
	upstream, err := mock.Start(mock.Script{First: ms, AsAsked: true, Numbered: true})
	if err != nil {
		t.Fatal(err)
	}
	defer upstream.Close()
	var w workload
	for i := range 10 {
		w.add(time.Duration(i)*ms, shortChunks)
	}
	g := generator{program: netHTTP, out: t.TempDir()}
	trace := filepath.Join(g.out, "trace")
	if err := os.WriteFile(trace, w.mooncake(), 0o666); err != nil {
		t.Fatal(err)
	}
	if err := sendBare(trace, upstream.URL(), filepath.Join(g.out, resultsFile)); err != nil {
		t.Fatal(err)
	}
	timings, err := g.timings()
	if err != nil {
		t.Fatal(err)
	}
	if c, err := compareTimings(timings, upstream.Requests()); err != nil || len(c.errors) != len(w) {
		t.Errorf("%+v, %v", c, err)
	}
}

func TestBodiesHaveTheirSize(t *testing.T) {
	author := newAuthor()
	for _, c := range latencyCases {
		var sizes []float64
		for range 9 {
			body := author.body(c.size)
			if sizes = append(sizes, float64(len(body))/float64(c.size)); !json.Valid(body) {
				t.Fatalf("a body of %d bytes is not JSON", c.size)
			}
		}
		if math.Abs(table.Percentile(sizes, 50)-1) > 0.03 {
			t.Errorf("bodies are %.3f times %d bytes", sizes, c.size)
		}
	}
}

func TestThePageTakesTheTable(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/performance.md")
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "page.md")
	paste := func(page []byte, rows ...string) (string, error) {
		var results table.Results
		for _, name := range rows {
			results.Put(table.Part{Rows: []*table.Row{{Name: name}}}, nil)
		}
		if err := os.WriteFile(path, page, 0o666); err != nil {
			t.Fatal(err)
		}
		err := pasteInto(path, results)
		page, _ = os.ReadFile(path)
		return string(page), err
	}
	if got, err := paste(manual); err != nil || got != string(manual) {
		t.Errorf("without figures, the page changed: %v", err)
	}
	before, _, _ := strings.Cut(string(manual), tableBegins)
	_, after, _ := strings.Cut(string(manual), tableEnds)
	got, err := paste(manual, "A new row")
	if err != nil || !strings.HasPrefix(got, before) || !strings.HasSuffix(got, after) || !strings.Contains(got, "A new row") || strings.Count(got, "| Verdict |") != 1 {
		t.Errorf("%v:\n%s", err, got)
	}
	if got, err := paste([]byte("# Notes\n"), "A new row"); err == nil || got != "# Notes\n" {
		t.Errorf("a page with no place for it became %q, %v", got, err)
	}
}

func TestOptions(t *testing.T) {
	o, err := parseOptions(strings.Fields("disk --peers NGINX,vllm latency"))
	if err != nil || len(o.measures) != 2 || o.measures[0].name != "latency" || !slices.Equal(o.peers, []string{nginx, vLLM}) {
		t.Errorf("%+v, %v", o, err)
	}
	for _, args := range []string{"lags", "--peers apache", "--repeats 0", "--patience 0s", "--sizes 10,5", "--sizes 10"} {
		if _, err := parseOptions(strings.Fields(args)); err == nil {
			t.Errorf("%q was accepted", args)
		}
	}
}
