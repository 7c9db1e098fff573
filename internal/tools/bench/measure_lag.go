//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/tools/bench/mock"
	"github.com/tokentape/tokentape/internal/tools/bench/table"
)

const (
	// Each rate has a step, whose start is not measured: connections are still being opened.
	stepLength = 3 * time.Second
	stepSettle = stepLength / 6
	// heldLag is the p99 within which a rate counts as held. Past it, tokentape calls its own run invalid.
	heldLag = 100 * time.Millisecond
	// A request's max_tokens tells the mock its place in the trace, modulo lagMarks.
	lagChunks, lagMarks = 4, 256
)

const targetRate = 2000

// lagRates are the steps that each program climbs. GuideLLM makes its prompts while it
// sends, so steps that it never reaches would slow it on the earlier ones.
var lagRates = map[string][]int{
	ours:     {targetRate},
	netHTTP:  {targetRate},
	vLLM:     {250, 500, 1000, 1500, targetRate},
	aiPerf:   {125, 250, 500, 1000, targetRate},
	guideLLM: {25, 50, 100, 200, 400},
}

func (b *bench) lag(ctx context.Context) error {
	row := b.row("Send lag as the server sees it, p99, 2,000 requests/s", "ms", table.Target{Limit: 1}, table.Target{Limit: 0.1, Of: pythonGenerators})
	script := mock.Script{First: 20 * time.Millisecond, Gap: 10 * time.Millisecond, Chunks: lagChunks}
	repeats := map[string][][]float64{}
	b.each(ctx, b.entrants(netHTTP, vLLM, guideLLM, aiPerf), func(program string) error {
		rates := lagRates[program]
		w := staircase(rates)
		trace, err := b.write(ctx, w)
		if err != nil {
			return err
		}
		return b.withGenerator(program, trace, script, func(g *generator) error {
			if err := g.climb(ctx, w); err != nil {
				return err
			}
			p99s, err := stepLags(w, g.upstream.Requests())
			if err != nil {
				return err
			}
			progress("%s: p99 of %.2f ms at %d requests/s", program, p99s, rates)
			if math.IsInf(p99s[0], 1) {
				return fmt.Errorf("it did not send all of %d requests/s", rates[0])
			}
			repeats[program] = append(repeats[program], p99s)
			*row.Of(program) = heldFigure(program, rates, repeats[program])
			return nil
		})
	})
	return nil
}

func staircase(rates []int) (w workload) {
	for step, rate := range rates {
		for _, due := range poisson(rate, time.Duration(step)*stepLength, time.Duration(step+1)*stepLength) {
			w.add(due, lagChunks+len(w)%lagMarks)
		}
	}
	return w
}

// climb waits until a staircase has been sent, or a peer has fallen far behind.
func (g *generator) climb(ctx context.Context, w workload) error {
	first, err := g.awaitFirst(ctx, generatorLimit)
	if err != nil {
		return err
	}
	if !slices.Contains(pythonGenerators, g.program) {
		return g.finish(ctx)
	}
	return g.Await(ctx, "send the trace", generatorLimit, func() bool {
		next := g.upstream.Counts().Arrived
		return next >= len(w) || time.Since(time.Unix(0, first.Arrived)) > w[next].due()+20*heldLag
	})
}

// stepLags gives each step's p99 in milliseconds, or infinity if some of it never came. The
// server cannot know when a generator's clock began, so lag counts from the most punctual request.
func stepLags(w workload, arrivals []mock.Request) ([]float64, error) {
	offsets, origin := map[int]int64{}, int64(math.MaxInt64)
	var seen [lagMarks]int
	for _, r := range arrivals {
		mark := r.MaxTokens - lagChunks
		if mark < 0 || mark >= lagMarks || mark+seen[mark]*lagMarks >= len(w) {
			return nil, errors.New("a request came that is not in the trace")
		}
		i := mark + seen[mark]*lagMarks
		seen[mark]++
		offsets[i] = r.Arrived - int64(w[i].due())
		origin = min(origin, offsets[i])
	}
	steps := make([][]float64, w[len(w)-1].due()/stepLength+1)
	for i, e := range w {
		lag := math.Inf(1)
		if offset, came := offsets[i]; came {
			lag = millis(time.Duration(offset - origin))
		}
		if step := e.due() / stepLength; e.due()%stepLength >= stepSettle {
			steps[step] = append(steps[step], lag)
		}
	}
	var p99s []float64
	for _, lags := range steps {
		if worst := slices.Max(lags); math.IsInf(worst, 1) {
			p99s = append(p99s, worst)
		} else {
			p99s = append(p99s, table.Percentile(lags, 99))
		}
	}
	return p99s, nil
}

// heldFigure is the lag at the highest rate whose median is held, or else at the lowest rate.
func heldFigure(program string, rates []int, repeats [][]float64) (f table.Figure) {
	for step, rate := range slices.Backward(rates) {
		f = table.Figure{Program: program}
		for _, p99s := range repeats {
			f.Add(min(p99s[step], millis(generatorLimit))) // JSON has no infinity
		}
		if *f.Median <= millis(heldLag) {
			if at := "at " + table.Number(float64(rate)); step < len(rates)-1 {
				f.Note = at + "/s; it does not hold " + table.Number(float64(rates[step+1]))
			} else if rate != targetRate {
				f.Note = at + "/s, the most tried"
			}
			return f
		}
	}
	if len(rates) > 1 {
		f.Note = "at " + table.Number(float64(rates[0])) + "/s, which it does not hold"
	}
	return f
}
