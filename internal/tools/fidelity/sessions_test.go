package fidelity

import (
	"net/http"
	"slices"
	"testing"

	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/internal/workload"
)

// No request extends another, so only the ids can group them.
func TestSessionIDsSurviveCapture(t *testing.T) {
	const agent = "X-Claude-Code-Agent-Id"
	requests := []struct {
		header  http.Header
		body    object
		session int
	}{
		{header: http.Header{"X-Session-Id": {"a"}}, session: 0},
		{header: http.Header{"X-Session-Id": {"b"}}, session: 1},
		{body: object{"session_id": "a"}, session: 0},
		{body: object{"metadata": object{"session_id": "b"}}, session: 1},
		{header: http.Header{"X-Session-Id": {"a"}}, body: object{"session_id": "b"}, session: 0},
		{header: http.Header{"X-Thread": {"b"}, "X-Session-Id": {"a"}}, session: 1},
		{body: object{"user": "a", "prompt_cache_key": "a"}, session: 2},
		{header: http.Header{"X-Claude-Code-Session-Id": {"c"}}, session: 3},
		{header: http.Header{"X-Claude-Code-Session-Id": {"c"}, agent: {"1"}}, session: 4},
	}
	dir := record(t, newServer(t, sim.Config{}), func(c *client) {
		for _, r := range requests {
			if c.header = r.header; c.header == nil {
				c.header = http.Header{}
			}
			if r.body == nil {
				r.body = object{}
			}
			r.body["messages"] = []object{user(c.english(12))}
			c.send(chatPath, r.body)
		}
	})
	loaded := must(workload.Load(t.Context(), open(t, dir)))
	var got, want []int
	for i := range loaded.Len() {
		r := loaded.Request(i)
		got, want = append(got, r.Session.Index), append(want, requests[i].session)
	}
	if len(got) != len(requests) || !slices.Equal(got, want) {
		t.Fatalf("sessions are %v, want %v", got, want)
	}
	if loaded.Request(8).Session.RootIndex != loaded.Request(7).Session.Index {
		t.Error("a spawned conversation is not tied to the one that spawned it")
	}
}
