package corpus

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/privacy/review"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/filler"
)

var system = filler.Text(400, 1)

type traffic struct{ records list }

// ask adds a request of its own session, an hour after the last.
func (t *traffic) ask(question string, changes ...func(*format.Record, map[string]any)) *format.Record {
	var id uuid.UUID
	binary.BigEndian.PutUint64(id[8:], uint64(len(t.records)+1))
	r := &format.Record{
		ID: id, Kind: "request", Clock: "utc", Arrival: 1.7e15 + int64(len(t.records))*3600e6, API: "chat", Model: "m", Mode: "redact",
		Outcome: "ok", FinishReason: "stop", PromptTokens: new(420 + len(question)/6), OutputTokens: new(20),
		Reply: []byte(`{"choices":[{"role":"assistant","content":"fine"}]}`),
	}
	body := map[string]any{"messages": []any{
		map[string]any{"role": "system", "content": system}, map[string]any{"role": "user", "content": question},
	}}
	for _, change := range changes {
		change(r, body)
	}
	r.Body, _ = json.Marshal(body)
	t.records = append(t.records, r)
	return r
}

func (t *traffic) routine(n int, changes ...func(*format.Record, map[string]any)) {
	for range n {
		t.ask(filler.Text(12, uint64(100+len(t.records))), changes...)
	}
}

func (t *traffic) build(o Options) ([]*format.Record, *Manifest, error) {
	fresh := make(list, len(t.records))
	for i, r := range t.records {
		fresh[i] = new(*r)
	}
	loaded, err := workload.Load(context.Background(), fresh)
	if err != nil {
		return nil, nil, err
	}
	if o.SessionShare == 0 {
		o.SessionShare = DefaultSessionShare
	}
	if o.Similarity == 0 {
		o.Similarity = DefaultSimilarity
	}
	return Build(context.Background(), loaded, o)
}

func (t *traffic) draw(tb testing.TB, o Options) ([]*format.Record, *Manifest) {
	tb.Helper()
	records, m, err := t.build(o)
	if err != nil {
		tb.Fatal(err)
	}
	return records, m
}

func count(records []*format.Record, is func(*format.Record) bool) (n int) {
	for _, r := range records {
		if is(r) {
			n++
		}
	}
	return n
}

func holds(records []*format.Record, want *format.Record) bool {
	return slices.ContainsFunc(records, func(r *format.Record) bool { return r.ID == want.ID })
}

func class(name string) func(*format.Record, map[string]any) {
	return func(r *format.Record, _ map[string]any) { r.Class = name }
}

func TestBoundaryCasesAreAlwaysIn(t *testing.T) {
	var tr traffic
	tr.routine(500)
	rare := map[string]*format.Record{
		"longest prompt":  tr.ask(filler.Text(3000, 7)),
		"longest reply":   tr.ask("go on and on", func(r *format.Record, _ map[string]any) { r.OutputTokens = new(900) }),
		"empty message":   tr.ask(" "),
		"empty reply":     tr.ask("say nothing", func(r *format.Record, _ map[string]any) { r.Reply = []byte(`{"choices":[{"content":null}]}`) }),
		"length stop":     tr.ask("cut me off", func(r *format.Record, _ map[string]any) { r.FinishReason = "length" }),
		"Han script":      tr.ask("请问今天的天气怎么样"),
		"Cyrillic script": tr.ask("Какая сегодня погода"),
		"structured output": tr.ask("as json", func(_ *format.Record, b map[string]any) {
			b["response_format"] = map[string]any{"type": "json_object"}
		}),
		"tools": tr.ask("look it up", func(_ *format.Record, b map[string]any) {
			b["tools"] = []any{map[string]any{"function": map[string]any{"name": "find"}}}
		}),
	}
	for seed := range uint64(5) {
		records, m := tr.draw(t, Options{Size: 20, Seed: seed})
		if len(records) != 20 || len(m.Boundaries) != len(rare) {
			t.Fatalf("seed %d: %d records, boundaries %v", seed, len(records), m.Boundaries)
		}
		for name, want := range rare {
			if !holds(records, want) || m.Boundaries[name] != want.ID.String() {
				t.Errorf("seed %d: %s is missing", seed, name)
			}
		}
	}
	if _, _, err := tr.build(Options{Size: 5}); err == nil || !strings.Contains(err.Error(), "take 9 requests") {
		t.Errorf("too small a size: %v", err)
	}
}

func TestRoutineRequestsKeepTheirProportions(t *testing.T) {
	var tr traffic
	shares := map[string]float64{"chat": 0.7, "search": 0.25, "batch": 0.05}
	tr.routine(700, class("chat"))
	tr.routine(250, class("search"))
	tr.routine(50, class("batch"))
	records, m := tr.draw(t, Options{Size: 100})
	for name, share := range shares {
		n := count(records, func(r *format.Record) bool { return r.Class == name })
		if math.Abs(float64(n)-100*share) > 1 || m.Corpus.Shares["class "+name] != float64(n)/100 || m.Source.Shares["class "+name] != share {
			t.Errorf("%s: %d of 100, manifest %v and %v", name, n, m.Source.Shares, m.Corpus.Shares)
		}
	}
}

func TestLongInputsAreIn(t *testing.T) {
	var tr traffic
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 400 {
		// All in one stratum, so that only the rule for long inputs can ensure them.
		tr.ask(filler.Text(12, uint64(i)), func(r *format.Record, _ map[string]any) { r.PromptTokens = new(520 + random.IntN(500)) })
	}
	for seed := range uint64(10) {
		records, m := tr.draw(t, Options{Size: 60, Seed: seed})
		if n := count(records, func(r *format.Record) bool { return *r.PromptTokens >= m.Rules.LongPromptTokens }); n < 3 || m.Rules.LongPromptTokens < 970 {
			t.Errorf("seed %d: %d prompts of %d tokens or more", seed, n, m.Rules.LongPromptTokens)
		}
	}
}

func TestDuplicatesGoAndDifferentQuestionsUnderOneSystemPromptStay(t *testing.T) {
	var tr traffic
	letter := filler.Text(150, 3)
	for i := range 10 {
		tr.ask("where is my order")
		tr.ask(fmt.Sprintf("%s Regards, customer %d", letter, i))
	}
	tr.ask("Where is my order?")
	tr.routine(30)

	records, m := tr.draw(t, Options{Size: 100})
	if len(records) != 32 || m.LeftOut.Duplicates+m.LeftOut.NearDuplicates != 19 || m.LeftOut.NearDuplicates < 10 {
		t.Errorf("%d records, left out %+v", len(records), m.LeftOut)
	}
	if len(m.Warnings) != 1 || !strings.Contains(m.Warnings[0], "only 32 requests") {
		t.Errorf("warnings %q", m.Warnings)
	}
	if records, _ := tr.draw(t, Options{Size: 100, Similarity: 1}); len(records) != 42 {
		t.Errorf("with exact duplicates only: %d records", len(records))
	}
}

func TestNoSessionGetsMoreThanItsShare(t *testing.T) {
	var tr traffic
	busy := func(r *format.Record) bool { return r.Session == "busy" }
	tr.routine(300, func(r *format.Record, _ map[string]any) { r.Session = "busy" })
	tr.routine(100)
	if records, _ := tr.draw(t, Options{Size: 50}); len(records) != 50 || count(records, busy) != 5 {
		t.Errorf("%d of %d records are one session's", count(records, busy), len(records))
	}
}

func TestTheSeedFixesTheCorpusAndTimesAreDropped(t *testing.T) {
	var tr traffic
	tr.routine(200)
	records, first := tr.draw(t, Options{Size: 20, Seed: 1})
	_, again := tr.draw(t, Options{Size: 20, Seed: 1})
	_, other := tr.draw(t, Options{Size: 20, Seed: 2})
	if first.Hash != again.Hash || first.Hash == other.Hash || first.SourceHash != other.SourceHash {
		t.Errorf("hashes %s, %s and %s", first.Hash, again.Hash, other.Hash)
	}
	for i, r := range records {
		if r.Clock != "none" || r.Arrival != int64(i) {
			t.Fatalf("record %d arrives at %d on clock %s", i, r.Arrival, r.Clock)
		}
	}
}

func TestRejectedTextsAreLeftOutEvenIfTheyAreBoundaryCases(t *testing.T) {
	var tr traffic
	tr.routine(10)
	secret := filler.Text(2000, 9)
	rejected := tr.ask(secret)
	records, m := tr.draw(t, Options{Size: 10, Exclude: map[string]bool{review.ID(secret): true}})
	if holds(records, rejected) || m.LeftOut.Excluded != 1 || len(m.Warnings) != 0 {
		t.Errorf("left out %+v, warnings %q", m.LeftOut, m.Warnings)
	}
	for want, exclude := range map[string]map[string]bool{
		"1 of the 2 texts": {review.ID(secret): true, review.ID("not there"): true},
		"1 of the 1 texts": {review.ID("not there"): true},
	} {
		if _, _, err := tr.build(Options{Size: 10, Exclude: exclude}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRawTextIsRefusedUnlessAllowed(t *testing.T) {
	var tr traffic
	tr.routine(5)
	tr.ask("in the clear", func(r *format.Record, _ map[string]any) { r.Mode = "raw" })
	if _, _, err := tr.build(Options{Size: 3}); !errors.Is(err, ErrRaw) {
		t.Errorf("got %v", err)
	}
	if records, _ := tr.draw(t, Options{Size: 3, AllowRaw: true}); len(records) != 3 {
		t.Errorf("%d records", len(records))
	}
}

func TestSketchesEstimateSimilarity(t *testing.T) {
	common := filler.Text(900, 1)
	// 898 runs in common, of 1,098.
	got := newSketch(common + " " + filler.Text(100, 2)).similarity(newSketch(common + " " + filler.Text(100, 3)))
	if math.Abs(got-898.0/1098) > 0.1 {
		t.Errorf("similarity %.2f", got)
	}
	for _, pair := range [][2]string{{"yes", "no"}, {"?", "!"}, {"", "hello"}, {"what is 2 plus 2", "what is 3 plus 5"}} {
		if got := newSketch(pair[0]).similarity(newSketch(pair[1])); got > 0.5 {
			t.Errorf("%q: similarity %.2f", pair, got)
		}
	}
}
