package replay_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/result"
)

func ExampleReadResult() {
	record, err := replay.ReadResult(context.Background(), "../testdata/run/v1")
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println("valid:", record.Valid)
	if ttft := record.Summary.TTFT; ttft.Count > 0 {
		fmt.Printf("median TTFT of %d requests: %.1f ms\n", ttft.Count, *ttft.P50)
	}
	// Output:
	// valid: true
	// median TTFT of 24 requests: 8.7 ms
}

func ExampleReadRows() {
	slow := map[string]int{}
	for row, err := range replay.ReadRows(context.Background(), "../testdata/run/v1") {
		if err != nil {
			log.Print(err)
			return
		}
		if row.Result == result.Completed && row.TTFT != nil && *row.TTFT > 10 {
			slow[row.ObservedCache]++
		}
	}
	fmt.Println("over 10 ms to the first token:", slow)
	// Output:
	// over 10 ms to the first token: map[cold:1 warm:7]
}
