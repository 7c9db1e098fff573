package explain

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/internal/trace/source"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/filler"
	"github.com/tokentape/tokentape/sanitize"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type object = map[string]any

func say(role, text string) object { return object{"role": role, "content": text} }

// prose is about so many words, in sentences, and the same for a seed.
func prose(words int, seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 1))
	var sentences []string
	for words > 0 {
		n := 4 + random.IntN(14)
		sentences, words = append(sentences, filler.Text(min(n, words), random.Uint64())+"."), words-n
	}
	return strings.Join(sentences, " ")
}

// A turn is a request that a client is about to send, and may change.
type turn struct {
	*rand.Rand
	session, number, sent int
	mended                bool

	system  string
	history []object // ends with the question
	fields  object
	replica int
}

// A client holds conversations, which take turns.
type client struct {
	class           string
	sessions, turns int
	system          int // words
	question        int // words, at most
	habit           func(*turn)
}

// A lab is simulators behind a router and a proxy.
type lab struct {
	t       *testing.T
	server  sim.Config
	capture capture.Config
	mended  bool
	seed    uint64
}

// record returns the folder of the trace, and each class's uncached tokens as the servers told them.
func (l lab) record(clients ...client) (string, map[string]int) {
	l.server.Instant = true
	var replicas []*sim.Server
	for range 3 {
		replicas = append(replicas, sim.New(l.server))
		defer replicas[len(replicas)-1].Close()
	}
	router := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Pod", "pod-"+r.Header.Get("X-To"))
		replicas[len(r.Header.Get("X-To"))].ServeHTTP(w, r)
	}))
	defer router.Close()
	cfg := l.capture
	cfg.Upstream, cfg.Out, cfg.ClassHeader = router.URL, l.t.TempDir(), "X-Class"
	cfg.Key, cfg.Logger, cfg.Encodings = must(sanitize.ParseKey(strings.Repeat("k", 32))), slog.New(slog.DiscardHandler), []format.Encoding{format.Zstd}
	proxy := must(capture.New(cfg))
	front := httptest.NewServer(proxy)

	random, uncached, histories, sent := rand.New(rand.NewPCG(l.seed, 2)), map[string]int{}, map[[2]int][]object{}, 0
	for number := range slices.MaxFunc(clients, func(a, b client) int { return a.turns - b.turns }).turns {
		var due [][2]int
		for i, c := range clients {
			for session := 0; number < c.turns && session < c.sessions; session++ {
				due = append(due, [2]int{i, session})
			}
		}
		random.Shuffle(len(due), func(a, b int) { due[a], due[b] = due[b], due[a] })
		for _, who := range due {
			c := clients[who[0]]
			histories[who] = append(histories[who], say("user", prose(c.question/4+random.IntN(c.question*3/4), random.Uint64())))
			sent++
			next := turn{
				Rand: rand.New(rand.NewPCG(random.Uint64(), 3)), session: who[1], number: number, sent: sent, mended: l.mended,
				system: prose(c.system, l.seed<<8|uint64(who[0])), history: slices.Clone(histories[who]),
				fields: object{"model": sim.DefaultModel, "min_tokens": 20, "max_tokens": 20 + random.IntN(60), "ignore_eos": true},
			}
			if c.habit != nil {
				c.habit(&next)
			}
			reply := l.send(front.URL, c.class, &next)
			uncached[c.class] += int(reply.Get("usage.prompt_tokens").Int() - reply.Get("usage.prompt_tokens_details.cached_tokens").Int())
			histories[who] = append(histories[who], reply.Get("choices.0.message").Value().(object))
		}
	}
	front.Close()
	if err := proxy.Close(); err != nil {
		l.t.Fatal(err)
	}
	return cfg.Out, uncached
}

func (l lab) send(url, class string, next *turn) gjson.Result {
	if next.fields["messages"] = next.history; next.system != "" {
		next.fields["messages"] = append([]object{say("system", next.system)}, next.history...)
	}
	request := must(http.NewRequestWithContext(l.t.Context(), http.MethodPost, url+"/v1/chat/completions", bytes.NewReader(must(json.Marshal(next.fields)))))
	request.Header = http.Header{"Content-Type": {"application/json"}, "X-Class": {class}, "X-To": {strings.Repeat("x", next.replica)}}
	response := must(http.DefaultClient.Do(request))
	defer response.Body.Close()
	body := must(io.ReadAll(response.Body))
	if response.StatusCode != http.StatusOK {
		l.t.Fatalf("%d: %s", response.StatusCode, body)
	}
	return gjson.ParseBytes(body)
}

func loaded(t *testing.T, paths ...string) *workload.Workload {
	records := must(source.OpenWith(t.Context(), paths, nil, source.Options{}))
	t.Cleanup(func() { records.Close() })
	return must(workload.Load(t.Context(), records))
}

// explained also checks that every token has one cause.
func explained(t *testing.T, w *workload.Workload, o Options) *Result {
	t.Helper()
	r := must(Explain(t.Context(), w, o))
	for _, c := range append(r.Classes, Class{Name: "all", PromptTokens: r.PromptTokens, Causes: r.Causes}) {
		sum := 0
		for _, tokens := range c.Causes.each() {
			if sum += *tokens; *tokens < 0 {
				t.Errorf("%s has negative causes: %+v", c.Name, c.Causes)
			}
		}
		if sum != c.PromptTokens {
			t.Errorf("the causes of %s add up to %d of %d tokens: %+v", c.Name, sum, c.PromptTokens, c.Causes)
		}
	}
	return r
}

func (f Finding) String() string {
	return fmt.Sprintf("%s in %s at %s token %d: %d tokens in %d requests, certain %v", f.Kind, *f.Class, f.Role, f.AtToken, f.TokensLost, f.Requests, f.Certain)
}

// stamp puts a value where it spoils the system prompt, or at the end of the question.
func stamp(after int, value func(*turn) string) func(*turn) {
	return func(t *turn) {
		if t.mended {
			last := len(t.history) - 1
			t.history[last] = say("user", t.history[last]["content"].(string)+"\n"+value(t))
			return
		}
		t.system = t.system[:after] + value(t) + "\n" + t.system[after:]
	}
}

func clock(t *turn) string {
	return fmt.Sprintf("Current time: 2026-03-31 %02d:%02d:%02d", 9+t.sent/500, t.sent*7/60%60, t.sent*7%60)
}

func id(t *turn) string {
	return fmt.Sprintf("%08x-%04x-4%03x-%04x-%012x", t.Uint32(), t.IntN(1<<16), t.IntN(1<<12), t.IntN(1<<16), t.IntN(1<<48))
}

func tools(choose func(t *turn, all []object) []object) func(*turn) {
	return func(t *turn) {
		var all []object
		for i := range 10 {
			function := object{"name": fmt.Sprint("tool_", i), "description": prose(40+10*i, uint64(i)), "parameters": object{"type": "object"}}
			all = append(all, object{"type": "function", "function": function})
		}
		if !t.mended {
			all = choose(t, all)
		}
		t.fields["tools"], t.fields["tool_choice"] = all, "none"
	}
}

func shuffled(t *turn, all []object) []object {
	t.Shuffle(len(all), func(a, b int) { all[a], all[b] = all[b], all[a] })
	return all
}

func window(messages int) func(*turn) {
	return func(t *turn) {
		if !t.mended {
			t.history = t.history[max(0, len(t.history)-messages):]
		}
	}
}

func roundRobin(t *turn) {
	if t.replica = t.session % 3; !t.mended {
		t.replica = t.sent % 3
	}
}
