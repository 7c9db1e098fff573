package workload

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/trace"
)

// exchange is a request that takes a second, and how it should be linked.
// Requests are numbered from one, and zero is none.
type exchange struct {
	at              float64 // seconds
	history         string  // one word a message, starting with the user's
	reply           string  // empty if the request failed
	id              string
	session, parent int
	after           int // if it is not the parent
	sentBack        bool
}

func TestLinking(t *testing.T) {
	for name, exchanges := range map[string][]exchange{
		"interleaved": {
			{at: 0, history: "a", reply: "A"},
			{at: 1, history: "b", reply: "B", session: 1},
			{at: 3, history: "b B more", reply: "x", session: 1, parent: 2, sentBack: true},
			{at: 4, history: "a A more", reply: "x", parent: 1, sentBack: true},
		},
		"edited reply": {
			{at: 0, history: "a", reply: "A"},
			{at: 2, history: "a trimmed more", reply: "x", parent: 1},
		},
		"lost record": {
			{at: 0, history: "a", reply: "A"},
			{at: 9, history: "a A b B c", reply: "C", parent: 1, sentBack: true},
		},
		"same opening and different replies": {
			{at: 0, history: "hi", reply: "A"},
			{at: 1, history: "hi", reply: "B", session: 1},
			{at: 3, history: "hi B x", reply: "x", session: 1, parent: 2, sentBack: true},
			{at: 4, history: "hi A x", reply: "x", parent: 1, sentBack: true},
		},
		"same opening and same reply": {
			{at: 0, history: "hi", reply: "A"},
			{at: 1, history: "hi", reply: "A", session: 1},
			{at: 3, history: "hi A x", reply: "x", parent: 1, sentBack: true},
			{at: 4, history: "hi A y", reply: "y", session: 1, parent: 2, sentBack: true},
		},
		"same opening before the recording": {
			{at: 0, history: "hi", reply: "A"},
			{at: 2, history: "hi A x", reply: "x", parent: 1, sentBack: true},
			{at: 4, history: "hi B y", reply: "y", session: 1},
		},
		"retries": {
			{at: 0, history: "a"},
			{at: 2, history: "a", reply: "A", after: 1},
			{at: 4, history: "a A b", parent: 2, sentBack: true},
			{at: 6, history: "a A b", parent: 2, after: 3, sentBack: true},
			{at: 8, history: "a A b", reply: "B", parent: 2, after: 4, sentBack: true},
			{at: 10, history: "a A b B c", reply: "C", parent: 5, sentBack: true},
		},
		"too late for a retry": {
			{at: 0, history: "a"},
			{at: 600, history: "a", reply: "A", session: 1},
		},
		"speaking on after a failure": {
			{at: 0, history: "a"},
			{at: 2, history: "a - b", reply: "B", parent: 1},
		},
		"regenerated reply and branches": {
			{at: 0, history: "a", reply: "A"},
			{at: 2, history: "a A b", reply: "B", parent: 1, sentBack: true},
			{at: 4, history: "a A b", reply: "C", parent: 1, sentBack: true},
			{at: 6, history: "a A b B d", reply: "x", parent: 2, sentBack: true},
			{at: 8, history: "a A b C d", reply: "x", parent: 3, sentBack: true},
			{at: 10, history: "a A edited", reply: "x", parent: 1, sentBack: true},
		},
		"parallel conversations under one id": {
			{at: 0, id: "s", history: "loaded", reply: "P"},
			{at: 2, id: "s", history: "left", reply: "L", after: 1},
			{at: 2.1, id: "s", history: "right", reply: "R", after: 1},
			{at: 4, id: "s", history: "right R go", reply: "x", parent: 3, sentBack: true},
			{at: 4.1, id: "s", history: "left L go", reply: "x", parent: 2, sentBack: true},
		},
		"ids outrank history": {
			{at: 0, id: "s", history: "a", reply: "A"},
			{at: 2, id: "t", history: "a A b", reply: "B", session: 1},
			{at: 4, id: "s", history: "summary", reply: "x", after: 1},
		},
	} {
		for _, mode := range []string{trace.ModeShape, trace.ModeRaw} {
			t.Run(name+"/"+mode, func(t *testing.T) { checkLinks(t, exchanges, mode) })
		}
	}
}

func checkLinks(t *testing.T, exchanges []exchange, mode string) {
	var all records
	for _, e := range exchanges {
		messages := []object{say("system", "Be brief.")}
		for i, word := range strings.Fields(e.history) {
			if word != "-" {
				messages = append(messages, say([]string{"user", "assistant"}[i%2], word))
			}
		}
		record := chat(object{"messages": messages})
		record.Arrival, record.E2EMillis, record.Session = int64(e.at*1e6), new(1000.0), e.id
		if e.reply == "" {
			record.Outcome, record.Status = trace.HTTPError, new(503)
		} else {
			record.Reply = must(json.Marshal(object{"choices": []object{say("assistant", e.reply)}}))
		}
		all = append(all, record)
	}
	requests := slices.Collect(load(t, all.in(mode)).All())
	for i, r := range requests {
		want := exchanges[i]
		if want.after == 0 {
			want.after = want.parent
		}
		got := want
		got.session, got.sentBack = r.Session.Index, r.ReplyAt > 0
		got.parent, got.after = r.Parent+1, r.After+1
		if got != want {
			t.Errorf("request %d:\n got %+v\nwant %+v", i+1, got, want)
		}
	}
}
