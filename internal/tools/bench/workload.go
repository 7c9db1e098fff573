//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"time"
)

// entry is a line of a trace in Mooncake's format, which every load generator reads.
type entry struct {
	Millis       float64 `json:"timestamp"`
	PromptTokens int     `json:"input_length"`
	MaxTokens    int     `json:"output_length"`
	Blocks       []int   `json:"hash_ids"`
}

func (e entry) due() time.Duration { return time.Duration(e.Millis * float64(time.Millisecond)) }

// The block size is Mooncake's. Prompts are short, so that making them holds back no peer.
const blockTokens, promptTokens = 512, 128

// workload is a trace in which no two prompts share anything.
type workload []entry

// add appends a request, at a time rounded to the microsecond.
func (w *workload) add(due time.Duration, maxTokens int) {
	*w = append(*w, entry{float64(due.Microseconds()) / 1000, promptTokens, maxTokens, []int{len(*w)}})
}

// poisson yields arrivals in a window, the same ones each time.
func poisson(rate int, from, to time.Duration) (times []time.Duration) {
	random := rand.New(rand.NewPCG(uint64(rate), uint64(from)))
	for t := from; t < to; t += time.Duration(random.ExpFloat64() * float64(time.Second) / float64(rate)) {
		times = append(times, t)
	}
	return times
}

// traceFile is a workload on disk.
type traceFile struct {
	path     string
	requests int
	native   string // the same for tokentape, which will not guess the unit of a time with a fraction
	// headStart lets GuideLLM make prompts before its clock begins, as the other peers do unasked.
	headStart time.Duration
}

func (w workload) mooncake() []byte {
	var text bytes.Buffer
	for _, e := range w {
		// Always with a fraction: a reader that infers types from the first rows must see floats.
		fmt.Fprintf(&text, `{"timestamp": %.3f, "input_length": %d, "output_length": %d, "hash_ids": [%d]}`+"\n",
			e.Millis, e.PromptTokens, e.MaxTokens, e.Blocks[0])
	}
	return text.Bytes()
}

func (b *bench) write(ctx context.Context, w workload) (traceFile, error) {
	trace := traceFile{b.path("mooncake.jsonl"), len(w), b.path("trace.jsonl"), 5 * time.Second}
	if err := os.WriteFile(trace.path, w.mooncake(), 0o666); err != nil {
		return trace, err
	}
	_, err := b.account(ctx, ours, "requests", len(w), "convert", trace.path, "--time-unit", "ms", "--hash-block-size", fmt.Sprint(blockTokens), "--out", trace.native)
	return trace, err
}

func readWorkload(path string) (w workload, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for lines := json.NewDecoder(bytes.NewReader(text)); ; {
		var e entry
		if err := lines.Decode(&e); errors.Is(err, io.EOF) {
			return w, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s, request %d: %w", path, len(w)+1, err)
		}
		w = append(w, e)
	}
}
