//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/internal/workload/filler"
)

// converseInTurns sends each turn of a session to the next proxy. The session is
// held together by its history alone, by a header too, or by response ids.
func converseInTurns(t *testing.T, session, turns int, proxies []*captureProcess) {
	type object = map[string]any
	system, previous := filler.Text(200, 1), ""
	messages := []object{{"role": "system", "content": system}}
	for turn := range turns {
		question := filler.Text(50, uint64(100*(session+1)+turn))
		messages = append(messages, object{"role": "user", "content": question})
		path, body := "/v1/chat/completions", object{"messages": messages, "max_tokens": 20}
		if session%3 == 2 {
			path, body = "/v1/responses", object{"instructions": system, "input": question, "max_output_tokens": 20}
			if previous != "" {
				body["previous_response_id"] = previous
			}
		}
		body["model"] = sim.DefaultModel
		text, _ := json.Marshal(body)
		r, _ := http.NewRequest(http.MethodPost, proxies[(session+turn)%len(proxies)].url+path, bytes.NewReader(text))
		if r.Header.Set("Content-Type", "application/json"); session%3 == 1 {
			r.Header.Set("X-Session-Id", fmt.Sprint("user", session))
		}
		r.Close = true
		resp, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		reply, _ := io.ReadAll(resp.Body)
		if resp.Body.Close(); resp.StatusCode != http.StatusOK {
			t.Fatalf("%s answered %s", path, reply)
		}
		previous = gjson.GetBytes(reply, "id").String()
		messages = append(messages, object{"role": "assistant", "content": gjson.GetBytes(reply, "choices.0.message.content").String()})
	}
}

// capturedByReplicas has a proxy for each key, and returns what inspect makes of all their traces.
func capturedByReplicas(t *testing.T, mode string, keys ...string) gjson.Result {
	simulator := sim.New(sim.Config{Instant: true})
	defer simulator.Close()
	upstream := httptest.NewServer(simulator)
	defer upstream.Close()
	var proxies []*captureProcess
	args := []string{"inspect", "--json"}
	for i, key := range keys {
		dir := t.TempDir()
		proxies = append(proxies, startCapture(t, dir, []string{"TOKENTAPE_KEY=" + strings.Repeat(key, 32)},
			"--upstream", upstream.URL, "--mode", mode, "--source", fmt.Sprint("replica", i), "--format", "jsonl"))
		args = append(args, dir)
	}
	for session := range 6 {
		converseInTurns(t, session, 2+session, proxies)
	}
	for _, p := range proxies {
		if log, code := p.stop(syscall.SIGTERM); code != 0 {
			t.Fatal(log)
		}
	}
	out, err := exec.Command("tokentape", args...).Output()
	if err != nil {
		t.Fatal(err)
	}
	return gjson.ParseBytes(out)
}

func TestTwoProxiesWithOneKeyRecordWhatOneWould(t *testing.T) {
	for _, mode := range []string{"shape", "redact"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			const figures = "{requests,sessions,session_requests,prefix_reuse,prompt_tokens,cached_share,skip_reasons}"
			one, two := capturedByReplicas(t, mode, "a1"), capturedByReplicas(t, mode, "a1", "a1")
			if one.Get("sessions").Int() != 6 || one.Get("prefix_reuse").Float() < 0.5 || len(two.Get("sources").Map()) != 2 {
				t.Errorf("the traffic is not as meant: %s", one)
			}
			if got, want := two.Get(figures).Raw, one.Get(figures).Raw; got != want {
				t.Errorf("two proxies gave %s\none gave %s", got, want)
			}
			if apart := capturedByReplicas(t, mode, "a1", "b2"); apart.Get("sessions").Int() <= 6 {
				t.Errorf("two keys gave %s", apart.Get(figures))
			}
		})
	}
}
