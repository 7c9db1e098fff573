package workload

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/trace"
)

func hashed(dialect string, tokens, size int, ids ...uint64) *format.Record {
	record := &format.Record{
		ID: uuid.New(), Kind: trace.KindRequest, API: dialect, Mode: trace.ModeShape, BodyState: trace.BodyAbsent,
		PromptTokens: &tokens, OutputTokens: new(40),
	}
	if size > 0 {
		record.Prefix = &format.Prefix{BlockSize: size, IDs: ids}
	}
	return record
}

// forest makes prompts that repeat, extend, shorten and leave earlier ones at any token.
func forest(seed uint64, dialect string, size int) (all records) {
	random := rand.New(rand.NewPCG(seed, 0))
	for range 40 {
		var ids []uint64
		if len(all) > 0 {
			ids = all[random.IntN(len(all))].Prefix.IDs
			ids = slices.Clone(ids[:random.IntN(len(ids)+1)])
		}
		for n := random.IntN(4); n > 0 || len(ids) == 0; n-- {
			ids = append(ids, random.Uint64N(3)) // the same id after other prefixes too
		}
		all = append(all, hashed(dialect, len(ids)*size-random.IntN(size-10)+size*random.IntN(3)/2*random.IntN(2), size, ids...))
	}
	return all
}

func common[T comparable](a, b []T) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

func promptWords(r *Request, v Variant) []string {
	return strings.Fields(must(r.API.Parse(build(r, v, SaltField))).Messages[0].Parts[0].Text.Value)
}

func TestHashedPromptsShareExactlyTheirEqualIDs(t *testing.T) {
	const size, overhead = 32, 7
	for seed := range uint64(10) {
		all := forest(seed, []string{"chat", "completions"}[seed%2], size)
		loaded := load(t, all)
		var texts [][]string
		var reused, sent int
		for i := range loaded.Len() {
			r := loaded.Request(i)
			tokens := *all[i].PromptTokens
			if got := tokensSent(r, Variant{}); got != tokens || r.PromptTokens != tokens || r.Path(Variant{}).Tokens() != tokens {
				t.Fatalf("seed %d: %d tokens are sent for %d", seed, got, tokens)
			}
			texts = append(texts, promptWords(r, Variant{}))
			most := 0
			for j := range i {
				blocks := common(all[i].Prefix.IDs, all[j].Prefix.IDs)
				want := max(0, min(blocks*size, tokens, *all[j].PromptTokens)-overhead)
				if got := common(texts[i], texts[j]); got != want {
					t.Fatalf("seed %d: prompts %d and %d share %d words, want %d", seed, j, i, got, want)
				}
				most = max(most, blocks)
			}
			reused, sent = reused+min(most*size, tokens), sent+tokens
		}
		if got := *loaded.Reuse(); got != float64(reused)/float64(sent) {
			t.Errorf("seed %d: reuse is %v, want %d of %d", seed, got, reused, sent)
		}
	}
}

func TestLengthsAloneShareNothingAndTellNoReuse(t *testing.T) {
	loaded := load(t, records{hashed("completions", 50, 0), hashed("completions", 50, 0)})
	a, b := promptWords(loaded.Request(0), Variant{}), promptWords(loaded.Request(1), Variant{})
	if len(a) != 43 || common(a, b) != 0 || loaded.Reuse() != nil || len(loaded.Warnings()) != 1 {
		t.Errorf("%d words, %d shared, reuse %v, warnings %q", len(a), common(a, b), loaded.Reuse(), loaded.Warnings())
	}
}

func TestConversationsAreFoundInAHashTrace(t *testing.T) {
	loaded := load(t, records{
		hashed("completions", 70, 32, 0, 1, 2), hashed("completions", 40, 32, 0, 3), hashed("completions", 100, 32, 0, 4, 5, 6),
		hashed("completions", 130, 32, 0, 1, 7, 8, 9),
	})
	first, second := loaded.Request(0), loaded.Request(3)
	if loaded.Sessions != 3 || second.Parent != first.Index {
		t.Fatalf("%d sessions, and the second turn follows %v", loaded.Sessions, second.Parent)
	}
	// A copy is another user, with the same system prompt and a history of their own.
	if n := common(promptWords(second, Variant{}), promptWords(second, Variant{Private: 1})); n != 32-7 {
		t.Errorf("a copy shares %d words", n)
	}
	for underWay, want := range map[bool]int{false: 32, true: 64} {
		if got := second.Path(second.SteadyState(Variant{}, true, underWay)).Tokens(); got != want {
			t.Errorf("under way %v: %d tokens are primed, want %d", underWay, got, want)
		}
	}
}

func TestScalingKeepsThePrefixStructure(t *testing.T) {
	for name, all := range map[string]records{"hashes": forest(1, "completions", 512), "shape": traffic(1, 20).in(trace.ModeShape)} {
		whole := must(Load(t.Context(), all))
		for _, factor := range []float64{0.25, 0.1, 0.037, 3} {
			loaded := must(whole.Scaled(t.Context(), factor))
			if name == "shape" && factor < 0.25 {
				continue // too few tokens for a word in each message
			}
			for i := range loaded.Len() {
				r := loaded.Request(i)
				if want := int(math.Round(float64(*all[i].PromptTokens) * factor)); r.PromptTokens != want {
					t.Fatalf("%s by %v: %d tokens, want %d", name, factor, r.PromptTokens, want)
				}
			}
			if name == "hashes" && loaded.Request(0).OutputTokens != int(math.Round(40*factor)) {
				t.Errorf("by %v: a reply of %d tokens", factor, loaded.Request(0).OutputTokens)
			}
			if math.Abs(*loaded.Reuse()-*whole.Reuse()) > 0.01 || loaded.Sessions != whole.Sessions || loaded.Hash == whole.Hash {
				t.Errorf("%s by %v: reuse went from %v to %v, sessions from %d to %d", name, factor, *whole.Reuse(), *loaded.Reuse(), whole.Sessions, loaded.Sessions)
			}
		}
	}
	uncounted := records{chat(object{"messages": []object{say("user", "a")}})}.in(trace.ModeShape)
	for _, all := range []records{traffic(1, 1).in(trace.ModeRaw), uncounted} {
		if _, err := must(Load(t.Context(), all)).Scaled(t.Context(), 0.5); !errors.Is(err, ErrUnscalable) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAnUncountedReplyIsAsLongAsItsText(t *testing.T) {
	record := chat(object{"messages": []object{say("user", "a")}})
	record.Reply = []byte(`{"choices":[{"role":"assistant","content":"` + strings.Repeat(" word", 500) + `"}]}`)
	if r := load(t, records{record}.in(trace.ModeRaw)).Request(0); !r.OutputEstimated || r.OutputTokens < 450 || r.OutputTokens > 600 {
		t.Errorf("%d tokens for 500 words", r.OutputTokens)
	}
}
