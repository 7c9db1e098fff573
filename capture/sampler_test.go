package capture

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/sanitize"
)

func fixedKey(letter string) sanitize.Key { return need(sanitize.ParseKey(strings.Repeat(letter, 32))) }

func TestSamplingKeepsWholeSessionsAndReplicasAgree(t *testing.T) {
	const sessions, turns = 12, 3
	var ids atomic.Int64
	upstream := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == chatPath {
			wellBehaved(w, r)
			return
		}
		fmt.Fprintf(w, `{"id":"resp_%d","object":"response","status":"completed","output":[{"type":"message","content":[{"type":"output_text","text":"hi"}]}]}`, ids.Add(1))
	}
	// In each case, only the thing named ties a session's turns together.
	for name, send := range map[string]func(g *rig, session string, turn int){
		"header": func(g *rig, session string, turn int) {
			g.chat(strings.Replace(plainRequest, "hello", strconv.Itoa(turn), 1), "X-Class", session, "X-Session-Id", session)
		},
		"body": func(g *rig, session string, turn int) {
			body := fmt.Sprintf(`{"session_id":%q,"messages":[{"role":"user","content":"%d"}]}`, session, turn)
			g.chat(compress("gzip", body), "X-Class", session, "Content-Encoding", "gzip")
		},
		"opening": func(g *rig, session string, turn int) {
			history := strings.Repeat(`,{"role":"assistant","content":"a"},{"role":"user","content":"b"}`, turn)
			g.chat(`{"messages":[{"role":"system","content":"s"},{"role":"user","content":"`+session+`"}`+history+`]}`, "X-Class", session)
		},
		"chain": func(g *rig, session string, turn int) {
			body := `{"input":"` + session + `"}`
			if turn > 0 {
				body = fmt.Sprintf(`{"input":"turn %d","previous_response_id":"resp_%d"}`, turn, ids.Load())
			}
			g.do(g.request(g.t.Context(), "/v1/responses", body, "X-Class", session))
		},
	} {
		t.Run(name, func(t *testing.T) {
			kept := func(key string) (names []string) {
				g := newRig(t, upstream, func(c *Config) { c.Sample, c.Key, c.ClassHeader = 0.5, fixedKey(key), "X-Class" })
				for i := range sessions * turns {
					send(g, strconv.Itoa(i/turns), i%turns)
				}
				for _, r := range g.records() {
					equal(t, "kind and rate", fmt.Sprintln(r.Kind, *r.SampleRate), "request 0.5\n")
					names = append(names, r.Class)
				}
				equal(t, "sampled out", g.metric(`tokentape_records_skipped_total{reason="sampled_out"}`), float64(sessions*turns-len(names)))
				equal(t, "no drops", strings.Contains(g.log.String(), "dropped=0"), true)
				slices.Sort(names)
				if whole := len(slices.Compact(slices.Clone(names))); len(names) != whole*turns || whole == 0 || whole == sessions {
					t.Errorf("kept turns of the sessions %v", names)
				}
				return names
			}
			first := kept("a")
			equal(t, "same choice with the same key", slices.Equal(first, kept("a")), true)
			equal(t, "same choice with another key", slices.Equal(first, kept("b")), false)
		})
	}
}

func TestSamplingKeepsItsShare(t *testing.T) {
	s, kept := need(newSampler(fixedKey("a"), 0.1)), 0
	for i := range 20_000 {
		if s.keeps(&observation{api: api.Chat, session: strconv.Itoa(i)}) {
			kept++
		}
	}
	if kept < 1850 || kept > 2150 {
		t.Errorf("kept %d of 20,000 at 10%%", kept)
	}
}

func TestChainsAreRememberedInBoundedMemory(t *testing.T) {
	s := need(newSampler(fixedKey("a"), 0.1))
	for i := range 2*chainMemory + 1 {
		s.remember(strconv.Itoa(i), true)
	}
	_, oldest := s.recall("0")
	_, lately := s.recall(strconv.Itoa(chainMemory))
	equal(t, "oldest, recent, entries", fmt.Sprint(oldest, lately, len(s.recent)+len(s.older)), fmt.Sprint(false, true, chainMemory+1))
}
