package sim_test

import (
	"bufio"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	dto "github.com/prometheus/client_model/go"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/tokentape/tokentape/internal/sim"
)

const recordings = "../../testdata/wire/vllm/"

func recorded(t *testing.T, name string) answer {
	t.Helper()
	f, err := os.Open(recordings + name + ".response.http")
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	resp, err := http.ReadResponse(bufio.NewReader(f), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	return readAnswer(t, resp)
}

// startLikeRecorded serves the model that the recordings were made with.
func startLikeRecorded(t *testing.T, reasoning bool) *client {
	served := gjson.Get(recorded(t, "models").body, "data.0")
	return start(t, sim.Config{
		Instant: true, Reasoning: reasoning, Model: served.Get("id").Str, MaxModelLen: number(t, served, "max_model_len"),
		Adapters: []string{gjson.Get(recorded(t, "embeddings").body, "model").Str},
	})
}

// shape lists a value's keys in order, with their types, and the values that do not depend on the model.
func shape(path string, v gjson.Result) (lines []string) {
	if v.Type != gjson.JSON {
		switch path[strings.LastIndex(path, ".")+1:] {
		case "object", "type", "role", "finish_reason", "stop_reason", "status", "code", "index", "model", "owned_by":
			return []string{path + " = " + v.Raw}
		}
		return []string{fmt.Sprintf("%s %T", path, v.Value())}
	}
	lines = []string{path + " " + v.Raw[:1]}
	for key, member := range v.ForEach {
		lines = append(lines, shape(path+"."+key.String(), member)...)
	}
	return lines
}

// shapes describes an answer. In a stream, a choice's repeated events count
// once. Without answerText it leaves out content: the recorded model is too
// small to answer after it has reasoned.
func shapes(t *testing.T, a answer, answerText bool) (all [][]string) {
	if !strings.HasPrefix(a.contentType, "text/event-stream") {
		if results := gjson.Get(a.body, "results"); results.Exists() { // their order is the model's
			for i := range results.Array() {
				a.body, _ = sjson.Set(a.body, fmt.Sprintf("results.%d.index", i), i)
			}
		}
		if !answerText {
			a.body, _ = sjson.Delete(a.body, "choices.0.message.content")
		}
		return [][]string{shape("", gjson.Parse(a.body))}
	}
	previous := map[string][]string{}
	read := events
	if strings.HasPrefix(a.body, "event: ") {
		read = namedEvents
	}
	for _, e := range read(t, a.body) {
		choice, s := e.Get("choices.0.index").Raw, shape("", e)
		if !slices.Equal(s, previous[choice]) && (answerText || e.Get("choices.0.delta.content").Str == "") {
			all, previous[choice] = append(all, s), s
		}
	}
	return all
}

func sameShape(t *testing.T, got, want answer, answerText bool) {
	t.Helper()
	equal(t, "status", got.status, want.status)
	equal(t, "content type", got.contentType, want.contentType)
	if diff := cmp.Diff(shapes(t, want, answerText), shapes(t, got, answerText)); diff != "" {
		t.Errorf("shape (-vLLM +simulator):\n%s", diff)
	}
}

func TestInferenceHasTheShapeOfVLLM(t *testing.T) {
	for prefix, path := range map[string]string{
		"chat": chatPath, "completions": textPath, "responses": responsesPath, "messages": messagesPath,
		"embeddings": embeddingsPath, "rerank": rerankPath, "score": scorePath,
	} {
		files, _ := filepath.Glob(recordings + prefix + "*.request.json")
		if len(files) == 0 {
			t.Errorf("no recordings of %s", path)
		}
		for _, file := range files {
			name := strings.TrimSuffix(filepath.Base(file), ".request.json")
			t.Run(name, func(t *testing.T) {
				body, err := os.ReadFile(file)
				if err != nil {
					t.Fatal(err)
				}
				want, reasoning := recorded(t, name), strings.Contains(name, "reasoning")
				if strings.Contains(want.body, `"finish_reason":"stop"`) {
					// The real model stopped by itself, so give the simulator room to do the same.
					body, _ = sjson.SetBytes(body, "max_tokens", 500)
				}
				if strings.Contains(want.body, `"end_turn"`) {
					body, _ = sjson.SetBytes(body, "max_tokens", 500)
				}
				if strings.Contains(want.body, `"status":"completed","text"`) {
					body, _ = sjson.SetBytes(body, "max_output_tokens", 500)
				}
				sameShape(t, startLikeRecorded(t, reasoning).do(path, string(body)), want, !reasoning)
			})
		}
	}
}

func TestOtherRoutesHaveTheShapeOfVLLM(t *testing.T) {
	c := start(t, sim.Config{Model: gjson.Get(recorded(t, "models").body, "data.0.id").Str})
	sameShape(t, c.do("/v1/models", nil), recorded(t, "models"), true)
	sameShape(t, c.do("/version", nil), recorded(t, "version"), true)
	sameShape(t, c.do("/reset_prefix_cache", ""), recorded(t, "reset"), true)
}

func TestMetricsHaveTheNamesOfVLLM(t *testing.T) {
	labels := func(f *dto.MetricFamily) (names []string) {
		for _, l := range f.Metric[0].Label {
			names = append(names, l.GetName())
		}
		return names
	}
	got, want := families(t, startLikeRecorded(t, false).do("/metrics", nil)), families(t, recorded(t, "metrics"))
	equal(t, "some metrics are recorded", len(want) > 0, true)
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if got[name] == nil {
			t.Errorf("%s is missing", name)
			continue
		}
		equal(t, name+" type", got[name].GetType(), want[name].GetType())
		ours, theirs := labels(got[name]), labels(want[name])
		if name == "vllm:cache_config_info" { // vLLM lists all its settings
			theirs = slices.DeleteFunc(theirs, func(l string) bool { return !slices.Contains(ours, l) })
		}
		equal(t, name+" labels", fmt.Sprint(ours), fmt.Sprint(theirs))
	}
}
