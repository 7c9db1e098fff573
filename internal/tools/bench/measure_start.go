//go:build linux

package main

import (
	"context"
	"errors"
	"time"

	"github.com/tokentape/tokentape/internal/tools/bench/mock"
	"github.com/tokentape/tokentape/internal/tools/bench/process"
	"github.com/tokentape/tokentape/internal/tools/bench/table"
)

func (b *bench) startUp(ctx context.Context) error {
	row := b.row("Mooncake conversation trace, start to first request", "s", table.Target{Limit: 2}, table.Target{Limit: 0.05, Of: pythonGenerators})
	path, found := b.publicData("mooncake_conversation_trace.jsonl")
	if !found {
		return nil
	}
	w, err := readWorkload(path)
	if err != nil {
		return err
	}
	b.each(ctx, b.entrants(pythonGenerators...), func(program string) error {
		figure := row.Of(program)
		return b.withGenerator(program, traceFile{path: path, native: path, requests: len(w)}, mock.Script{Chunks: 1}, func(g *generator) error {
			first, err := g.awaitFirst(ctx, b.patience)
			switch {
			case errors.Is(err, process.ErrLate):
				figure.Add(b.patience.Seconds())
				figure.Over = true
			case err != nil:
				return err
			default:
				figure.Add(time.Unix(0, first.Arrived).Sub(g.Started).Seconds())
			}
			return nil
		})
	})
	return nil
}
