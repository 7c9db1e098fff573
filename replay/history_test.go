package replay

import (
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/internal/trace"
)

func TestAReplyIsHeldOnlyUntilTheNextTurnHasIt(t *testing.T) {
	p := newTape(t)
	p.converse("a", "", words(70), 0, time.Second, 2*time.Second, 3*time.Second)
	cfg := newSite(t, sim.Config{}).aim(Config{Traces: p.shape()}).withDefaults()
	r := must(load(t.Context(), cfg))
	defer r.close()
	r.target = must(newTarget(&cfg))
	if err := r.probe(t.Context()); err != nil {
		t.Fatal(err)
	}

	ro := r.survey(0)
	var sentBack, remembered, held []int
	for i := range ro.entries {
		j := r.job(ro, i)
		must(r.build(j))
		j.keepReply(&server.Answer{Result: api.Result{
			Outcome: trace.OK, Usage: api.Usage{Output: new(20)},
			Choices: []api.Message{{Parts: []api.Part{{Text: api.Text{Value: words(20, i)}}}}},
		}})
		sentBack, remembered, held = append(sentBack, len(j.variant.Fresh)), append(remembered, len(ro.pastHistory(i))), append(held, len(ro.turns))
	}
	equal(t, "replies that each turn sent back", sentBack, []int{0, 1, 2, 3})
	equal(t, "replies that the markers know of", remembered, sentBack)
	equal(t, "turns held after each", held, []int{1, 1, 1, 0})
}
