package replay_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/result"
)

func ExampleRun() {
	// The simulator stands in for your server.
	simulator := sim.New(sim.Config{Instant: true})
	defer simulator.Close()
	server := httptest.NewServer(simulator)
	defer server.Close()

	record, err := replay.Run(context.Background(), replay.Config{
		Traces: []string{"testdata/chat.jsonl"},
		Target: server.URL,
		Speed:  2,
		SLO:    []string{"errors<1%"},
	})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(record.Contract.Load)
	fmt.Println(record.Summary.Completed, "requests,", *record.Summary.OutputTokens, "output tokens")
	fmt.Println("objectives met:", record.Objectives.Met)
	// Output:
	// recorded timing at 2x, cold cache
	// 3 requests, 24 output tokens
	// objectives met: true
}

func ExampleLoad() {
	simulator := sim.New(sim.Config{Instant: true})
	defer simulator.Close()
	server := httptest.NewServer(simulator)
	defer server.Close()

	workload, err := replay.Load(context.Background(), replay.Config{Traces: []string{"testdata/chat.jsonl"}})
	if err != nil {
		log.Print(err)
		return
	}
	defer workload.Close()

	for _, users := range []float64{1, 2} {
		completed := 0
		_, err := replay.Run(context.Background(), replay.Config{
			Workload: workload, Target: server.URL, Users: users, Concurrency: 2,
			OnRow: func(row *result.Row) {
				if row.Result == result.Completed {
					completed++
				}
			},
		})
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Printf("%vx users: %d requests\n", users, completed)
	}
	// Output:
	// 1x users: 3 requests
	// 2x users: 6 requests
}
