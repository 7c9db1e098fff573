//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/tools/bench/mock"
	"github.com/tokentape/tokentape/internal/tools/bench/table"
)

const furtherTurns = 5

// agents takes the cost of a further turn as the difference between two captures: of the
// sessions' first turns alone, and of some more.
func (b *bench) agents(ctx context.Context) error {
	f, crowds := newFleet(), []int{240, 800}
	var rows [][4]*table.Row
	for _, sessions := range crowds {
		name := fmt.Sprintf("An agent's further turn, %d live sessions: ", sessions)
		rows = append(rows, [...]*table.Row{
			b.row(name+"zstd JSONL", "KB", table.Target{Limit: 3}),
			b.row(name+"Parquet", "KB", table.Target{Limit: 3}),
			b.row(name+"capture's CPU", "ms", table.Target{Limit: 0.5, Of: []string{release}}),
			b.row(name+"`inspect`'s CPU", "ms", table.Target{Limit: 0.2, Of: []string{release}}),
		})
	}
	b.each(ctx, b.entrants(release), func(program string) error {
		for i, sessions := range crowds {
			first, err := b.captureAgents(ctx, program, f, sessions, 1)
			if err != nil {
				return err
			}
			all, err := b.captureAgents(ctx, program, f, sessions, 1+furtherTurns)
			if err != nil {
				return err
			}
			for j, row := range rows[i] {
				row.Of(program).Add((all[j] - first[j]) / float64(sessions*furtherTurns))
			}
		}
		return nil
	})
	return nil
}

// captureAgents returns the KB in each format, and the milliseconds of CPU to capture and to inspect.
func (b *bench) captureAgents(ctx context.Context, program string, f *fleet, sessions, turns int) (costs [4]float64, err error) {
	err = b.withProxy(ctx, program, mock.Script{Answers: f.answers}, func(p *proxy, _ *mock.Server) error {
		for turn := range turns {
			if err := sendTurn(ctx, p, f, sessions, turn); err != nil {
				return err
			}
		}
		if err := p.checkRecorded(ctx, sessions*turns); err != nil {
			return err
		}
		for i, ending := range []string{zstdFiles, parquetFiles} {
			size, err := p.size(ending)
			if err != nil {
				return err
			}
			costs[i] = float64(size) / kb
		}
		u, err := b.account(ctx, program, "sessions", sessions, append([]string{"inspect"}, p.files(zstdFiles)...)...)
		costs[2], costs[3] = millis(p.SpentCPU()), millis(u.cpu)
		return err
	})
	return costs, err
}

// sendTurn has each session speak, four at a time, and never lets the recorder fall far behind.
func sendTurn(ctx context.Context, p *proxy, f *fleet, sessions, turn int) error {
	const callers, burst = 4, 40
	for from := 0; from < sessions; from += burst {
		calls, ctx := errgroup.WithContext(ctx)
		for n := range callers {
			calls.Go(func() error {
				c, err := dial(ctx, p.addr)
				if err != nil {
					return err
				}
				defer c.close()
				for session := from + n; session < min(from+burst, sessions) && err == nil; session += callers {
					err = c.call(f.request(session, turn), func() {})
				}
				return err
			})
		}
		if err := calls.Wait(); err != nil {
			return err
		}
		p.meter.Settle()
	}
	return nil
}

// day takes a short and a long trace of agents, each half as long as those of inspect.
func (b *bench) day(ctx context.Context) error {
	turns := slices.Max(b.sizes[:]) / 2
	of := fmt.Sprintf(" of %s agent turns", words.Count(turns))
	inspected := b.row("`inspect`"+of+", peak memory", "MiB", table.Target{Limit: 1024})
	growth := b.row("The same: time against a tenth of them", "×", table.Target{Limit: 12})
	started := b.row("`replay`"+of+", peak memory until it sends", "MiB", table.Target{Limit: 1024})
	startGrowth := b.row("The same: time against a tenth of them", "×", table.Target{Limit: 12})
	room := b.row("The same: room in `TMPDIR`", "GB", table.Target{Limit: 5})

	explained := b.explainRow(words.Count(turns) + " agent turns")
	explainGrowth := b.row("The same: time against a tenth of them", "×", table.Target{Limit: 12})

	var inspects, explains, starts [2]usage
	for i, n := range []int{turns / 10, turns} {
		path := b.path("day.jsonl.zst")
		defer os.Remove(path)
		err := writeDay(path, n)
		if err == nil {
			inspects[i], err = b.account(ctx, ours, "requests", n, "inspect", path)
		}
		if err == nil {
			explains[i], err = b.account(ctx, ours, "requests", n, "explain", path)
		}
		if err == nil {
			starts[i], err = b.untilItSends(ctx, path)
		}
		if err != nil {
			return err
		}
	}
	for row, u := range map[*table.Row]usage{inspected: inspects[1], started: starts[1]} {
		row.Ours.Add(float64(u.kib) / 1024)
		row.Ours.Remark("in " + table.Number(u.took.Seconds()) + " s")
	}
	growth.Ours.Add(float64(inspects[1].took) / float64(inspects[0].took))
	startGrowth.Ours.Add(float64(starts[1].took) / float64(starts[0].took))
	explained.Ours.Add(float64(explains[1].took) / float64(inspects[1].took))
	explainGrowth.Ours.Add(float64(explains[1].took) / float64(explains[0].took))
	room.Ours.Add(float64(starts[1].temporary) / 1e9)
	return nil
}

func (b *bench) untilItSends(ctx context.Context, trace string) (u usage, err error) {
	upstream, err := mock.Start(mock.Script{Chunks: scaleChunks})
	if err != nil {
		return u, err
	}
	defer upstream.Close()
	out := b.path("run")
	defer os.RemoveAll(out)
	p, err := b.start(ours, b.command(b.binary, "replay", trace, "--target", upstream.URL(), "--model", mock.Model, "--out", out))
	if err != nil {
		return u, err
	}
	defer p.Kill()
	err = p.Await(ctx, "send", scaleLimit, func() bool { return upstream.Counts().Arrived > 0 })
	return usage{took: time.Since(p.Started), kib: p.PeakKiB(), temporary: p.NamelessBytes()}, err
}
