package workload

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload/filler"
)

// hits is how a server reports a prompt of which it had seen so many tokens.
type hits func(prompt, seen int) *int

func inBlocksOf(block int) hits {
	return func(prompt, seen int) *int { return new(min(seen, prompt-1) / block * block) }
}

func (h hits) withoutZeros() hits {
	return func(prompt, seen int) *int {
		if hit := h(prompt, seen); *hit > 0 {
			return hit
		}
		return nil
	}
}

// talk is users who share a system prompt, with lengths in countWords' tokens.
type talk struct{ users, turns, system, shortest, longest int }

// record returns a shape trace, and the share of its prompts that had been sent before.
func (c talk) record(report hits) (all records, reuse float64) {
	random := rand.New(rand.NewPCG(uint64(c.system), 1))
	text := func() string { return filler.Text(c.shortest+random.IntN(c.longest-c.shortest+1), random.Uint64()) }
	var reused, sent int
	for user := range c.users {
		history, seen := []object{say("system", filler.Text(c.system, 0))}, min(user, 1)*(c.system+8)
		for range c.turns {
			history = append(history, say("user", text()))
			record := chat(object{"messages": history})
			prompt := must(countWords(must(api.Chat.Parse(record.Body))))
			record.Arrival, record.PromptTokens, record.CachedTokens = int64(len(all))*1e6, &prompt, report(prompt, seen)
			all, reused, sent = append(all, record), reused+seen, sent+prompt
			history, seen = append(history, say("assistant", text())), prompt
		}
	}
	return all.in(trace.ModeShape), float64(reused) / float64(sent)
}

func (s sized) reuse() float64 {
	var reused, sent int
	seen := map[uint64]bool{}
	for r := range s.All() {
		match := 0
		for _, step := range r.Path(Variant{}) {
			if seen[step.Key] {
				match = step.End
			}
			seen[step.Key] = true
		}
		reused, sent = reused+match, sent+r.PromptTokens
	}
	return float64(reused) / float64(sent)
}

func wantWarning(t *testing.T, w *Workload, part string) {
	t.Helper()
	if got := strings.Join(w.Warnings(), "\n"); !strings.Contains(got, part) || part == "" && got != "" {
		t.Errorf("warnings are %q, want %q", got, part)
	}
}

func TestSharingDoesNotDependOnTheRecordedServer(t *testing.T) {
	servers := map[string]hits{
		"no blocks": inBlocksOf(1), "blocks of 16": inBlocksOf(16), "blocks of 128": inBlocksOf(128),
		"blocks of 400": inBlocksOf(400), "blocks of 784": inBlocksOf(784), "blocks of 2096": inBlocksOf(2096),
		"large blocks and no zeros": inBlocksOf(544).withoutZeros(),
		"no cache":                  func(int, int) *int { return new(0) },
		"a decoder":                 func(prompt, _ int) *int { return new(prompt - 1) },
		"counts above the prompt":   func(_, seen int) *int { return new(3 * seen) },
	}
	for _, c := range []talk{{20, 1, 750, 30, 200}, {20, 1, 900, 30, 200}, {20, 1, 1500, 100, 100}, {5, 1, 1300, 50, 90}, {6, 4, 1000, 50, 300}} {
		for name, report := range servers {
			all, want := c.record(report)
			if got := load(t, all).reuse(); math.Abs(got-want) > 0.02 {
				t.Errorf("%+v on %s: %.3f is shared, want %.3f", c, name, got, want)
			}
		}
	}
}

func TestRecordedBlockSize(t *testing.T) {
	for _, block := range []int{1, 16, 128, 528} {
		all, _ := talk{4, 6, 700, 100, 400}.record(inBlocksOf(block))
		w := must(Load(t.Context(), all))
		if got := w.Recording(); got.BlockSize != block || got.MaxBlockSize != block || got.Counted != len(all) {
			t.Errorf("blocks of %d: got %+v", block, got)
		}
		wantWarning(t, w, "")
	}

	all, _ := talk{8, 1, 700, 100, 400}.record(inBlocksOf(528))
	if got := must(Load(t.Context(), all)).Recording(); got.BlockSize != 16 || got.MaxBlockSize != 528 {
		t.Errorf("one size of hit cannot tell the block, but got %+v", got)
	}
}

func TestLeftOutCountIsZeroOnlyWhereTheServerReportsHitsAlone(t *testing.T) {
	silent := func(int, int) *int { return nil }
	for name, c := range map[string]struct {
		report hits
		change func(first *format.Record, rest records)
		zero   bool
	}{
		"hits alone":           {report: inBlocksOf(16).withoutZeros(), zero: true},
		"no counts at all":     {report: silent},
		"a zero elsewhere":     {report: inBlocksOf(16).withoutZeros(), change: func(_ *format.Record, rest records) { rest[0].CachedTokens = new(0) }},
		"another server":       {report: inBlocksOf(16).withoutZeros(), change: func(first *format.Record, _ records) { first.Source = "other" }},
		"a reply that was cut": {report: inBlocksOf(16).withoutZeros(), change: func(first *format.Record, _ records) { first.Outcome = trace.Cancelled }},
	} {
		all, _ := talk{3, 2, 100, 30, 60}.record(c.report)
		if c.change != nil {
			c.change(all[0], all[1:])
		}
		w := must(Load(t.Context(), all))
		if got := w.Request(0).Recorded.Cached; (got != nil) != c.zero || c.zero && *got != 0 {
			t.Errorf("%s: the first request's count is %v, want a zero: %v", name, got, c.zero)
		}
		if c.zero {
			wantWarning(t, w, "1 requests with no recorded cached count are taken to have had none")
		}
	}
}

func TestCountsThatMakeNoSenseAreSetAside(t *testing.T) {
	for name, c := range map[string]struct {
		report hits
		why    string
	}{
		"all but one token": {func(prompt, _ int) *int { return new(prompt - 1) }, "called new prompts wholly cached"},
		"every token":       {func(prompt, _ int) *int { return new(prompt) }, "called new prompts wholly cached"},
		"every whole block": {func(prompt, _ int) *int { return new(prompt / 16 * 16) }, "called new prompts wholly cached"},
		"only long prompts": {func(prompt, seen int) *int {
			if prompt-seen > 150 {
				seen = prompt
			}
			return inBlocksOf(16)(prompt, seen)
		}, "called new prompts wholly cached"},
		"above the prompt": {func(_, seen int) *int { return new(2 * seen) }, "more cached tokens than prompt tokens"},
	} {
		t.Run(name, func(t *testing.T) {
			all, _ := talk{6, 3, 300, 60, 200}.record(c.report)
			loaded := must(Load(t.Context(), all))
			for _, w := range []*Workload{loaded, must(loaded.Scaled(t.Context(), 0.1))} {
				if got := w.Recording(); got.Usable() || !strings.Contains(got.Why(), c.why) || w.Request(5).Recorded.Cached != nil {
					t.Errorf("got %+v, unusable because %q", got, got.Why())
				}
				wantWarning(t, w, c.why)
			}
		})
	}
}

func TestOneBadCountOrServerLeavesTheOthers(t *testing.T) {
	all, _ := talk{6, 3, 300, 60, 200}.record(inBlocksOf(16))
	all[4].CachedTokens = new(*all[4].PromptTokens + 1)
	sound := len(all) - 1
	decoded, _ := talk{6, 1, 200, 60, 200}.record(func(prompt, _ int) *int { return new(prompt - 1) })
	for _, record := range decoded {
		record.Source, record.Arrival = "decoder", int64(len(all))*1e6
		all = append(all, record)
	}
	w := must(Load(t.Context(), all))
	if got := w.Recording(); got.Counted != sound || got.BlockSize != 16 || w.Request(4).Recorded.Cached != nil {
		t.Errorf("got %+v, want %d counts in blocks of 16", got, sound)
	}
}

func TestRepeatedPromptsAreNotADecoder(t *testing.T) {
	all, _ := talk{4, 1, 300, 60, 200}.record(inBlocksOf(1))
	for i := range 20 {
		again := *all[i%4]
		again.Arrival, again.CachedTokens = int64(len(all))*1e6, new(*again.PromptTokens-1)
		all = append(all, &again)
	}
	if got := must(Load(t.Context(), all)).Recording(); got.Counted != len(all) {
		t.Errorf("got %+v, want %d counts", got, len(all))
	}
}

func TestListsShareAlikeWhetherOneHitOrTheirSumIsReported(t *testing.T) {
	const opening, prompts = 250, 3
	for _, reported := range []int{1, prompts} {
		var all records
		for i := range 6 {
			var list []string
			for j := range prompts {
				list = append(list, filler.Text(opening, 0)+" "+filler.Text(80, uint64(1+i*prompts+j)))
			}
			record := chat(object{"prompt": list})
			record.API, record.Arrival = api.Completions.Name, int64(i)*1e6
			record.PromptTokens, record.CachedTokens = new(prompts*(opening+80)), new(reported*opening)
			all = append(all, record)
		}
		w := must(Load(t.Context(), all.in(trace.ModeShape)))
		texts := must(w.Request(3).Flatten())
		a, b, shared := strings.Fields(texts[0]), strings.Fields(texts[1]), 0
		for a[shared] == b[shared] {
			shared++
		}
		if shared < opening || shared >= opening+16 {
			t.Errorf("with the hits of %d prompts reported, they share %d tokens, want about %d", reported, shared, opening)
		}
		wantWarning(t, w, "6 requests are lists of prompts")
	}
}

func TestRawBodiesShareAcrossTheNamesOfOneModel(t *testing.T) {
	var all records
	for i, names := range [][2]string{{"m", "m"}, {"alias", "m"}, {"adapter", "adapter"}} {
		record := chat(object{"model": names[0], "messages": []object{say("user", filler.Text(100, 0))}})
		record.Model, record.Arrival, record.PromptTokens = names[1], int64(i)*1e6, new(100)
		all = append(all, record)
	}
	for _, mode := range []string{trace.ModeRaw, trace.ModeShape} {
		if got := *must(Load(t.Context(), all.in(mode))).Reuse(); math.Abs(got-1.0/3) > 0.01 {
			t.Errorf("%s: %.2f is shared, want one prompt of three", mode, got)
		}
	}
}

func TestLengthsOnlyKeepTheirCountsThoughSomeAreWhollyCached(t *testing.T) {
	for whole, usable := range map[int]bool{3: true, 40: false} {
		var all records
		for i := range 40 {
			r := &format.Record{V: 2, ID: uuid.New(), Kind: "request", Arrival: int64(i), API: "chat", Mode: "shape", BodyState: "absent"}
			if r.PromptTokens, r.CachedTokens = new(161), new(64); i < whole {
				r.CachedTokens = new(160)
			}
			all = append(all, r)
		}
		if got := must(Load(t.Context(), all)).Recording().Usable(); got != usable {
			t.Errorf("with %d of 40 wholly cached, usable is %v", whole, got)
		}
	}
}
