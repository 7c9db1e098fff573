package workload

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"regexp"
	"testing"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload/filler"
)

func TestAnImageDoesNotResizeText(t *testing.T) {
	system, question := say("system", filler.Text(100, 1)), filler.Text(20, 2)
	image := []object{{"type": "text", "text": question}, {"type": "image_url", "image_url": object{"url": "data:,"}}}
	text := records{chat(object{"messages": []object{system, say("user", question)}})}
	for _, mode := range []string{trace.ModeShape, trace.ModeRaw} {
		want := load(t, text.in(mode)).Request(0).PromptTokens
		loaded := load(t, append(text, counted(2000, system, say("user", image))).in(mode))
		if got, pictured := loaded.Request(0).PromptTokens, loaded.Request(1); got != want || pictured.PromptTokens != 2000 {
			t.Errorf("%s: planned %d and %d tokens, want %d and 2000", mode, got, pictured.PromptTokens, want)
		} else if (pictured.Skip == SkipMedia) != (mode == trace.ModeShape) {
			t.Errorf("%s: the reason to skip the image is %q", mode, pictured.Skip)
		}
	}
}

func TestAHitMovesAPrefixNoFurtherThanItMust(t *testing.T) {
	for _, c := range []struct{ planned, block, want int }{
		{255, 16, 258}, {256, 16, 258}, {100, 16, 258}, {260, 16, 260}, {272, 16, 270}, {400, 16, 263}, {100, 1, 256}, {400, 1, 256},
	} {
		if got := nearest(c.planned, 256, c.block); got != c.want {
			t.Errorf("a hit of 256 with blocks of %d moves %d to %d, want %d", c.block, c.planned, got, c.want)
		}
	}
}

func TestImpossibleCountsAreUnknown(t *testing.T) {
	message := say("user", filler.Text(50, 1))
	want := load(t, records{chat(object{"messages": []object{message}})}).Request(0).PromptTokens
	for _, tokens := range []int{0, -5, math.MaxInt} {
		if r := load(t, records{counted(tokens, message)}).Request(0); r.PromptTokens != want {
			t.Errorf("a count of %d gives %d tokens, want the estimate of %d", tokens, r.PromptTokens, want)
		}
	}
}

func TestReuseCoversEveryPromptOfAList(t *testing.T) {
	list := func(prompts ...string) *format.Record {
		record := chat(object{"prompt": prompts})
		record.API = api.Completions.Name
		return record
	}
	a, b := filler.Text(50, 1), filler.Text(50, 2)
	if got := *must(Load(t.Context(), records{list(a, b), list(b, a)})).Reuse(); got != 0.5 {
		t.Errorf("reuse is %g, want 0.5", got)
	}
}

func TestCalibrationWithATemplateThatRefuses(t *testing.T) {
	// Like Gemma's, it wants alternating roles and has no system role.
	strict := func(body *api.Request) (int, error) {
		for i, m := range body.Messages {
			if m.Role != []string{api.RoleUser, api.RoleAssistant}[i%2] {
				return 0, ErrRefused
			}
		}
		return countWords(body)
	}
	loaded := must(Load(t.Context(), records{
		counted(90, say("user", "a"), say("assistant", "b"), say("user", "c")),
		counted(50, say("system", "d"), say("user", "e")),
	}.in(trace.ModeShape)))
	strictly, warnings := sizeFor(loaded, strict)
	if sent := tokensSent(strictly.Request(0), Variant{}); sent != 90 || len(warnings) != 1 {
		t.Errorf("sent %d tokens of 90, with warnings %q", sent, warnings)
	}
}

var jsonValue = regexp.MustCompile(`"[^"]*"|null|\[\]`)

// damage edits a record as a person or a careless script might.
func damage(random *rand.Rand, record, other *format.Record) {
	count := func() *int {
		return []*int{nil, new(0), new(-1), new(1), new(5000), new(math.MaxInt), new(math.MinInt)}[random.IntN(7)]
	}
	switch random.IntN(12) {
	case 0:
		record.PromptTokens, record.CachedTokens = count(), count()
	case 1:
		record.OutputTokens, record.OutputEvents, record.Status = count(), count(), count()
	case 2:
		record.Mode = []string{"", trace.ModeRaw, trace.ModeShape}[random.IntN(3)]
	case 3:
		record.API = []string{"", "completions", "future"}[random.IntN(3)]
	case 4:
		record.Kind, record.Reply = []string{trace.KindGap, trace.KindRequest}[random.IntN(2)], other.Body
	case 5:
		record.Session, record.ParentSession, record.E2EMillis = "a", "a", new(math.Inf(-1))
	case 6:
		record.Body = []byte([]string{"", "null", `{"messages":[{}]}`, `{"messages":[1,[]],"tools":[null]}`, `{"prompt":[[]]}`}[random.IntN(5)])
	default:
		// Moving values about puts one hash in two places, and roles where texts were.
		places, values := jsonValue.FindAllIndex(record.Body, -1), jsonValue.FindAll(other.Body, -1)
		if values = append(values, []byte(`""`), []byte("null"), []byte("[]"), []byte("7")); len(places) > 0 {
			at := places[random.IntN(len(places))]
			record.Body = bytes.Join([][]byte{record.Body[:at[0]], values[random.IntN(len(values))], record.Body[at[1]:]}, nil)
		}
	}
}

func TestEditedTracesStillPlan(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 2))
		all := traffic(seed, 3).in([]string{trace.ModeShape, trace.ModeShape, trace.ModeRaw}[seed%3])
		for range 2 * len(all) {
			damage(random, all[random.IntN(len(all))], all[random.IntN(len(all))])
		}
		loaded := load(t, all)
		if reuse := loaded.Reuse(); reuse != nil && !(0 <= *reuse && *reuse <= 1) {
			t.Fatalf("seed %d: reuse is %g", seed, *reuse)
		}
		for i := range loaded.Len() {
			r := loaded.Request(i)
			if r.Skip != "" {
				continue
			}
			v := Variant{Shared: 1, Private: 2, Fresh: freshHistory(loaded, r)}
			clipped, _ := r.Clip(v, 100)
			for _, v := range []Variant{v, clipped, r.SteadyState(v, true, true)} {
				if body := build(r, v, SaltMarker); !json.Valid(body) || r.Path(v).Kept().Tokens() < 0 || r.OutputTokens < 1 {
					t.Fatalf("seed %d, request %d: %d output tokens for %s", seed, i, r.OutputTokens, body)
				}
			}
		}
	}
}

func BenchmarkLoad(b *testing.B) {
	for _, mode := range []string{trace.ModeShape, trace.ModeRaw} {
		all := traffic(1, 3000).in(mode)
		b.Run(mode, func(b *testing.B) {
			for b.Loop() {
				load(b, all)
			}
			b.ReportMetric(float64(b.N*len(all))/b.Elapsed().Seconds(), "requests/s")
		})
	}
}
