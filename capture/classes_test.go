package capture

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/privacy/class"
)

func classFrom(from string) func(*Config) {
	return func(cfg *Config) { cfg.ClassFrom, cfg.ClassHeader, cfg.Key = from, "X-Team", fixedKey("k") }
}

func pseudonym(from, value string) string {
	return need(class.NewPseudonyms(fixedKey("k"))).Of(from, value)
}

func (g *rig) classes() string {
	var classes []string
	for _, r := range g.records() {
		classes = append(classes, r.Class)
	}
	return strings.Join(classes, ",")
}

func TestAKeyBecomesAClassAndIsKeptNowhere(t *testing.T) {
	const search, agents = "sk-Quokka1Quokka2", "sk-Wombat3Wombat4"
	names := filepath.Join(t.TempDir(), "names")
	if err := os.WriteFile(names, []byte(pseudonym(class.FromKey, search)+" search\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, mode := range []string{"shape", "redact", "raw"} {
		g := newRig(t, wellBehaved, classFrom(class.FromKey), func(cfg *Config) { cfg.Mode, cfg.ClassNames = mode, names })
		g.chat(plainRequest, "Authorization", "Bearer "+search)
		g.chat(plainRequest, "Authorization", "bearer  "+agents)
		g.chat(plainRequest, "X-Api-Key", agents)
		g.chat(plainRequest, "Api-Key", agents, "X-Team", "told")
		g.chat(plainRequest)
		other := pseudonym(class.FromKey, agents)
		equal(t, "the classes", g.classes(), "search,"+other+","+other+",told,")
		if kept := g.everythingKept(); regexp.MustCompile(`Quokka|Wombat|sk-`).MatchString(kept) || !strings.HasPrefix(other, "key-") {
			t.Errorf("%s mode keeps a part of a key: %s", mode, kept)
		}
	}
}

func TestAUserBecomesAClassWhateverTheirSession(t *testing.T) {
	g := newRig(t, wellBehaved, classFrom(class.FromUser))
	for _, field := range []string{
		`"user":"Quokka"`, `"safety_identifier":"Quokka"`, `"metadata":{"user_id":"Quokka_session_1"}`,
		`"metadata":{"user_id":"{\"device_id\":\"Quokka\",\"session_id\":\"2\"}"}`, `"user":7`, `"user":{"a":1}`,
	} {
		g.chat(`{` + field + `,` + plainRequest[1:])
	}
	equal(t, "the classes", g.classes(), strings.Repeat(pseudonym(class.FromUser, "Quokka")+",", 4)+pseudonym(class.FromUser, "7")+",")
	if strings.Contains(g.everythingKept(), "Quokka") {
		t.Error("the user is kept")
	}
}

func TestOnlyWellKnownClientsAreNamed(t *testing.T) {
	g := newRig(t, wellBehaved, classFrom(class.FromAgent))
	for _, agent := range []string{"AsyncOpenAI/Python 1.9", "claude-cli/2.1 (external, cli)", "Quokka/1.0", "litellm/1.7 OpenAI/Python", ""} {
		g.chat(plainRequest, "User-Agent", agent)
	}
	equal(t, "the classes", g.classes(), "openai-python,claude-code,other,litellm,")
}

func TestClassesAndReplicasAreBounded(t *testing.T) {
	upstream := func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("X-Api-Key")
		if w.Header().Set("X-Pod", "Quokka"+key); strings.HasPrefix(key, "guess") {
			w.Header().Del("X-Pod")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		wellBehaved(w, r)
	}
	g := newRig(t, upstream, classFrom(class.FromKey), func(cfg *Config) { cfg.ReplicaHeader = "X-Pod" })
	g.chat(plainRequest, "X-Api-Key", "guess")
	for i := range maxNames + 2 {
		g.chat(plainRequest, "X-Api-Key", fmt.Sprint(i%(maxNames+1)))
	}
	classes, replicas := map[string]int{}, map[string]int{}
	for _, r := range g.records() {
		classes[r.Class]++
		replicas[r.Replica]++
	}
	equal(t, "classes, with other", len(classes), maxNames+1)
	equal(t, "requests of other", classes[class.Other], 2)
	equal(t, "requests of the first key", classes[pseudonym(class.FromKey, "0")], 2)
	equal(t, "replicas, with none", len(replicas), maxNames+1)
	if kept := g.everythingKept(); strings.Contains(kept, "Quokka") || !strings.Contains(kept, "too many classes") || !strings.Contains(kept, "too many values") {
		t.Error("a replica's name is kept, or the log does not tell of the bounds")
	}
}
