package compare

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/replay/result"
)

// answering makes a side of 100 requests whose replies come from a function.
func answering(repeats int, answer func(request, repeat int, reply *rundir.Reply) string) *Side {
	s := &Side{Rows: rowtable.New()}
	for repeat := range repeats {
		for n := range 100 {
			id := uuid.UUID{15: byte(n + 1)}
			s.Rows.Append(&result.Row{ID: id, Repeat: repeat, Result: result.Completed, Sent: new(0.0), E2E: new(10.0)})
			reply := rundir.Reply{ID: id, Repeat: repeat, FinishReason: "stop"}
			reply.Reply = []byte(`{"choices":[` + answer(n, repeat, &reply) + `]}`)
			s.Replies = append(s.Replies, reply)
		}
	}
	s.Record = evaluate.Run(result.Contract{}, s.Rows, nil, evaluate.Evidence{})
	return s
}

func saying(text string) string { return fmt.Sprintf(`{"content":%q}`, text) }

func calling(arguments string) string {
	return fmt.Sprintf(`{"tool_calls":[{"function":{"name":"find","arguments":%q}}]}`, arguments)
}

func gated(t *testing.T, base, next *Side, gate string) *Result {
	t.Helper()
	g, err := ParseGate(gate)
	if err != nil {
		t.Fatal(err)
	}
	r, err := Compare(base, next, Options{Gates: []Gate{g}})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestEachKindOfChangedReplyIsCountedAndCanFailAGate(t *testing.T) {
	base := answering(2, func(n, _ int, _ *rundir.Reply) string {
		if n < 20 {
			return calling(`{"a": 1, "b": 2}`)
		}
		return saying(fmt.Sprint("the answer is ", n))
	})
	next := answering(1, func(n, _ int, reply *rundir.Reply) string {
		switch {
		case n < 3:
			reply.InvalidJSON, reply.FinishReason = n < 2, "length"
			return calling(`{"a":`)
		case n < 20:
			return calling(`{"b":2,"a":1}`) // the same call
		case n == 50:
			return saying("something else entirely")
		case n < 27:
			return saying(fmt.Sprint("the answer is ", n+1))
		}
		return saying(fmt.Sprint("the answer is ", n))
	})
	for i, want := range []int{8, 3, 2, 3} {
		kind := replyChanges[i]
		r := gated(t, base, next, kind+">0.3%")
		if c := r.Replies.Changes[i]; math.Abs(c.Excess-float64(want)/100) > 1e-9 || *c.Base != 0 || r.Verdict != Fail {
			t.Errorf("%s: %+v, verdict %s", kind, c, r.Verdict)
		}
		if r := gated(t, base, next, fmt.Sprintf("%s>%d%%", kind, want+7)); r.Verdict != Pass {
			t.Errorf("%s within its limit: %s", kind, r.Verdict)
		}
	}
	r := gated(t, base, next, "answers>0%")
	if w := r.Replies.Worst; len(w) != worstShown || !strings.HasPrefix(w[0].New, "something else") || !strings.HasPrefix(w[0].Base, "the answer is 50") {
		t.Errorf("worst: %+v", w)
	}
	if !strings.Contains(r.Headline, "answers changed in 8.0% of 100") {
		t.Errorf("headline: %s", r.Headline)
	}
}

func TestRepliesThatVaryBetweenTheBasesOwnRepeatsAreNoRegression(t *testing.T) {
	unsteady := func(offset int) func(int, int, *rundir.Reply) string {
		return func(n, repeat int, _ *rundir.Reply) string {
			if n < 30 {
				return saying(fmt.Sprint("attempt ", offset+repeat))
			}
			return saying("always this")
		}
	}
	next := answering(1, unsteady(10))
	r := gated(t, answering(3, unsteady(0)), next, "answers>5%")
	if c := r.Replies.Changes[0]; r.Verdict != Pass || math.Abs(c.Changed-0.3) > 1e-9 || math.Abs(*c.Base-0.3) > 1e-9 {
		t.Errorf("with repeats: %s, %+v", r.Verdict, c)
	}
	r = gated(t, answering(1, unsteady(0)), next, "answers>5%")
	if r.Verdict != Fail || r.Replies.Changes[0].Base != nil || !strings.Contains(strings.Join(r.Notes, ""), "no repeats") {
		t.Errorf("without: %s, %q", r.Verdict, r.Notes)
	}
}

func TestAGateOnRepliesNeedsSavedOnes(t *testing.T) {
	side := answering(1, func(int, int, *rundir.Reply) string { return saying("x") })
	side.Replies = nil
	if r := gated(t, side, side, "answers>5%"); r.Verdict != Inconclusive || !strings.Contains(r.Gates[0].Reason, "--save-replies") {
		t.Errorf("%+v", r.Gates)
	}
}
