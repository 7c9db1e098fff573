package synth

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/trace/source"
	"github.com/tokentape/tokentape/internal/workload"
)

func like(t *testing.T, w *workload.Workload, requests int, seed uint64) (made records, l *Likeness) {
	l = must(must(Fit(t.Context(), w)).Write(requests, seed, made.add))
	return made, l
}

// measures are taken from a loaded trace, and owe nothing to the model.
type measures struct {
	prompts, replies stats.Distribution
	cached           []float64
	rate, turns      float64
}

func measure(w *workload.Workload, cacheSizes ...int) (m measures) {
	var prompts, replies stats.Sample
	var requests []cachemodel.Request
	for r := range w.Scan {
		prompts, replies = append(prompts, float64(r.PromptTokens)), append(replies, float64(r.OutputTokens))
		requests = append(requests, cachemodel.Request{Prompt: r.Path(workload.Variant{}).Prompt(), OutputTokens: r.OutputTokens})
	}
	for _, size := range cacheSizes {
		cache, cached := cachemodel.NewBounded(size, cachemodel.DefaultBlockSize), 0
		for _, r := range requests {
			hit, lease := cache.Admit(r)
			cache.Release(lease)
			cached += hit
		}
		m.cached = append(m.cached, float64(cached)/prompts.Sum())
	}
	m.prompts, m.replies, m.turns = prompts.Describe(), replies.Describe(), float64(w.Len())/float64(w.Sessions)
	m.rate = float64(w.Len()-1) / (w.Request(w.Len()-1).Arrival - w.Request(0).Arrival).Seconds()
	return m
}

func (m measures) resemble(t *testing.T, want measures) {
	t.Helper()
	for name, pair := range map[string][2]float64{
		"prompt p50": {*m.prompts.P50, *want.prompts.P50}, "prompt p95": {*m.prompts.P95, *want.prompts.P95},
		"reply p50": {*m.replies.P50, *want.replies.P50}, "reply p95": {*m.replies.P95, *want.replies.P95},
		"rate": {m.rate, want.rate}, "turns": {m.turns, want.turns},
	} {
		near(t, name, pair[0], pair[1], 0.05*pair[1])
	}
	for i, share := range m.cached {
		near(t, fmt.Sprint("cached share ", i), share, want.cached[i], 0.03)
	}
	if *m.prompts.Max > *want.prompts.Max {
		t.Errorf("a prompt has %.0f tokens, more than any of the source's", *m.prompts.Max)
	}
}

func TestLikeMooncake(t *testing.T) {
	const name = "mooncake_conversation_trace.jsonl"
	folder := os.Getenv("TOKENTAPE_TEST_DATA")
	if folder == "" {
		t.Skip("set TOKENTAPE_TEST_DATA to a folder that holds " + name)
	}
	file := must(source.Open(t.Context(), []string{filepath.Join(folder, name)}, nil))
	defer file.Close()
	w, sizes := must(workload.Load(t.Context(), file)), []int{1e6, 5e6, 20e6}
	want := measure(w, sizes...)
	for seed := range uint64(3) {
		made, _ := like(t, w, w.Len(), seed)
		got := measure(made.load(t), sizes...)
		t.Logf("seed %d: cached shares %.3f, beside %.3f", seed, got.cached, want.cached)
		got.resemble(t, want)
	}
	// A quarter as long, sessions think faster, and so only a cache that holds everything does the same.
	made, _ := like(t, w, w.Len()/4, 0)
	measure(made.load(t), 1e9).resemble(t, measure(w, 1e9))
}

// asBlocks leaves records their lengths, and the ids of blocks of a size that is not zero.
func asBlocks(t *testing.T, all records, size int) records {
	for r := range all.load(t).All() {
		record := *all[r.Index]
		record.Body, record.Reply, record.BodyState = nil, nil, trace.BodyAbsent
		if size > 0 {
			record.Prefix = &format.Prefix{BlockSize: size}
			for _, step := range r.Path(workload.Variant{}) {
				for len(record.Prefix.IDs) < step.End/size {
					record.Prefix.IDs = append(record.Prefix.IDs, step.Key+uint64(len(record.Prefix.IDs)))
				}
			}
		}
		defer func() { all[r.Index] = &record }() // the workload still reads the old one
	}
	return all
}

func oneSession() Traffic {
	traffic := chats(120)
	traffic.Turns = Fixed(120)
	return traffic
}

func TestLikeKeepsLengthsAndSharingOfEachKindOfTrace(t *testing.T) {
	completions := chats(400)
	completions.API, completions.Turns = api.Completions, Fixed(1)
	tenants := chats(1500)
	tenants.SharedPrefix, tenants.Prefixes = Fixed(384), 100
	for name, all := range map[string]records{
		"chats": written(t, chats(800)), "completions": written(t, completions), "one session": written(t, oneSession()),
		"block ids": asBlocks(t, written(t, tenants), 64), "lengths only": asBlocks(t, written(t, chats(1500)), 0),
	} {
		t.Run(name, func(t *testing.T) {
			w, sizes := all.load(t), []int{50e3, 200e3, 10e6}
			want := measure(w, sizes...)
			for _, requests := range []int{w.Len(), 2 * w.Len()} {
				made, said := like(t, w, requests, 1)
				got := made.load(t)
				near(t, "requests", float64(got.Len()), float64(requests), 0)
				measure(got, sizes...).resemble(t, want)
				if reuse := got.Reuse(); (reuse == nil) != (w.Reuse() == nil) || (reuse == nil) != (said.Synthetic.PrefixReuse == nil) {
					t.Error("one of them knows the reuse, and another does not")
				} else if reuse != nil {
					near(t, "the reuse that it reports", *said.Synthetic.PrefixReuse, *reuse, 0.01)
					near(t, "the source's", *said.Source.PrefixReuse, *w.Reuse(), 0.001)
				}
			}
		})
	}
}

func TestAShorterTraceHasTheSameRateAndSharing(t *testing.T) {
	w := written(t, chats(4000)).load(t)
	made, _ := like(t, w, 1000, 1)
	measure(made.load(t), 10e6).resemble(t, measure(w, 10e6))
}

// outlines has each run of three turns of a session, by what each added to the prompt.
func outlines(w *workload.Workload) map[[3]int]bool {
	found, growth := map[[3]int]bool{}, map[int][]int{}
	for r := range w.All() {
		if r.Parent != workload.None {
			steps := append(growth[r.Session.Index], r.PromptTokens-w.Request(r.Parent).PromptTokens)
			if growth[r.Session.Index] = steps; len(steps) >= 3 {
				found[[3]int(steps[len(steps)-3:])] = true
			}
		}
	}
	return found
}

func TestLikeHoldsNothingOfItsSource(t *testing.T) {
	for _, traffic := range []Traffic{chats(600), oneSession()} {
		all := written(t, traffic)
		var secrets []string
		for i, r := range all {
			r.Clock, r.Arrival = trace.ClockUTC, r.Arrival+1.7e15
			r.Class, r.Model, r.Source, r.KeyID = "secret-class", "secret-model", "secret-proxy", "secret-key"
			if i%20 == 0 {
				text := must(api.Chat.Parse(r.Body)).Messages[0].Parts[0].Text.Value
				secrets = append(secrets, r.ID.String(), r.Session, text[4:14])
			}
		}
		w := all.load(t)
		made, said := like(t, w, w.Len(), 0)
		text := string(must(json.Marshal(made)))
		for _, secret := range append(secrets, "secret", "utc") {
			if strings.Contains(text, `"`+secret) || len(secret) > 5 && strings.Contains(text, secret) {
				t.Errorf("it holds %q", secret)
			}
		}
		if made[0].Arrival != 0 || made[0].Class != "class-1" || said.Classes["class-1"] != "secret-class" {
			t.Errorf("it begins at %d with %q, of %v", made[0].Arrival, made[0].Class, said.Classes)
		}
		theirs, copied := outlines(w), 0
		for outline := range outlines(made.load(t)) {
			if theirs[outline] {
				copied++
			}
		}
		if len(theirs) < 100 || copied > 1 {
			t.Errorf("%d of the source's %d runs of turns are there", copied, len(theirs))
		}
	}
}

// Noise on the lengths would pass the test above, and still leave each session as it was.
func TestSessionsArePiecedTogetherFromOthers(t *testing.T) {
	r := round{Model: must(Fit(t.Context(), written(t, chats(1500)).load(t)))}
	r.draw(0, 0, r.Len())
	var later, kept float64
	for i, turn := range r.turns {
		if turn.parent != none {
			if later++; turn.parent == r.requests[i].parent {
				kept++
			}
		}
	}
	near(t, "the share of turns that follow the same one", kept/later, 0, 0.05)

	r = round{Model: must(Fit(t.Context(), written(t, oneSession()).load(t)))}
	r.draw(0, 0, r.Len())
	moved := 0.0
	for i, turn := range r.turns {
		if turn.gap != r.requests[i].gap {
			moved++
		}
	}
	near(t, "the share of a lone session's steps that moved", moved/120, 0.8, 0.15)
}

func TestLikeIsFixedByItsSeedAndKeepsAMissingClock(t *testing.T) {
	all := written(t, chats(100))
	for i, r := range all {
		r.Clock, r.Arrival = trace.ClockNone, int64(i)
	}
	w := all.load(t)
	a, said := like(t, w, 250, 1)
	b, _ := like(t, w, 250, 1)
	c, _ := like(t, w, 250, 2)
	if !reflect.DeepEqual(a, b) || a[0].ID == c[0].ID || string(a[0].Body) == string(c[0].Body) {
		t.Error("the seed does not fix the trace")
	}
	if clock := a.load(t).Clock; clock != trace.ClockNone || said.Synthetic.RequestRate != nil {
		t.Errorf("the clock is %s, and the rate %v", clock, said.Synthetic.RequestRate)
	}
}

func TestLikeDoesNotGrowWithItsLength(t *testing.T) {
	model := must(Fit(t.Context(), asBlocks(t, written(t, chats(200)), 512).load(t)))
	var heaps []float64
	n := 0
	must(model.Write(50_000, 0, func(*format.Record) error {
		if n++; n == 10_000 || n == 50_000 {
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			heaps = append(heaps, float64(memory.HeapAlloc))
		}
		return nil
	}))
	near(t, "the heap", heaps[1], heaps[0], 300e3)
}

func TestLongSessionsDoNotDriftFromTheSourcesLengths(t *testing.T) {
	agents := chats(600)
	agents.Turns, agents.MaxTokens = counts("10-30"), counts("exponential:300")
	// Without replies, the growth is the client's own text, as a tool's results are.
	r := round{Model: must(Fit(t.Context(), asBlocks(t, written(t, agents), 16).load(t)))}
	r.draw(0, 0, r.Len())
	var off stats.Sample
	for i, turn := range r.turns {
		if turn.depth >= 10 {
			off = append(off, math.Abs(float64(turn.prompt)/float64(r.requests[i].prompt)-1))
		}
	}
	near(t, "how far late turns are off", *off.Describe().Mean, 0, 0.04)
}
