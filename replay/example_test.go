package replay_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/result"
)

func ExampleRun() {
	record, err := replay.Run(context.Background(), replay.Config{
		Traces: []string{"testdata/chat.jsonl"},
		Target: os.Getenv("VLLM_URL"), // such as http://127.0.0.1:8000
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
}

func ExampleLoad() {
	workload, err := replay.Load(context.Background(), replay.Config{Traces: []string{"testdata/chat.jsonl"}})
	if err != nil {
		log.Print(err)
		return
	}
	defer workload.Close()

	for _, users := range []float64{1, 2} {
		completed := 0
		_, err := replay.Run(context.Background(), replay.Config{
			Workload: workload, Target: os.Getenv("VLLM_URL"), Users: users, Concurrency: 2,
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
}
