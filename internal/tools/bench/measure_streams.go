//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/tools/bench/mock"
	"github.com/tokentape/tokentape/internal/tools/bench/table"
)

// The long streams open evenly over streamsOpening. While all are open, short ones sample the TTFT.
const (
	streamsOpening = 2 * time.Second
	longChunks     = 120
	shortChunks    = 2
	shortRate      = 50
)

func (b *bench) streams(ctx context.Context) error {
	ttft := b.row("TTFT error at 1,000 open streams, p50", "ms", table.Target{Limit: 2}, table.Target{Limit: 0.1, Of: pythonGenerators})
	cpu := b.row("Replay CPU per chunk", "µs", table.Target{Limit: 0.2, Of: pythonGenerators}, table.Target{Limit: 1.2, Of: []string{netHTTP}})
	cpu.Either = true
	var w workload
	for i := range time.Duration(openStreams) {
		w.add(i*streamsOpening/openStreams, longChunks)
	}
	for _, due := range poisson(shortRate, streamsOpening+10*chunkGap, longChunks*chunkGap) {
		w.add(due, shortChunks)
	}
	trace, err := b.write(ctx, w)
	if err != nil {
		return err
	}
	script := mock.Script{First: chunkGap, Gap: chunkGap, AsAsked: true, Numbered: true}
	open := map[string][]float64{}
	b.each(ctx, b.entrants(netHTTP, vLLM, guideLLM, aiPerf), func(program string) error {
		return b.withGenerator(program, trace, script, func(g *generator) error {
			spent, err := g.followCPU(ctx)
			if err != nil {
				return err
			}
			counts := g.upstream.Counts()
			if counts.Arrived != len(w) || counts.Finished != len(w) {
				return g.Errorf("sent %d of %d requests, and waited for %d", counts.Arrived, len(w), counts.Finished)
			}
			timings, err := g.timings()
			if err != nil {
				return err
			}
			c, err := compareTimings(timings, g.upstream.Requests())
			if err != nil {
				return err
			}
			ttft.Of(program).Add(table.Percentile(c.errors, 50))
			cpu.Of(program).Add(micros(spent.until(c.ended)) / float64(counts.Chunks))
			open[program] = append(open[program], c.beside...)
			if ttft.Of(program).Note = ""; table.Percentile(open[program], 50) < 0.95*openStreams {
				ttft.Of(program).Note = "fell behind, with " + table.Number(table.Percentile(open[program], 50)) + " open"
			}
			return nil
		})
	})
	return nil
}

// comparison sets what a generator reported beside what the mock did.
type comparison struct {
	errors []float64 // of the short requests' TTFT, in milliseconds, either way
	beside []float64 // streams that were open when each came
	ended  time.Time // when the generator had read the last reply
}

func compareTimings(timings []timing, requests []mock.Request) (c comparison, err error) {
	if len(timings) != len(requests) {
		return c, fmt.Errorf("it reported %d of %d requests", len(timings), len(requests))
	}
	seen := make([]bool, len(requests))
	for _, t := range timings {
		if t.Number < 1 || t.Number > len(requests) || seen[t.Number-1] || t.TTFT <= 0 || t.Total < t.TTFT {
			return c, errors.New("it reported a request without the server's count or its own times")
		}
		seen[t.Number-1] = true
		r := requests[t.Number-1]
		if r.MaxTokens == shortChunks {
			c.errors = append(c.errors, millis((t.TTFT - time.Duration(r.FirstChunk-r.Arrived)).Abs()))
			c.beside = append(c.beside, float64(r.Beside))
		}
		if ended := time.Unix(0, r.Arrived).Add(t.Total); ended.After(c.ended) {
			c.ended = ended
		}
	}
	return c, nil
}

// cpuHistory is the CPU time spent since the first request.
type cpuHistory []cpuReading

type cpuReading struct {
	at    time.Time
	spent time.Duration
}

// followCPU waits for the generator to end. Only its results tell when it had read its last reply, and began its report.
func (g *generator) followCPU(ctx context.Context) (history cpuHistory, err error) {
	if _, err := g.awaitFirst(ctx, generatorLimit); err != nil {
		return nil, err
	}
	meter := g.Meter()
	before, spent := meter.CPU(), time.Duration(0)
	err = g.Await(ctx, "end", generatorLimit, func() bool {
		spent = max(spent, meter.CPU()-before) // a process that has ended reads as zero
		history = append(history, cpuReading{time.Now(), spent})
		return g.Exited()
	})
	if err != nil {
		return nil, err
	}
	return history, g.finish(ctx)
}

func (h cpuHistory) until(t time.Time) time.Duration {
	i, _ := slices.BinarySearchFunc(h, t, func(r cpuReading, t time.Time) int { return r.at.Compare(t) })
	return h[min(i, len(h)-1)].spent
}
