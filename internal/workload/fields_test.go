package workload

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload/filler"
)

// engine has a token for each word and a cache of 16-token blocks. Its template writes
// what few do, and it picks tools as SGLang does.
type engine struct {
	blocks         map[string]bool
	prompts        []int
	tokens, cached int
}

func render(body []byte) []string {
	b := gjson.ParseBytes(body)
	texts := []string{b.Get("tenant").Str, b.Get("chat_template_kwargs.persona").Str}
	for _, t := range b.Get("tools.#.function").Array() {
		choice := b.Get("tool_choice")
		if t.Get("defer_loading").Bool() || choice.Str == "none" || choice.IsObject() && choice.Get("function.name").Str != t.Get("name").Str {
			continue
		}
		texts = append(texts, "<tool>", t.Get("name").Str, t.Get("description").Str, t.Get("strict").Raw)
	}
	opened := false
	for _, m := range b.Get("messages").Array() {
		if !opened && m.Get("role").Str != "system" {
			opened = true
			for _, d := range b.Get("documents").Array() {
				texts = append(texts, "<document>", d.Get("title").Str, d.Get("content").Str)
			}
			texts = append(texts, b.Get("chat_template_kwargs.briefing").Str)
		}
		texts = append(texts, "<"+m.Get("role").Str+">", m.Get("name").Str, m.Get("content").Str)
		for _, part := range m.Get("content.#.text").Array() {
			texts = append(texts, part.Str)
		}
	}
	return strings.Fields(strings.Join(texts, " "))
}

func (e *engine) serve(body []byte) (prompt, cached int) {
	if e.blocks == nil {
		e.blocks = map[string]bool{}
	}
	words := render(body)
	for end := 16; end < len(words); end += 16 {
		key := gjson.GetBytes(body, "cache_salt").Str + strings.Join(words[:end], " ")
		if e.blocks[key] {
			cached = end
		}
		e.blocks[key] = true
	}
	e.prompts, e.tokens, e.cached = append(e.prompts, len(words)), e.tokens+len(words), e.cached+cached
	return len(words), cached
}

func (e *engine) share() float64 { return float64(e.cached) / float64(e.tokens) }

func countRendered(probe *api.Request) (int, error) { return len(render(probe.Encode())), nil }

// recordOn sends twelve requests, each a shared system prompt and task with the changes given for it.
func recordOn(e *engine, changes func(i int) object) (all records) {
	for i := range 12 {
		body := object{"messages": []object{say("system", filler.Text(150, 1)), say("user", filler.Text(300, 2)), say("user", filler.Text(20, uint64(100+i)))}}
		maps.Copy(body, changes(i))
		record := chat(body)
		prompt, cached := e.serve(record.Body)
		record.PromptTokens, record.CachedTokens = &prompt, &cached
		all = append(all, record)
	}
	return all
}

func argument(name string, values int) func(int) object {
	return func(i int) object {
		return object{"chat_template_kwargs": object{name: filler.Text(30+40*(i%values%3), uint64(50+i%values)), "unread": fmt.Sprint("id", i)}}
	}
}

func speakers(i int) object {
	task := say("user", filler.Text(300, 2))
	task["name"] = fmt.Sprint("agent_", i%4)
	return object{"messages": []object{say("system", filler.Text(150, 1)), task, say("user", filler.Text(20, uint64(100+i)))}}
}

func documents(i int) object {
	document := func(n int) object {
		return object{"title": filler.Word(uint64(n)), "content": filler.Text(80+10*n, uint64(10+n))}
	}
	return object{"documents": []object{document(i % 2), document(2 + i%5)}}
}

// repeatedQuestions has a request whose question and documents each came in a shorter one.
func repeatedQuestions(i int) object {
	question := func(n int) object {
		return say("user", strings.Repeat([]string{"so ", "extraordinarily "}[n], 30+10*n))
	}
	document := func(n int) object { return object{"content": filler.Text(60+40*n, uint64(10+n))} }
	asked := [][2]int{{1, 0}, {0, 1}, {1, 1}, {0, 2}}[i%4]
	return object{
		"messages":  []object{say("system", filler.Text(150, 1)), question(asked[0])},
		"documents": []object{document(asked[1])},
	}
}

func offering(choices ...any) func(int) object {
	var tools []object
	for n := range 4 {
		tools = append(tools, object{"type": "function", "function": object{
			"name": fmt.Sprint("f", n), "description": filler.Text(100, uint64(20+n)), "strict": n == 1, "defer_loading": n == 3,
		}})
	}
	return func(i int) object { return object{"tools": tools, "tool_choice": choices[i%len(choices)]} }
}

func TestFieldsThatATemplateWritesReplayAsRecorded(t *testing.T) {
	for name, changes := range map[string]func(int) object{
		"documents": documents,
		"documents whose size is misjudged": func(i int) object {
			return object{"documents": []object{{"content": fmt.Sprint(i, strings.Repeat(" extraordinarily-long-words", 100))}}}
		},
		"a question on other documents": repeatedQuestions,
		"names":                         speakers,
		"an argument first":             argument("persona", 3),
		"an argument that never recurs": argument("persona", 12),
		"an argument later":             argument("briefing", 3),
		"an argument never read":        argument("other", 3),
		"a forced call":                 offering("required"),
		"a named call":                  offering(object{"type": "function", "function": object{"name": "f1"}}),
		"tools on and off":              offering("auto", "none"),
		"a billing block": func(i int) object {
			system := fmt.Sprintf("%s: cch=%d;\n%s", api.BillingPrefix, i, filler.Text(150, 1))
			return object{"messages": []object{say("system", system), say("user", filler.Text(30, 2))}}
		},
	} {
		for _, mode := range []string{trace.ModeShape, trace.ModeRedact} {
			var source, target engine
			loaded, _ := sizeFor(must(Load(t.Context(), recordOn(&source, changes).in(mode))), countRendered)
			for r := range loaded.All() {
				if sent, _ := target.serve(build(r, Variant{Shared: 1, Private: 1}, SaltField)); sent != source.prompts[r.Index] {
					t.Errorf("%s, %s: request %d has %d tokens, and had %d", name, mode, r.Index, sent, source.prompts[r.Index])
				}
			}
			if math.Abs(source.share()-target.share()) > 0.02 {
				t.Errorf("%s, %s: %.3f cached, and %.3f as recorded", name, mode, target.share(), source.share())
			}
			if reasons := loaded.Unfaithful(loaded.All(), false); reasons != nil {
				t.Errorf("%s, %s: %q", name, mode, reasons)
			}
		}
	}
}

func TestACopyPartsFromItsOriginalAtAPrivateNameOrDocument(t *testing.T) {
	for name, changes := range map[string]func(int) object{
		"name": func(i int) object {
			return object{"messages": []object{say("system", "brief"), {"role": "user", "name": fmt.Sprint("u", i), "content": filler.Text(300, 2)}}}
		},
		"document": func(i int) object {
			return object{"messages": []object{say("system", "brief"), say("user", "why")}, "documents": []object{{"content": filler.Text(300, uint64(i))}}}
		},
	} {
		for _, mode := range []string{trace.ModeShape, trace.ModeRedact} {
			loaded, _ := sizeFor(must(Load(t.Context(), recordOn(new(engine), changes).in(mode))), countRendered)
			var target engine
			for private := range uint64(2) {
				target.serve(build(loaded.Request(3), Variant{Shared: 1, Private: 1 + private}, SaltField))
			}
			if target.cached > 0 {
				t.Errorf("%s, %s: the copy had %d tokens cached", name, mode, target.cached)
			}
		}
	}
}

func TestALostFieldIsAReasonOnlyIfItMatters(t *testing.T) {
	always := func(name string, value any) func(int) object { return func(int) object { return object{name: value} } }
	varied := func(name string, values int) func(int) object {
		return func(i int) object { return object{name: fmt.Sprint("v", i%values)} }
	}
	for name, c := range map[string]struct {
		changes         func(int) object
		natural         bool
		warning, reason string
	}{
		"unknown, and parts prompts":  {varied("tenant", 4), false, "the unknown field n", "about 24% of the prompt tokens"},
		"unknown, and parts them all": {varied("tenant", 12), false, "the unknown field n", "cached nothing"},
		"unknown, and is ignored":     {varied("trace_id", 12), false, "the unknown field n", ""},
		"known not to matter":         {varied("user", 12), false, "", ""},
		"work":                        {always("logit_bias", object{"1": 1}), false, "logit_bias (12)", "12 of 12 requests were sent without logit_bias"},
		"an empty one":                {always("logit_bias", object{}), false, "", ""},
		"split prefill":               {always("kv_transfer_params", object{"a": 1}), false, "kv_transfer_params", "harder"},
		"an end, with forced lengths": {always("stop_token_ids", []int{1}), false, "", ""},
		"an end, with natural ones":   {always("stop_token_ids", []int{1}), true, "", "harder"},
	} {
		for _, mode := range []string{trace.ModeShape, trace.ModeRedact} {
			w := must(Load(t.Context(), recordOn(new(engine), c.changes).in(mode)))
			for want, got := range map[*string][]string{&c.warning: w.Warnings(), &c.reason: w.Unfaithful(w.All(), c.natural)} {
				if said := strings.Join(got, "\n"); !strings.Contains(said, *want) || (*want == "") != (said == "") {
					t.Errorf("%s, %s: got %q, want %q", name, mode, said, *want)
				}
			}
		}
	}
}

func TestAnArgumentsPlaceIsCalledAGuessWithoutCachedCounts(t *testing.T) {
	all := recordOn(new(engine), argument("persona", 3))
	for _, record := range all {
		record.CachedTokens = nil
	}
	w := must(Load(t.Context(), all.in(trace.ModeShape)))
	for _, w := range []*Workload{w, must(w.Scaled(t.Context(), 2))} {
		if said := strings.Join(w.Warnings(), "\n"); !strings.Contains(said, "with no cached counts to go by") {
			t.Errorf("warnings: %q", said)
		}
	}
}

func TestEndlessUnknownFieldsAreNotAllFollowed(t *testing.T) {
	var all records
	for i := range 200 {
		all = append(all, chat(object{"messages": []object{say("user", "hello")}, fmt.Sprint("field", i): 1}))
	}
	all = append(all, chat(object{"messages": []object{say("user", "hello")}, "logit_bias": json.RawMessage(`{"1":1}`)}))
	said := strings.Join(must(Load(t.Context(), all.in(trace.ModeShape))).Warnings(), "\n")
	if strings.Count(said, "unknown field") != maxUnnamed || !strings.Contains(said, "logit_bias (1), more that are not followed") {
		t.Errorf("warnings: %q", said)
	}
}

func TestQuestionsAndDocumentsThatRecurApartKeepTheirLengths(t *testing.T) {
	shelves := [][]int{{0, 1}, {0, 2}, {1, 0}, {0, 1}, {3}, {1, 0, 2}, {0, 2}, {3, 1}}
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 1))
		// Each text has its own share of long words, which the estimate misjudges.
		text := func(words int) string {
			long := random.IntN(words / 6)
			return filler.Text(words-long+random.IntN(words/4), random.Uint64()) + strings.Repeat(" extraordinarily", long)
		}
		system, questions := text(70), []string{text(25), text(25), text(25)}
		contents := []string{text(110), text(110), text(90), text(150)}
		var source, target engine
		recorded := recordOn(&source, func(i int) object {
			var documents []object
			for _, n := range shelves[i%len(shelves)] {
				documents = append(documents, object{"content": contents[n]})
			}
			return object{"messages": []object{say("system", system), say("user", questions[i%3])}, "documents": documents}
		})
		loaded, _ := sizeFor(must(Load(t.Context(), recorded.in(trace.ModeShape))), countRendered)
		for r := range loaded.All() {
			sent, _ := target.serve(build(r, Variant{Shared: 1, Private: 1}, SaltField))
			if had := source.prompts[r.Index]; math.Abs(float64(sent-had)) > 0.01*float64(had) {
				t.Errorf("seed %d: request %d has %d tokens, and had %d", seed, r.Index, sent, had)
			}
		}
	}
}

func TestRecordedHitsSizeAPrefixBehindAName(t *testing.T) {
	// The ends of the system prompt and of the task take every place in a cache block.
	for length := 60; length < 76; length++ {
		var source, target engine
		recorded := recordOn(&source, func(i int) object {
			task := say("user", filler.Text(100, 2))
			task["name"] = fmt.Sprint("agent_", i%4)
			system := say("system", filler.Text(length, 1)+strings.Repeat(" extraordinarily", 15))
			question := say("user", fmt.Sprint(i, strings.Repeat(" extraordinarily", 20)))
			return object{"messages": []object{system, task, question}}
		})
		loaded, _ := sizeFor(must(Load(t.Context(), recorded.in(trace.ModeShape))), countRendered)
		for r := range loaded.All() {
			target.serve(build(r, Variant{Shared: 1, Private: 1}, SaltField))
		}
		if math.Abs(source.share()-target.share()) > 0.02 {
			t.Errorf("a system prompt of %d: %.3f cached, and %.3f as recorded", length, target.share(), source.share())
		}
	}
}
