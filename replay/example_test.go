package replay_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/replay"
)

func ExampleRun() {
	// The simulator stands in for your server.
	simulator := sim.New(sim.Config{Instant: true})
	defer simulator.Close()
	server := httptest.NewServer(simulator)
	defer server.Close()

	result, err := replay.Run(context.Background(), replay.Config{
		Traces: []string{"testdata/chat.jsonl"},
		Target: server.URL,
		Speed:  2,
		SLO:    []string{"errors<1%"},
	})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(result.Contract.Load)
	fmt.Println(result.Summary.Completed, "requests,", *result.Summary.OutputTokens, "output tokens")
	fmt.Println("objectives met:", result.Objectives.Met)
	// Output:
	// recorded timing at 2x, cold cache
	// 3 requests, 24 output tokens
	// objectives met: true
}
