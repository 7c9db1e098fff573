package workload

import (
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload/filler"
)

func TestBodiesHaveTheRecordedLength(t *testing.T) {
	for seed := range uint64(8) {
		loaded := load(t, traffic(seed, 8).in(trace.ModeShape))
		for i := range loaded.Len() {
			r := loaded.Request(i)
			v := Variant{Shared: seed, Private: uint64(i)}
			if sent, path := tokensSent(r, v), r.Path(v).Tokens(); sent != *r.Recorded.Prompt || path != sent || r.PromptTokens != sent {
				t.Fatalf("seed %d, request %d: recorded %d, planned %d, path %d, sent %d", seed, i, *r.Recorded.Prompt, r.PromptTokens, path, sent)
			}
		}
	}
}

func messageWords(loaded sized, r *Request, v Variant) (words [][]string) {
	for _, m := range gjson.GetBytes(build(r, v, SaltField), "messages.#.content").Array() {
		words = append(words, strings.Fields(m.Str))
	}
	return words
}

func TestEqualPrefixesStayEqualAndOthersDifferAtOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var all records
	var choices [][]uint64
	for range 150 {
		var messages []object
		var chosen []uint64
		for range 1 + random.IntN(4) {
			n := random.Uint64N(4)
			messages, chosen = append(messages, say("user", filler.Text(int(1+20*n), n))), append(chosen, n)
		}
		all, choices = append(all, chat(object{"messages": messages})), append(choices, chosen)
	}
	loaded := load(t, all.in(trace.ModeShape))
	var sent [][][]string
	for i := range loaded.Len() {
		r := loaded.Request(i)
		sent = append(sent, messageWords(loaded, r, Variant{Shared: 7, Private: 7}))
		for j := range i {
			for m := range min(len(choices[i]), len(choices[j])) {
				if choices[i][m] != choices[j][m] {
					if sent[i][m][0] == sent[j][m][0] {
						t.Fatalf("message %d of requests %d and %d differed, and now starts alike", m, i, j)
					}
					break
				}
				if !slices.Equal(sent[i][m], sent[j][m]) {
					t.Fatalf("message %d of requests %d and %d is no longer shared", m, i, j)
				}
			}
		}
	}
}

func TestAThousandSiblingsGetDifferentWords(t *testing.T) {
	var all records
	for i := range uint64(1000) {
		all = append(all, chat(object{"messages": []object{say("user", filler.Word(i))}}))
	}
	loaded, first := load(t, all.in(trace.ModeShape)), map[string]bool{}
	for r := range loaded.All() {
		first[messageWords(loaded, r, Variant{})[0][0]] = true
	}
	if len(first) != len(all) {
		t.Errorf("%d first words for %d texts", len(first), len(all))
	}
}

func TestCopiesShareOnlyWhatSessionsShared(t *testing.T) {
	system := say("system", filler.Text(50, 1))
	all := records{counted(100, system, say("user", filler.Text(39, 20))), counted(100, system, say("user", filler.Text(39, 30)))}
	for _, mode := range []string{trace.ModeShape, trace.ModeRaw} {
		loaded := load(t, all.in(mode))
		a, b := messageWords(loaded, loaded.Request(0), Variant{Shared: 1, Private: 1}), messageWords(loaded, loaded.Request(0), Variant{Shared: 1, Private: 2})
		if !slices.Equal(a[0], b[0]) || a[1][0] == b[1][0] {
			t.Errorf("%s: the copies are\n%v\n%v", mode, a, b)
		}
	}
}

func TestTextBodiesChangeOnlyWhereTheyMust(t *testing.T) {
	const head, tail = `{"seed":12345678901234567890,"messages":[ {"content": "`, `caf\u00e9", "role":"system"}, {"role":"user","content":"a\/b"} ],"x":1.50`
	record := chat(nil)
	record.Body = []byte(head + tail + `,"api_base":"elsewhere"}`)
	loaded := load(t, records{record}.in(trace.ModeRaw))
	words := `(\w+ ){3}\w+\\n`
	for name, c := range map[string]struct {
		variant Variant
		salting Salting
		want    string
	}{
		"unsalted": {Variant{}, SaltMarker, regexp.QuoteMeta(head + tail + "}")},
		"field":    {Variant{Shared: 1, Private: 1}, SaltField, regexp.QuoteMeta(head+tail) + `,"cache_salt":"[0-9a-f]{16}"}`},
		"marker":   {Variant{Shared: 1, Private: 1}, SaltMarker, regexp.QuoteMeta(head) + words + regexp.QuoteMeta(strings.Replace(tail, `\u00e9`, "é", 1)+"}")},
	} {
		if got := build(loaded.Request(0), c.variant, c.salting); !regexp.MustCompile("^" + c.want + "$").Match(got) {
			t.Errorf("%s: got %s", name, got)
		}
	}

	marker := regexp.MustCompile(words)
	for seed := range uint64(10) {
		all := traffic(seed, 5).in(trace.ModeRaw)
		loaded := load(t, all)
		for i := range loaded.Len() {
			r := loaded.Request(i)
			if got := build(r, Variant{}, SaltMarker); string(got) != string(all[i].Body) {
				t.Fatalf("seed %d, request %d changed without a salt", seed, i)
			}
			marked := build(r, Variant{Shared: 1, Private: 2}, SaltMarker)
			grew := must(countWords(must(api.Chat.Parse(marked)))) - *r.Recorded.Prompt
			if n := len(marker.FindAll(marked, -1)); n < 1 || n > 3 || grew > MarkerTokens || gjson.GetBytes(marked, "messages.#.tool_calls").Raw != gjson.GetBytes(all[i].Body, "messages.#.tool_calls").Raw {
				t.Fatalf("seed %d, request %d has %d markers of %d tokens: %s", seed, i, n, grew, marked)
			}
		}
	}
}

// freshHistory answers each turn with a reply of another length than the recorded one.
func freshHistory(loaded sized, r *Request) map[int]Reply {
	if r.Parent == None {
		return map[int]Reply{}
	}
	fresh := maps.Clone(freshHistory(loaded, loaded.Request(r.Parent)))
	if r.TakesFreshReply() {
		fresh[r.ReplyAt] = Reply{Text: filler.Text(6, 0), Tokens: 6}
	}
	return fresh
}

func TestFreshRepliesKeepTheLength(t *testing.T) {
	loaded, swapped := load(t, traffic(1, 30).in(trace.ModeShape)), 0
	for i := range loaded.Len() {
		r := loaded.Request(i)
		v := Variant{Fresh: freshHistory(loaded, r)}
		swapped += len(v.Fresh)
		if sent := tokensSent(r, v); sent != r.PromptTokens || sent != r.Path(v).Tokens() {
			t.Errorf("request %d: planned %d tokens, sent %d", i, r.PromptTokens, sent)
		}
		for at, reply := range v.Fresh {
			if got := strings.Join(messageWords(loaded, r, v)[at], " "); got != reply.Text {
				t.Errorf("request %d: message %d is %q", i, at, got)
			}
		}
	}
	if swapped == 0 {
		t.Error("no reply was swapped")
	}
}

func TestClipFitsAndFillsTheLimit(t *testing.T) {
	for _, mode := range []string{trace.ModeShape, trace.ModeRaw} {
		clipped := 0
		for seed := range uint64(10) {
			loaded, random := load(t, traffic(seed, 6).in(mode)), rand.New(rand.NewPCG(seed, 1))
			for i := range loaded.Len() {
				r := loaded.Request(i)
				limit := random.IntN(r.PromptTokens)
				v, fits := r.Clip(Variant{}, limit)
				if !fits {
					continue
				}
				clipped++
				if sent := tokensSent(r, v); sent > limit || sent < limit*2/3-r.Messages {
					t.Fatalf("%s, seed %d, request %d: %d tokens for a limit of %d", mode, seed, i, sent, limit)
				}
				v.Fresh = freshHistory(loaded, r)
				if sent := tokensSent(r, v); sent > limit {
					t.Fatalf("%s, seed %d, request %d: %d tokens with fresh replies for a limit of %d", mode, seed, i, sent, limit)
				}
			}
		}
		if clipped < 50 {
			t.Errorf("%s: only %d requests could be clipped", mode, clipped)
		}
	}
}

func BenchmarkBody(b *testing.B) {
	loaded := load(b, traffic(1, 100).in(trace.ModeShape))
	for i := 0; b.Loop(); i++ {
		build(loaded.Request(i%loaded.Len()), Variant{}, SaltField)
	}
}
