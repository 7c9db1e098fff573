package workload

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload/filler"
	"github.com/tokentape/tokentape/sanitize"
)

// inFiles sanitizes as capture does, with a new file after every so many records.
func (r records) inFiles(each int) (out records) {
	for file := range slices.Chunk(r, each) {
		series := must(sanitize.New(testKey, trace.ModeShape)).NewSeries()
		for _, record := range file {
			out = append(out, series.Record(record))
		}
	}
	return out
}

func (r records) bodyBytes() (n int) {
	for _, record := range r {
		n += len(record.Body)
	}
	return n
}

// facts are what a replay would make of a trace: for each request, its links, its length, and its hit.
func facts(t *testing.T, all records) (list []string) {
	var cache cachemodel.Unlimited
	for r := range load(t, all).All() {
		hit := cache.Add(r.Path(Variant{Shared: 1, Private: uint64(2 + r.Session.Index)}).Prompt())
		list = append(list, fmt.Sprint("session ", r.Session.Index, " after ", r.Parent, r.After, " reply at ", r.ReplyAt, " of ", r.Messages,
			" tokens ", tokensSent(r, Variant{}), " hit ", hit))
	}
	return list
}

// agents take turns. Their system prompts are long and differ only at the end, some
// sessions were under way before the recording, and some cut an old result short.
func agents(seed uint64, sessions, turns, systemWords int) (all records) {
	random := rand.New(rand.NewPCG(seed, 1))
	text := func(words int) string { return filler.Text(words+random.IntN(words), random.Uint64()) }
	manual := filler.Text(systemWords, 1)
	histories := make([][]object, sessions)
	for i := range histories {
		histories[i] = []object{say("system", manual+text(20)), say("user", text(100))}
		for range i % 3 {
			histories[i] = append(histories[i], say("assistant", text(50)), say("user", text(300)))
		}
	}
	for turn := range turns {
		for i, history := range histories {
			if turn == turns-2 && i%4 == 0 {
				history[3] = say("user", history[3]["content"].(string)[:1000])
			}
			record, reply := chat(object{"messages": history}), text(50)
			record.Arrival = int64(len(all)) * 1e6
			record.PromptTokens = new(must(countWords(must(api.Chat.Parse(record.Body)))))
			record.Reply = api.EncodeReply([]api.Message{{Role: "assistant", Parts: []api.Part{{Text: api.Text{Value: reply}}}}})
			all, histories[i] = append(all, record), append(history, say("assistant", reply), say("user", text(300)))
		}
	}
	return all
}

func TestAnAbridgedTraceReplaysAsAFullOneDoes(t *testing.T) {
	for seed := range uint64(3) {
		for name, raw := range map[string]records{"chats": traffic(seed, 25), "agents": agents(seed, 5, 5, 5000)} {
			full := raw.in(trace.ModeShape)
			want := facts(t, full)
			for _, each := range []int{len(raw), 7} {
				abridged := raw.inFiles(each)
				if abridged.bodyBytes() >= full.bodyBytes() {
					t.Fatalf("%s: nothing was abridged", name)
				}
				if diff := cmp.Diff(want, facts(t, abridged)); diff != "" {
					t.Errorf("%s, %d records a file: %s", name, each, diff)
				}
				if warnings := load(t, abridged).Warnings(); len(warnings) > 0 {
					t.Errorf("%s: %q", name, warnings)
				}
			}
			mixed := append(slices.Clone(full[:len(full)/2]), raw.inFiles(len(raw))[len(full)/2:]...)
			if diff := cmp.Diff(want, facts(t, mixed)); diff != "" {
				t.Errorf("%s in both forms: %s", name, diff)
			}
		}
	}
}

func TestATurnCostsWhatIsNewInIt(t *testing.T) {
	all := agents(1, 1, 40, 100).inFiles(40)
	for _, turn := range []int{10, 30} {
		if grew := len(all[turn+1].Body) - len(all[turn].Body); grew > 400 {
			t.Errorf("turn %d is %d bytes longer than the one before", turn+1, grew)
		}
	}
	if size := len(all[30].Body); size > 4000 {
		t.Errorf("a turn of 62 messages takes %d bytes", size)
	}
}

func TestATextIsSpelledOutByTheFirstToArrive(t *testing.T) {
	raw := agents(1, 1, 3, 100)
	finished := records{raw[0], raw[2], raw[1]}.inFiles(3)
	arrived := records{finished[0], finished[2], finished[1]}
	if diff := cmp.Diff(facts(t, raw.in(trace.ModeShape)), facts(t, arrived)); diff != "" {
		t.Error(diff)
	}
	if warnings := load(t, arrived).Warnings(); len(warnings) > 0 {
		t.Errorf("%q", warnings)
	}
}

func TestATraceCutByHandKeepsItsSharedOpeningAndSaysSo(t *testing.T) {
	raw := agents(2, 8, 6, 2000)
	cut := 8 * 2
	want, got := load(t, raw.in(trace.ModeShape)[cut:]), load(t, raw.inFiles(len(raw))[cut:])
	if got.Sessions != want.Sessions || math.Abs(*got.Reuse()-*want.Reuse()) > 0.01 {
		t.Errorf("%d sessions that reuse %.3f, want %d and %.3f", got.Sessions, *got.Reuse(), want.Sessions, *want.Reuse())
	}
	for r := range got.All() {
		if sent := tokensSent(r, Variant{}); sent != *r.Recorded.Prompt {
			t.Errorf("request %d has %d tokens, want %d", r.Index, sent, *r.Recorded.Prompt)
		}
	}
	if warnings := got.Warnings(); len(warnings) != 1 || !strings.HasPrefix(warnings[0], "8 requests repeat history") {
		t.Errorf("warnings: %q", warnings)
	}
}

func TestAnExcerptLosesNothing(t *testing.T) {
	raw := agents(3, 4, 6, 5000)
	excerpt := func(all records) (kept records) {
		w := must(Load(t.Context(), all))
		err := w.Records(w.Some([]int{9, 10, 13, 14, 16, 20, 22}), func(r *format.Record) error {
			kept = append(kept, r)
			return nil
		})
		return must(kept, err)
	}
	full, abridged := excerpt(raw.in(trace.ModeShape)), excerpt(raw.inFiles(len(raw)))
	if diff := cmp.Diff(facts(t, full), facts(t, abridged)); diff != "" {
		t.Error(diff)
	}
	if warnings := load(t, abridged).Warnings(); len(warnings) > 0 {
		t.Errorf("%q", warnings)
	}
	if !bytes.Equal(abridged[0].Body, full[0].Body) || len(abridged[2].Body) >= len(full[2].Body) {
		t.Error("history must be spelled out where it first occurs, and only there")
	}
}

func TestReuseIsThatOfTheWholePaths(t *testing.T) {
	for seed := range uint64(4) {
		w := must(Load(t.Context(), append(traffic(seed, 20), agents(seed, 3, 4, 100)...).in(trace.ModeShape)))
		var cache cachemodel.Unlimited
		var held, sent float64
		for r := range w.All() {
			prompt := r.Path(Variant{}).Prompt()
			held, sent = held+float64(cache.Add(prompt)), sent+float64(prompt.Tokens())
		}
		if got := *w.Reuse(); got != held/sent {
			t.Errorf("seed %d: reuse is %v, want %v", seed, got, held/sent)
		}
	}
}
