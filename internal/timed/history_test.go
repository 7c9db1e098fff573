package timed

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload/plan"
)

func TestAReplyIsHeldOnlyUntilTheNextTurnHasIt(t *testing.T) {
	const turns = 4
	ro := &Roster{turns: map[int32]*turn{}}
	for i := range int32(turns) {
		e := entry{parent: i - 1, heritage: heritage{takesReply: i > 0, liveHistory: i > 0, replyAt: 2*i - 1}}
		if i < turns-1 {
			e.wantsReply, e.heirs = true, 1
		}
		ro.entries = append(ro.entries, e)
	}

	var sentBack, remembered, held []int
	for i := range turns {
		j := &job{Request: &plan.Request{Position: i}, roster: ro}
		j.settleHistory()
		j.keepReply(&server.Answer{Result: api.Result{
			Outcome: trace.OK, Usage: api.Usage{Output: new(20)},
			Choices: []api.Message{{Parts: []api.Part{{Text: api.Text{Value: fmt.Sprint("reply ", i)}}}}},
		}})
		sentBack = append(sentBack, len(j.Variant.Fresh))
		remembered = append(remembered, len(ro.pastHistory(i)))
		held = append(held, len(ro.turns))
	}
	if want := []int{0, 1, 2, 3}; !slices.Equal(sentBack, want) || !slices.Equal(remembered, want) {
		t.Errorf("the turns sent back %v replies and the markers know of %v, want %v", sentBack, remembered, want)
	}
	if want := []int{1, 1, 1, 0}; !slices.Equal(held, want) {
		t.Errorf("turns held after each: %v, want %v", held, want)
	}
}
