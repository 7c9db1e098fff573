package workload

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/privacy/shape"
	"github.com/tokentape/tokentape/internal/trace"
)

// made is a trace whose records are made when they are asked for.
type made struct {
	n      int
	record func(i int) *format.Record
}

func (m made) Len() int { return m.n }

func (m made) At(i int) (*format.Record, error) {
	record := m.record(i)
	binary.BigEndian.PutUint64(record.ID[:], mix.Of(uint64(i)))
	binary.BigEndian.PutUint64(record.ID[8:], mix.Of(uint64(i), 1))
	record.Arrival = 1.7e15 + int64(i)*1e4
	return record, nil
}

const (
	turns    = 4
	together = 100 // conversations that take their turns in step
)

func place(i int) (conversation uint64, turn int) {
	return uint64(i/(turns*together)*together + i%together), i / together % turns
}

func chatTurn(i int) *format.Record {
	conversation, turn := place(i)
	say := func(role string, tokens int, seed uint64) api.Message {
		text := shape.Text{Tokens: tokens}
		for n := 0; shape.BlockStart(n) < tokens; n++ {
			text.Blocks = append(text.Blocks, mix.Of(seed, uint64(n)))
		}
		return api.Message{Role: role, Parts: []api.Part{{Text: api.Text{Value: text.String()}}}}
	}
	messages := []api.Message{say(api.RoleSystem, 300, conversation%5)}
	for n := range uint64(turn + 1) {
		messages = append(messages, say(api.RoleUser, 80, mix.Of(conversation, n, 0)), say(api.RoleAssistant, 250, mix.Of(conversation, n, 1)))
	}
	last := len(messages) - 1
	return &format.Record{
		Kind: trace.KindRequest, API: "chat", Mode: trace.ModeShape, Outcome: trace.OK,
		Body: (&api.Request{API: api.Chat, Messages: messages[:last]}).Encode(), Reply: api.EncodeReply(messages[last:]),
		PromptTokens: new(400 + 350*turn), OutputTokens: new(250), CachedTokens: new(304), OutputEvents: new(250), TTFTMillis: new(30.1), E2EMillis: new(900.7),
	}
}

func hashedTurn(i int) *format.Record {
	conversation, turn := place(i)
	ids := []uint64{0}
	for n := range uint64(8 * (turn + 1)) {
		ids = append(ids, mix.Of(conversation, n))
	}
	return hashed("completions", 512*(len(ids)+1)-100, 512, append(ids, uint64(i))...)
}

var largeTraces = map[string]func(int) *format.Record{"chat": chatTurn, "hashes": hashedTurn}

func liveHeap() (bytes, objects int) {
	runtime.GC()
	runtime.GC() // the first only sets aside what pools hold
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc), int(m.HeapObjects)
}

func TestAPlanIsSmallAndHasFewObjects(t *testing.T) {
	const n = 50 * turns * together
	for name, record := range largeTraces {
		bytesBefore, objectsBefore := liveHeap()
		loaded := must(Load(t.Context(), made{n, record}))
		bytes, objects := liveHeap()
		if each := (bytes - bytesBefore) / n; each > 160 || objects-objectsBefore > n/100 {
			t.Errorf("%s: %d bytes a request, in %d objects", name, each, objects-objectsBefore)
		}
		for r := range loaded.Scan {
			parent := r.Index - together
			if _, turn := place(r.Index); turn == 0 {
				parent = None
			}
			if r.Parent != parent || r.PromptTokens != *r.Recorded.Prompt {
				t.Fatalf("%s: request %d follows %d, and has %d tokens for %d", name, r.Index, r.Parent, r.PromptTokens, *r.Recorded.Prompt)
			}
		}
	}
}

func TestPrefixesAreFoundAmongHashesThatLeftMemory(t *testing.T) {
	const n, blocks, size = 60, 10_000, 2
	ids := func(seed, count int) (ids []uint64) {
		for i := range count {
			ids = append(ids, uint64(seed*blocks+i))
		}
		return ids
	}
	var all records
	for i := range n {
		all = append(all, hashed("completions", blocks*size, size, ids(i, blocks)...))
	}
	for i := range n {
		all = append(all, hashed("completions", (100+i+10)*size, size, slices.Concat(ids(i, 100+i), ids(n, 10))...))
	}
	loaded := load(t, all)
	for i := range n {
		const overhead = 7
		if got, want := common(promptWords(loaded.Request(i), Variant{}), promptWords(loaded.Request(n+i), Variant{})), (100+i)*size-overhead; got != want {
			t.Fatalf("prompts %d and %d share %d words, want %d", i, n+i, got, want)
		}
	}
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	if _, err := Load(t.Context(), all); err == nil || !strings.Contains(err.Error(), "set TMPDIR") {
		t.Errorf("without a place for the hashes, error = %v", err)
	}
}

// Each shard sizes its own plan, and builds bodies on several goroutines.
func TestEveryLoadAndEveryReaderGetsTheSameBodies(t *testing.T) {
	all := append(traffic(3, 40).in(trace.ModeShape), forest(3, "chat", 32)...)
	for _, record := range all {
		record.CachedTokens = new(64) // so that anchors count
	}
	first, second := load(t, all), load(t, all)
	second, _ = sizeFor(second.Workload, countWords)
	var readers sync.WaitGroup
	for range 3 {
		readers.Go(func() {
			for i := range first.Len() {
				a, b, v := first.Request(i), second.Request(i), Variant{Shared: 1, Private: 2}
				if !bytes.Equal(build(a, v, SaltField), build(b, v, SaltField)) || !slices.Equal(a.Path(v), b.Path(v)) {
					t.Errorf("request %d differs", i)
				}
			}
		})
	}
	readers.Wait()
}

func TestTemplatesThatDropDifferentTextsCountOneHistoryEachInItsOwnWay(t *testing.T) {
	thought := say("assistant", "an answer")
	thought["reasoning"] = strings.Repeat("because ", 40)
	history := []object{say("user", "a question"), thought, say("user", "another")}
	all := records{counted(30, history...), counted(90, append(history, say("assistant", "yes"), say("user", "and more"))...)}.in(trace.ModeShape)
	all[1].Model = "keeps reasoning"
	keeps := func(body *api.Request) (int, error) {
		tokens, err := countWords(body)
		for _, s := range outline(body) {
			if s.kind == kindOldReasoning {
				tokens += len(strings.Fields(s.text.Value))
			}
		}
		return tokens, err
	}
	counters := []Counter{countWords, keeps}
	loaded, _ := sizeFor(must(Load(t.Context(), all)), counters...)
	for i, count := range counters {
		if sent := must(count(must(api.Chat.Parse(build(loaded.Request(i), Variant{}, SaltField))))); sent != *all[i].PromptTokens {
			t.Errorf("request %d has %d tokens for %d", i, sent, *all[i].PromptTokens)
		}
	}
}

func TestATurnAfterOneOfUnknownLengthPrimesNoHistory(t *testing.T) {
	all := records{hashed("completions", 0, 0), hashed("completions", 100, 32, 1, 2, 3, 4)}
	all[0].PromptTokens, all[0].Session, all[1].Session = nil, "s", "s"
	if r := load(t, all).Request(1); r.Parent != 0 || r.SteadyState(Variant{}, true, true).Keep != 0 {
		t.Errorf("it follows %d, and primes %+v", r.Parent, r.SteadyState(Variant{}, true, true))
	}
}

// The time includes making the records.
func BenchmarkLargePlan(b *testing.B) {
	for name, record := range largeTraces {
		for _, n := range []int{20_000, 200_000} {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				before, _ := liveHeap()
				var loaded *Workload
				for b.Loop() {
					loaded = must(Load(b.Context(), made{n, record}))
				}
				after, _ := liveHeap()
				b.ReportMetric(float64(after-before)/float64(loaded.Len()), "live-B/request")
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/request")
			})
		}
	}
}

func BenchmarkLookUp(b *testing.B) {
	for name, record := range largeTraces {
		loaded := must(Load(b.Context(), made{100_000, record}))
		for what, look := range map[string]func(*Request){
			"request": func(*Request) {},
			"path":    func(r *Request) { r.Path(Variant{}) },
			"body":    func(r *Request) { build(r, Variant{}, SaltField) },
		} {
			b.Run(name+"/"+what, func(b *testing.B) {
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					look(loaded.Request(i * 7919 % loaded.Len()))
				}
			})
		}
	}
}
