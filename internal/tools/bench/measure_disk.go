//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/tokentape/tokentape/internal/tools/bench/mock"
	"github.com/tokentape/tokentape/internal/tools/bench/table"
)

// diskRate is in requests a second. Capture flushes by the clock, so a faster rate would compress better.
const diskRate = 20

func (b *bench) disk(ctx context.Context) error {
	rows := map[string]*table.Row{
		zstdFiles:    b.row("Trace on disk, tau-bench, zstd JSONL", "%", table.Target{Limit: 3}),
		parquetFiles: b.row("Trace on disk, tau-bench, Parquet", "%", table.Target{Limit: 3}),
	}
	path, found := b.publicData("taubench_airline_gpt4o_first50.json")
	if !found {
		return nil
	}
	bench, err := readTauBench(path)
	if err != nil {
		return err
	}
	upstream, err := mock.Start(mock.Script{First: 20 * time.Millisecond, Gap: 5 * time.Millisecond, Answers: bench.answers})
	if err != nil {
		return err
	}
	defer upstream.Close()

	// Nothing is timed, so the repeats run side by side, each in an order of its own.
	proxies := make([]*proxy, b.repeats)
	for i := range proxies {
		if proxies[i], err = b.startProxy(ctx, ours, upstream.Addr); err != nil {
			return err
		}
		defer proxies[i].Kill()
	}
	var repeats errgroup.Group
	for i, p := range proxies {
		repeats.Go(func() error {
			if _, err := pace(ctx, p, bench.interleaved(uint64(i)), diskRate); err != nil {
				return err
			}
			return p.checkRecorded(ctx, len(bench.answers))
		})
	}
	if err := repeats.Wait(); err != nil {
		return err
	}
	for ending, row := range rows {
		for _, p := range proxies {
			size, err := p.size(ending)
			if err != nil {
				return err
			}
			row.Ours.Add(100 * float64(size) / float64(bench.bodyBytes))
		}
	}
	return upstream.Err()
}

// tauBench has a request for each turn of the assistant, and the answer that it gave.
type tauBench struct {
	conversations [][][]byte
	answers       [][]string
	bodyBytes     int
}

func readTauBench(path string) (*tauBench, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var runs []struct{ Traj []json.RawMessage }
	if err := json.Unmarshal(text, &runs); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	t := new(tauBench)
	for _, run := range runs {
		var turns [][]byte
		for i, message := range run.Traj {
			if gjson.GetBytes(message, "role").Str != "assistant" {
				continue
			}
			history, err := json.Marshal(run.Traj[:i])
			if err != nil {
				return nil, err
			}
			body := fmt.Appendf(nil, `{"model":%q,"stream":true,"messages":%s}`, mock.Model, history)
			turns = append(turns, post(body, fmt.Sprintf("%s: %d\r\n", mock.AnswerHeader, len(t.answers))))
			t.answers, t.bodyBytes = append(t.answers, deltas(gjson.ParseBytes(message))), t.bodyBytes+len(body)
		}
		t.conversations = append(t.conversations, turns)
	}
	if t.bodyBytes == 0 {
		return nil, fmt.Errorf("%s holds no conversation", path)
	}
	return t, nil
}

// deltas stream a message: its text word by word, then each tool call.
func deltas(message gjson.Result) (deltas []string) {
	for word := range strings.SplitAfterSeq(message.Get("content").Str, " ") {
		deltas = append(deltas, fmt.Sprintf(`{"content":%s}`, quote(word)))
	}
	for i, call := range message.Get("tool_calls").Array() {
		deltas = append(deltas, fmt.Sprintf(`{"tool_calls":[{"index":%d,%s]}`, i, call.Get("@ugly").Raw[1:]))
	}
	return deltas
}

// interleaved mixes the conversations at random, and keeps each one's turns in order.
func (t *tauBench) interleaved(seed uint64) (requests [][]byte) {
	random, left := rand.New(rand.NewPCG(seed, 0)), slices.Clone(t.conversations)
	for len(left) > 0 {
		if i := random.IntN(len(left)); len(left[i]) == 0 {
			left = slices.Delete(left, i, i+1)
		} else {
			requests, left[i] = append(requests, left[i][0]), left[i][1:]
		}
	}
	return requests
}
