package fidelity

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/sanitize"
)

const tauBenchRequests = 642

// turn is a request of a tau-bench conversation, with the answer that it got there.
type turn struct {
	messages []object
	answer   object
}

func tauBench(t *testing.T) (conversations [][]turn) {
	dir := os.Getenv("TOKENTAPE_TEST_DATA")
	if dir == "" {
		t.Skip("set TOKENTAPE_TEST_DATA to a folder that holds taubench_airline_gpt4o_first50.json")
	}
	var runs []struct{ Traj []object }
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(dir, "taubench_airline_gpt4o_first50.json"))), &runs); err != nil {
		t.Fatal(err)
	}
	for _, run := range runs {
		var turns []turn
		for i, m := range run.Traj {
			if m["role"] == "assistant" {
				turns = append(turns, turn{run.Traj[:i], m})
			}
		}
		conversations = append(conversations, turns)
	}
	return conversations
}

// interleave visits every turn once, each conversation's in order.
func interleave(conversations [][]turn, seed uint64, visit func(conversation, turn int)) {
	var order []int
	for i, turns := range conversations {
		for range turns {
			order = append(order, i)
		}
	}
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	next := make([]int, len(conversations))
	for _, i := range order {
		visit(i, next[i])
		next[i]++
	}
}

func TestTauBench(t *testing.T) {
	conversations := tauBench(t)
	c := roundTrip(t, sim.Config{}, func(c *client) {
		interleave(conversations, 1, func(i, n int) { c.ask(nil, conversations[i][n].messages...) })
	})
	if c.check(t, 0.5, 1); c.requests != tauBenchRequests {
		t.Errorf("compared %d requests", c.requests)
	}
}

type records []*format.Record

func (r records) Len() int                         { return len(r) }
func (r records) At(i int) (*format.Record, error) { return r[i], nil }

func TestTauBenchSessions(t *testing.T) {
	conversations := tauBench(t)
	sanitizer := must(sanitize.New(sanitize.NewKey(), trace.ModeShape))
	for name, reply := range map[string]func(turn) object{
		"replies sent back": func(t turn) object { return t.answer },
		"other replies":     func(t turn) object { return assistant(fmt.Sprint("Reply ", len(t.messages))) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shaped := make([]records, len(conversations))
			for i, turns := range conversations {
				for _, turn := range turns {
					shaped[i] = append(shaped[i], sanitizer.Record(&format.Record{
						Kind: trace.KindRequest, API: "chat", Outcome: trace.OK, E2EMillis: new(500.0),
						Body:  must(json.Marshal(object{"messages": turn.messages})),
						Reply: must(json.Marshal(object{"choices": []object{reply(turn)}})),
					}))
				}
			}
			for seed := range uint64(5) {
				var all records
				var parents []int
				latest := map[int]int{} // one more than the index
				interleave(conversations, seed, func(i, n int) {
					shaped[i][n].Arrival = int64(len(all)) * 200_000 // so some turns overlap their parents
					all, parents = append(all, shaped[i][n]), append(parents, latest[i]-1)
					latest[i] = len(all)
				})
				loaded := must(workload.Load(t.Context(), all))
				right, sentBack := 0, 0
				for i := range loaded.Len() {
					r := loaded.Request(i)
					if parents[i] < 0 && r.Parent == workload.None || parents[i] >= 0 && r.Parent == parents[i] {
						right++
					}
					if r.ReplyAt > 0 {
						sentBack++
					}
				}
				t.Logf("%s, order %d: %d of %d parents right, %d sessions, %d replies sent back", name, seed, right, len(all), loaded.Sessions, sentBack)
				wantBack := map[string]int{"replies sent back": tauBenchRequests - len(conversations)}[name]
				if len(all) != tauBenchRequests || 100*right < 99*len(all) || loaded.Sessions != len(conversations) || sentBack != wantBack {
					t.Errorf("want 99%% of %d right, %d sessions and %d replies sent back", tauBenchRequests, len(conversations), wantBack)
				}
			}
		})
	}
}
