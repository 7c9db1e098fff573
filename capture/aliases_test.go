package capture

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/api"
)

// twoNames serves "m" also as "alias", and "adapter" apart, and answers as vLLM does.
func twoNames(w http.ResponseWriter, r *http.Request) {
	switch asked := api.ModelOf([]byte(bodyOf(r))); {
	case r.Header.Get("X-Busy") != "":
		w.WriteHeader(http.StatusTooManyRequests)
	case asked == "adapter":
		_, _ = io.WriteString(w, strings.Replace(plainReply, `"m"`, `"adapter"`, 1))
	default:
		_, _ = io.WriteString(w, plainReply)
	}
}

func requestFor(model string) string { return strings.Replace(plainRequest, `"m"`, `"`+model+`"`, 1) }

// prompts numbers the stored requests, alike for those that a replay would take to share a prompt.
func (g *rig) prompts() string {
	numbers, seen := "", map[string]int{}
	for _, r := range g.records() {
		body := need(api.Chat.Parse(r.Body))
		prompt := r.Model + " " + body.Messages[0].Parts[0].Text.Value
		if seen[prompt] == 0 {
			seen[prompt] = len(seen) + 1
		}
		numbers += fmt.Sprint(seen[prompt])
	}
	return numbers
}

func TestAModelsNamesShareTheirPrompts(t *testing.T) {
	for _, mode := range []string{"shape", "redact", "raw"} {
		g := newRig(t, twoNames, func(cfg *Config) { cfg.Mode = mode }, modelList(func(w http.ResponseWriter, _ *http.Request) {
			listModels(w, "m", "alias", "adapter")
		}))
		g.chat(requestFor("alias"))
		g.chat(requestFor("m"))
		g.chat(requestFor("adapter"))
		g.chat(requestFor("alias"), "X-Busy", "1")
		g.chat(strings.Replace(plainRequest, `"model":"m",`, "", 1))
		equal(t, mode+" prompts", g.prompts(), "11211")
	}
}

func TestAnEchoedNameIsTheOnlyModelOfAnEngineThatIgnoresNames(t *testing.T) {
	for owner, want := range map[string]string{"sglang": "1123", "a gateway": "1234"} {
		g := newRig(t, echoing, modelList(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, `{"data":[{"id":"m","owned_by":%q}]}`, owner)
		}))
		for _, name := range []string{"default", "m", "m:one", "m:other"} {
			g.chat(requestFor(name))
		}
		equal(t, "prompts of "+owner, g.prompts(), want)
	}
}

func TestAnUnlistedNameInAReplyIsNotStored(t *testing.T) {
	g := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, strings.Replace(plainReply, `"m"`, `"/home/Jane/m.gguf"`, 1))
	})
	equal(t, "models", g.storedModels("m", "other"), "unserved unserved")
}

func TestAliasesAreBounded(t *testing.T) {
	s := &servedModels{aliases: map[string]string{}}
	for i := range 2 * maxModels {
		equal(t, "model", s.resolve(fmt.Sprint("alias", i), "m", credentials{}), "m")
	}
	equal(t, "remembered", len(s.aliases), maxModels)
}
