package redact

import (
	"bytes"
	"encoding/json"
	"go/build"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func publicData(t testing.TB, name string) []byte {
	t.Helper()
	dir := os.Getenv("TOKENTAPE_TEST_DATA")
	if dir == "" {
		t.Skip("set TOKENTAPE_TEST_DATA to a folder that holds " + name)
	}
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// A value counts as found only if every letter and digit of it is replaced.
func TestRecallOnLabelledSentences(t *testing.T) {
	least := map[string]float64{
		"EMAIL_ADDRESS": .98, "CREDIT_CARD": .98, "IBAN_CODE": .98, "IP_ADDRESS": .98, "US_SSN": .98, "PHONE_NUMBER": .85,
	}
	r := newRedactor(t, "")
	found, total := map[string]int{}, map[string]int{}
	for line := range bytes.Lines(publicData(t, "pii_sentences.jsonl")) {
		var sentence struct {
			Text  string
			Spans []struct{ Type, Value string }
		}
		if err := json.Unmarshal(line, &sentence); err != nil {
			t.Fatal(err)
		}
		findings := r.Find(sentence.Text)
		for _, span := range sentence.Spans {
			start := strings.Index(sentence.Text, span.Value)
			left := ""
			for _, part := range outside(Finding{Start: start, End: start + len(span.Value)}, findings) {
				left += sentence.Text[part.Start:part.End]
			}
			if total[span.Type]++; strings.Trim(left, " ()+-.") == "" {
				found[span.Type]++
			} else if least[span.Type] > 0 {
				t.Logf("missed %s in %q", span.Type, sentence.Text)
			}
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(least)) {
		t.Logf("%s: %d of %d", kind, found[kind], total[kind])
		if total[kind] == 0 || float64(found[kind]) < least[kind]*float64(total[kind]) {
			t.Errorf("%s: recall is under %v", kind, least[kind])
		}
	}
}

// ordinary returns prose and source code that come with Go.
func ordinary(t testing.TB) map[string][]string {
	t.Helper()
	texts := map[string][]string{}
	for name, patterns := range map[string][]string{
		"prose": {"testdata/Isaac.Newton-Opticks.txt"},
		"code":  {"net/http/*.go", "encoding/json/*.go", "os/*.go", "time/*.go", "database/sql/*.go"},
	} {
		for _, pattern := range patterns {
			paths, _ := filepath.Glob(filepath.Join(build.Default.GOROOT, "src", pattern))
			for _, path := range paths {
				if data, err := os.ReadFile(path); err == nil && !strings.HasSuffix(path, "_test.go") && !strings.Contains(path, "zzipdata") {
					texts[name] = append(texts[name], string(data))
				}
			}
		}
		if len(texts[name]) == 0 {
			t.Skip("this Go installation has no " + name)
		}
	}
	return texts
}

func TestOrdinaryTextIsLeftAlone(t *testing.T) {
	r := newRedactor(t, "")
	for name, texts := range ordinary(t) {
		changed, size := 0, 0
		for _, text := range texts {
			size += len(text)
			for _, f := range r.Find(text) {
				changed += f.End - f.Start
				t.Logf("%s %q", f.Type, text[max(0, f.Start-20):f.End])
			}
		}
		t.Logf("%s: %d of %d bytes", name, changed, size)
		if changed*1000 >= size {
			t.Errorf("%s: 0.1%% or more of the bytes are changed", name)
		}
	}
}

// agentTexts returns each distinct message and tool call of the tau-bench runs once.
func agentTexts(t testing.TB) (texts []string) {
	var runs []struct {
		Traj []struct {
			Content   string
			ToolCalls []struct{ Function struct{ Arguments string } } `json:"tool_calls"`
		}
	}
	if err := json.Unmarshal(publicData(t, "taubench_airline_gpt4o_first50.json"), &runs); err != nil {
		t.Fatal(err)
	}
	for _, run := range runs {
		for _, m := range run.Traj {
			texts = append(texts, m.Content)
			for _, call := range m.ToolCalls {
				texts = append(texts, call.Function.Arguments)
			}
		}
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}

func BenchmarkText(b *testing.B) {
	for _, name := range []string{"agent", "prose", "code"} {
		for _, state := range []string{"unseen", "seen"} {
			b.Run(name+"/"+state, func(b *testing.B) {
				texts := ordinary(b)[name]
				if name == "agent" {
					texts = agentTexts(b)
				}
				r := newRedactor(b, "")
				b.SetBytes(int64(len(strings.Join(texts, ""))))
				for b.Loop() {
					if state == "unseen" {
						r.cache = newCache()
					}
					for _, text := range texts {
						r.Text(text)
					}
				}
			})
		}
	}
}
