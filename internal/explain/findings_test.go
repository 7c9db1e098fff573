package explain

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/inspect"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/filler"
)

// A fault is traffic, and a deployment, that can be mended.
type fault struct {
	kind, role     string
	client         client
	server, mended sim.Config
	options        Options
}

func chat(habit func(*turn)) client {
	return client{sessions: 10, turns: 7, system: 600, question: 120, habit: habit}
}

func oneOffs(habit func(*turn)) client {
	return client{sessions: 50, turns: 1, system: 500, question: 200, habit: habit}
}

var faults = map[string]fault{
	"clock":          {kind: VolatilePrefix, role: "system", client: oneOffs(stamp(0, clock))},
	"clock-in-chats": {kind: VolatilePrefix, role: "system", client: chat(stamp(0, clock))},
	"id":             {kind: VolatilePrefix, role: "system", client: oneOffs(stamp(0, id))},
	"counter-midway": {kind: VolatilePrefix, role: "system", client: oneOffs(stamp(1500, func(t *turn) string { return fmt.Sprint(" Request ", t.sent) }))},
	"clock-before-examples": {kind: VolatilePrefix, role: "system", client: oneOffs(func(t *turn) {
		t.system, t.history = "Answer briefly.", append([]object{say("user", prose(300, 1)), say("assistant", prose(200, 2))}, t.history...)
		stamp(0, clock)(t)
	})},
	"context-before-history": {kind: VolatilePrefix, role: "system", client: chat(func(t *turn) {
		if context := prose(10+t.IntN(30), t.Uint64()); t.mended {
			t.history = append(t.history, say("user", context))
		} else {
			t.system += context
		}
	})},
	"shuffled-tools":      {kind: ToolsChanged, role: "tools", client: chat(tools(shuffled))},
	"shuffled-tools-once": {kind: ToolsChanged, role: "tools", client: oneOffs(tools(shuffled))},
	"some-tools": {kind: ToolsChanged, role: "tools", client: chat(tools(func(t *turn, all []object) []object {
		return slices.DeleteFunc(all, func(object) bool { return t.IntN(3) == 0 })
	}))},
	"window":        {kind: HistoryRewritten, role: "user", client: chat(window(5))},
	"narrow-window": {kind: HistoryRewritten, role: "user", client: chat(window(3))},
	"masking": {kind: HistoryRewritten, role: "user", client: chat(func(t *turn) {
		for i := 0; !t.mended && i < len(t.history)-5; i += 2 {
			t.history[i] = say("user", "(left out)")
		}
	})},
	"reasoning": {kind: HistoryRewritten, role: "assistant", server: sim.Config{Reasoning: true}, client: chat(func(t *turn) {
		for i, m := range t.history {
			t.history[i] = say(m["role"].(string), fmt.Sprint(m["content"]))
		}
	})},
	"prefix-under-a-block": {kind: TooShort, role: "system", client: oneOffs(nil), server: sim.Config{BlockSize: 1024}, options: Options{BlockSize: 1024}},
	"large-blocks":         {kind: TooShort, client: chat(nil), server: sim.Config{BlockSize: 512}},
	"small-cache":          {kind: Evicted, client: chat(nil), server: sim.Config{CacheTokens: 4096, MaxModelLen: 4096}},
	"small-cache-told":     {kind: Evicted, client: chat(nil), server: sim.Config{CacheTokens: 4096, MaxModelLen: 4096}, options: Options{CacheTokens: 4096}},
	"round-robin":          {kind: OtherReplica, client: chat(roundRobin)},
}

var replicaHeader = capture.Config{ReplicaHeader: "X-Pod"}

// saving records a fault, and returns its trace and what mending it saves.
func (f fault) saving(t *testing.T, name string, cfg capture.Config) (string, int) {
	f.client.class = name
	trace, before := lab{t: t, server: f.server, capture: cfg, seed: uint64(len(name))}.record(f.client)
	_, after := lab{t: t, server: f.mended, mended: true, seed: uint64(len(name))}.record(f.client)
	return trace, before[name] - after[name]
}

func checkFinding(t *testing.T, r *Result, class string, f fault, saved int) Finding {
	t.Helper()
	i := slices.IndexFunc(r.Findings, func(found Finding) bool { return *found.Class == class })
	if i < 0 {
		t.Fatalf("%s has no finding; mending saves %d tokens, and the causes are %+v", class, saved, r.Causes)
	}
	found := r.Findings[i]
	off := float64(found.TokensLost)/float64(saved) - 1
	t.Logf("%v; %+.1f%% off the %d saved", found, 100*off, saved)
	if found.Kind != f.kind || f.role != "" && found.Role != f.role || math.Abs(off) > 0.2 {
		t.Errorf("want %s at %s, and %d tokens: %v", f.kind, f.role, saved, r.Findings)
	}
	return found
}

func TestEachFaultIsNamedWithWhatMendingItSaves(t *testing.T) {
	for name, f := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			trace, saved := f.saving(t, name, replicaHeader)
			r := explained(t, loaded(t, trace), f.options)
			found := checkFinding(t, r, name, f, saved)
			proven := name == "round-robin" || name == "small-cache-told"
			if found.Certain != proven || strings.Contains(found.Advice, "likely") == proven || found.Quote != nil {
				t.Errorf("certain is %v: %s", found.Certain, found.Advice)
			}
			if len(r.Findings) > 1 && 10*r.Findings[1].TokensLost > saved {
				t.Errorf("a second finding: %v", r.Findings)
			}
		})
	}
}

func TestFaultsInOneTraceAreToldApart(t *testing.T) {
	t.Parallel()
	var clients []client
	mixed := []string{"clock-in-chats", "id", "shuffled-tools", "window", "round-robin"}
	for _, name := range mixed {
		c := faults[name].client
		c.class = name
		clients = append(clients, c)
	}
	clean := chat(nil)
	clean.class = "clean"
	trace, before := lab{t: t, capture: replicaHeader}.record(append(clients, clean)...)
	_, after := lab{t: t, mended: true}.record(append(clients, clean)...)
	traces, saved := []string{trace}, map[string]int{}
	for _, name := range mixed {
		saved[name] = before[name] - after[name]
	}
	// These need servers of their own.
	for _, name := range []string{"small-cache", "large-blocks"} {
		trace, saved[name] = faults[name].saving(t, name, capture.Config{Source: name})
		traces = append(traces, trace)
	}
	r := explained(t, loaded(t, traces...), Options{})
	for name := range saved {
		checkFinding(t, r, name, faults[name], saved[name])
	}
	for _, f := range r.Findings {
		if *f.Class == "clean" {
			t.Errorf("the clean class is blamed: %v", f)
		}
	}
}

func TestTextMakesAFindingCertainAndQuotesNoValue(t *testing.T) {
	secret := func(t *turn) string { return "password: hunter2hunter2 ticket Zebra" + id(t) }
	all := map[string]fault{
		"secret": {kind: VolatilePrefix, role: "system", client: oneOffs(stamp(0, secret))},
		// Lengths cannot show this one.
		"in-a-question": {kind: VolatilePrefix, role: "user", client: oneOffs(func(t *turn) {
			stamp(0, clock)(t)
			t.history[0], t.system = say("user", t.system+t.history[0]["content"].(string)), ""
		})},
	}
	for _, name := range []string{"clock-in-chats", "clock-before-examples", "shuffled-tools", "window"} {
		all[name] = faults[name]
	}
	all["of-some-users"] = fault{kind: VolatilePrefix, role: "system", client: oneOffs(stamp(0, func(t *turn) string {
		return []string{"Patient: Zebra, who has gout,", "Patient: Okapi, who has mumps,"}[t.sent/4%2] + " at " + clock(t)[14:]
	}))}
	quotes := map[string]string{
		"redact/clock-in-chats": "Current time: 0000-00-00 00:00:00", "redact/in-a-question": "Current time: 0000-00-00 00:00:00",
		"raw/clock-in-chats": "xxxxxxx xxxx: 0000-00-00 00:00:00",
	}
	for _, mode := range []string{"raw", "redact"} {
		for name, f := range all {
			t.Run(mode+"/"+name, func(t *testing.T) {
				t.Parallel()
				trace, saved := f.saving(t, name, capture.Config{Mode: mode})
				r := explained(t, loaded(t, trace), Options{})
				found, output := checkFinding(t, r, name, f, saved), string(must(json.Marshal(r)))
				if !found.Certain || !strings.Contains(found.Advice, quotes[mode+"/"+name]) || regexp.MustCompile("hunter|Zebra|Okapi|gout|mumps").MatchString(output) {
					t.Errorf("certain is %v: %s", found.Certain, found.Advice)
				}
			})
		}
	}
}

func checkClean(t *testing.T, r *Result) {
	t.Helper()
	uncached := r.PromptTokens - r.Causes.Cached
	t.Logf("%d uncached tokens: %+v, %v", uncached, r.Causes, r.Findings)
	if len(r.Findings) > 0 && 50*r.Findings[0].TokensLost > uncached {
		t.Errorf("of %d uncached tokens: %v", uncached, r.Findings)
	}
}

// benchmark sends a made-up history.
func benchmark(t *turn, text func(words int) string) {
	t.history = []object{say("user", text(60)), say("assistant", text(40)), say("user", text(60)), say("assistant", text(40)), say("user", text(60))}
	t.fields["min_tokens"], t.fields["max_tokens"] = 40, 40
}

func TestNobodyIsBlamedForCleanTraffic(t *testing.T) {
	many := func(habit func(*turn)) client {
		return client{sessions: 300, turns: 1, system: 100, question: 100, habit: habit}
	}
	for name, c := range map[string]client{
		"chats":            chat(nil),
		"short-chats":      {sessions: 40, turns: 5, system: 30, question: 12},
		"fixed-tools":      chat(tools(func(_ *turn, all []object) []object { return all })),
		"unrelated":        many(func(t *turn) { t.system = "" }),
		"of-one-length":    many(func(t *turn) { t.system, t.history[0] = "", say("user", "Sum this up: "+prose(300, t.Uint64())) }),
		"own-system":       many(func(t *turn) { t.system = prose(200+t.IntN(200), t.Uint64()) }),
		"value-at-the-end": many(func(t *turn) { t.system += clock(t) }),
		"own-salts":        many(func(t *turn) { t.fields["cache_salt"] = id(t) }),
		"retrieved": many(func(t *turn) {
			for range 3 {
				document := t.Uint64N(40)
				t.system += prose(60+int(document), document)
			}
		}),
		"chosen-examples": many(func(t *turn) {
			t.history = append([]object{say("user", prose(10+t.IntN(10), t.Uint64())), say("assistant", prose(20+t.IntN(60), t.Uint64()))}, say("user", prose(10+t.IntN(10), t.Uint64())))
		}),
		"of-fixed-lengths": many(func(t *turn) {
			benchmark(t, func(n int) (text string) {
				for range n {
					text += fmt.Sprint(1000+t.IntN(9000), " ")
				}
				return text
			})
		}),
		"of-like-lengths": many(func(t *turn) { benchmark(t, func(n int) string { return filler.Text(n, t.Uint64()) }) }),
		"own-replies": chat(func(t *turn) {
			for i := 1; i < len(t.history); i += 2 {
				t.history[i] = say("assistant", prose(30, uint64(t.session<<8|i)))
			}
		}),
	} {
		for _, mode := range []string{"shape", "raw"} {
			t.Run(name+"/"+mode, func(t *testing.T) {
				t.Parallel()
				c.class = "clean"
				trace, _ := lab{t: t, capture: capture.Config{Mode: mode}}.record(c)
				w := loaded(t, trace)
				checkClean(t, explained(t, w, Options{}))
				if w.Sessions < c.sessions*98/100 || w.Sessions > c.sessions {
					t.Errorf("%d sessions, want %d", w.Sessions, c.sessions)
				}
			})
		}
	}
}

func TestWhatTheTraceCannotShowIsUnexplained(t *testing.T) {
	t.Parallel()
	for name, l := range map[string]lab{"--replica-header": {}, "no hit at all": {server: sim.Config{BlockSize: 4096}}} {
		l.t = t
		c := chat(func(t *turn) { t.replica = t.IntN(3) })
		c.class = "chat"
		trace, _ := l.record(c)
		r := explained(t, loaded(t, trace), Options{})
		if len(r.Findings) > 0 || 4*r.Causes.Unexplained < r.PromptTokens-r.Causes.Cached || !strings.Contains(strings.Join(r.Warnings, ""), name) {
			t.Errorf("%s: %+v, %v, %q", name, r.Causes, r.Findings, r.Warnings)
		}
	}
}

func TestAChangeThatTheTemplateDropsCostsNothing(t *testing.T) {
	t.Parallel()
	c := chat(tools(shuffled))
	c.class = "agents"
	trace, _ := lab{t: t, server: sim.Config{IgnoreTools: true}}.record(c)
	checkClean(t, explained(t, loaded(t, trace), Options{}))
}

func TestClientsThatRewriteTheirHistoryHaveSessions(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"clock-in-chats", "context-before-history", "window", "narrow-window", "masking"} {
		c := faults[name].client
		c.class = name
		trace, _ := lab{t: t}.record(c)
		p := inspect.Describe(loaded(t, trace), nil)
		t.Logf("%s: %d sessions for %d", name, p.Sessions, c.sessions)
		// A second turn has only two lengths to be known by.
		if p.Sessions < c.sessions || p.Sessions > c.sessions+3 || *p.Turns.Max != float64(c.turns) {
			t.Errorf("%s: %d sessions of up to %v turns, want %d of %d", name, p.Sessions, *p.Turns.Max, c.sessions, c.turns)
		}
	}
}

func TestAWindowIsExplainedByWhatCameBefore(t *testing.T) {
	t.Parallel()
	c := faults["clock"].client
	c.class = "rag"
	trace, _ := lab{t: t}.record(c)
	r := explained(t, loaded(t, trace), Options{Requests: []int{47, 48, 49}})
	if r.Requests != 3 || len(r.Findings) != 1 || r.Findings[0].Requests != 3 {
		t.Errorf("%d requests, %v", r.Requests, r.Findings)
	}
}

func publicData(t *testing.T, name string) string {
	dir := os.Getenv("TOKENTAPE_TEST_DATA")
	if dir == "" {
		t.Skip("set TOKENTAPE_TEST_DATA to the folder that holds " + name)
	}
	return filepath.Join(dir, name)
}

func TestTauBenchHasNoFinding(t *testing.T) {
	t.Parallel()
	tasks := gjson.ParseBytes(must(os.ReadFile(publicData(t, "taubench_airline_gpt4o_first50.json")))).Array()
	var clients []client
	for _, task := range tasks {
		var messages []object
		var ends []int
		for i, m := range task.Get("traj").Array() {
			if messages = append(messages, maps.Clone(m.Value().(object))); m.Get("role").Str == "assistant" {
				ends = append(ends, i)
			}
		}
		clients = append(clients, client{class: "airline", sessions: 1, turns: len(ends), question: 4, habit: func(t *turn) {
			t.history = messages[:ends[t.number]]
		}})
	}
	trace, _ := lab{t: t, server: sim.Config{CacheTokens: 1 << 22}}.record(clients...)
	checkClean(t, explained(t, loaded(t, trace), Options{}))
}

func TestImportedTracesAddUpAndSayWhatTheyCannotTell(t *testing.T) {
	t.Parallel()
	for name, warning := range map[string]string{
		"mooncake_conversation_trace.jsonl": "cannot tell changed tokens from new ones",
		"weka_trace_0002.json":              "every hit and miss here is modelled",
		"azure_2023_code.csv":               "cannot tell what they shared",
	} {
		w := loaded(t, publicData(t, name))
		r, p := explained(t, w, Options{}), inspect.Describe(w, nil)
		if r.PromptTokens != *p.PromptTokens || r.Basis != Modelled || len(r.Findings) > 0 || !strings.Contains(strings.Join(r.Warnings, ""), warning) {
			t.Errorf("%s: %d of %d tokens, %d findings, %q", name, r.PromptTokens, *p.PromptTokens, len(r.Findings), r.Warnings)
		}
	}
}

func TestAPrefixThatIsStillBeingComputedIsInFlight(t *testing.T) {
	var all records
	for i, cached := range []int{0, 0, 0, 1024} {
		all = append(all, &format.Record{
			V: 2, ID: uuid.New(), Kind: "request", Clock: "relative", Arrival: int64(i) * 400_000, API: "chat", Mode: "shape", Outcome: "ok",
			Prefix:       &format.Prefix{BlockSize: 512, IDs: []uint64{1, 2, uint64(10 + i)}},
			PromptTokens: new(1536), CachedTokens: &cached, TTFTMillis: new(1000.0), E2EMillis: new(2000.0),
		})
	}
	r := explained(t, must(workload.Load(t.Context(), all)), Options{BlockSize: 16})
	if want := (Causes{Cached: 1024, New: 3072, InFlight: 2048}); r.Causes != want || len(r.Findings) > 0 {
		t.Errorf("%+v, want %+v", r.Causes, want)
	}
}

func TestProxiesStandForReplicasUnlessTheyHitOnEachOther(t *testing.T) {
	for shared, want := range map[bool]Causes{false: {OtherReplica: 20 * 1024}, true: {Cached: 20 * 1024}} {
		var all records
		for i := range 40 {
			r := &format.Record{
				V: 2, ID: uuid.New(), Kind: "request", Arrival: int64(i), API: "chat", Mode: "shape", Source: fmt.Sprint(i % 2), Class: "a",
				Prefix: &format.Prefix{BlockSize: 512, IDs: []uint64{uint64(i / 2), 1, uint64(i)}}, PromptTokens: new(1536), CachedTokens: new(0),
			}
			if shared && i%2 == 1 {
				r.CachedTokens = new(1024)
			}
			all = append(all, r)
		}
		want.New = 40*1536 - 20*1024
		if r := explained(t, must(workload.Load(t.Context(), all)), Options{}); r.Causes != want {
			t.Errorf("with one cache %v: %+v, want %+v", shared, r.Causes, want)
		}
	}
}
