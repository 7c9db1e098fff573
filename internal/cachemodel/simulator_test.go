package cachemodel_test

import (
	"bytes"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/sim"
)

// A passage is a prompt, as the simulator and as the model read it.
type passage struct {
	text  string
	steps cachemodel.Prompt
}

func (p passage) then(text string, tokens int) passage {
	step := cachemodel.Step{Key: mix.String(p.text + text), End: p.steps.Tokens() + tokens}
	return passage{p.text + text, append(slices.Clip(p.steps), step)}
}

// thenWords adds random words, each of which is one token to the simulator.
func (p passage) thenWords(random *rand.Rand, words int) passage {
	var text strings.Builder
	for range words {
		text.WriteByte(' ')
		for range 7 {
			text.WriteByte(byte('a' + random.IntN(26)))
		}
	}
	return p.then(text.String(), words)
}

func complete(t *testing.T, url, prompt string, outputTokens int) gjson.Result {
	t.Helper()
	body, err := json.Marshal(map[string]any{"model": sim.DefaultModel, "prompt": prompt, "max_tokens": outputTokens, "ignore_eos": true})
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.Post(url+"/v1/completions", "application/json", bytes.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%s, %v: %s", response.Status, err, reply)
	}
	return gjson.ParseBytes(reply)
}

func TestBoundedAgreesWithTheSimulatorUnderEviction(t *testing.T) {
	for _, cfg := range []sim.Config{{BlockSize: 16, CacheTokens: 2000}, {BlockSize: 4, CacheTokens: 900}, {BlockSize: 64, CacheTokens: 2560}} {
		cfg.Instant = true
		simulator := sim.New(cfg)
		defer simulator.Close()
		server := httptest.NewServer(simulator)
		defer server.Close()

		random := rand.New(rand.NewPCG(uint64(cfg.BlockSize), 0))
		bounded := cachemodel.NewBounded(cfg.CacheTokens, cfg.BlockSize)
		var unlimited cachemodel.Unlimited
		systems := []passage{{}, passage{}.thenWords(random, 70), passage{}.thenWords(random, 128)}
		conversations := make([]passage, 10)
		hits, losses := 0, 0
		for i := range 400 {
			conversation := &conversations[random.IntN(len(conversations))]
			if conversation.text == "" || conversation.steps.Tokens() > 600 {
				*conversation = systems[random.IntN(len(systems))]
			}
			prompt := conversation.thenWords(random, 1+random.IntN(120))
			outputTokens := 1 + random.IntN(40)
			reply := complete(t, server.URL, prompt.text, outputTokens)
			if counted := int(reply.Get("usage.prompt_tokens").Int()); counted != prompt.steps.Tokens() {
				t.Fatalf("request %d has %d tokens, and the test counted %d", i, counted, prompt.steps.Tokens())
			}

			request := cachemodel.Request{Prompt: prompt.steps, OutputTokens: outputTokens}
			*conversation = prompt
			if sendsReplyBack := random.IntN(4) > 0; sendsReplyBack {
				*conversation = prompt.then(reply.Get("choices.0.text").Str, outputTokens)
				request.ReplyKey = mix.String(conversation.text)
			}
			got, lease := bounded.Admit(request)
			bounded.Release(lease)
			if want := int(reply.Get("usage.prompt_tokens_details.cached_tokens").Int()); got != want {
				t.Fatalf("blocks of %d, request %d: a hit of %d, and the simulator's was %d", cfg.BlockSize, i, got, want)
			}

			hits += min(got, 1)
			if got < cachemodel.Hit(unlimited.Add(prompt.steps), prompt.steps.Tokens(), cfg.BlockSize) {
				losses++
			}
		}
		t.Logf("blocks of %d: %d requests had a hit, and %d lost tokens to eviction", cfg.BlockSize, hits, losses)
		if hits < 50 || losses < 50 {
			t.Error("that is too few to have tested much")
		}
	}
}
