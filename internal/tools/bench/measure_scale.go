//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/tools/bench/mock"
	"github.com/tokentape/tokentape/internal/tools/bench/table"
)

const (
	scaleLimit  = 10 * time.Minute
	scaleChunks = 2
	// "About as the size does" is taken as at most a quarter more for each request.
	scaleSlack = 1.25
)

// usage is that of one command.
type usage struct {
	took, cpu time.Duration
	kib       int
	temporary int64 // bytes
}

func (b *bench) inspectAtScale(ctx context.Context) error {
	requests := slices.Max(b.sizes[:])
	row := b.row(fmt.Sprintf("`inspect` of %s requests, time", words.Count(requests)), "s", table.Target{Limit: 0.5, Of: []string{release}})
	for _, program := range b.entrants(release) {
		// Each reads the format that it writes.
		trace, err := b.generate(ctx, program, requests)
		if err != nil {
			return err
		}
		u, err := b.account(ctx, program, "requests", requests, "inspect", trace)
		if err != nil {
			return err
		}
		row.Of(program).Add(u.took.Seconds())
	}
	took := map[string]time.Duration{} // by command, on the long trace
	for _, command := range []string{"inspect", "explain"} {
		err := b.atScale(ctx, "`"+command+"`", func(trace string, requests int) (usage, error) {
			u, err := b.account(ctx, ours, "requests", requests, command, trace)
			took[command] = u.took
			return u, err
		})
		if err != nil {
			return err
		}
	}
	b.explainRow(words.Count(requests) + " requests").Ours.Add(float64(took["explain"]) / float64(took["inspect"]))
	return nil
}

func (b *bench) explainRow(of string) *table.Row {
	return b.row("`explain` of "+of+", time against `inspect`", "×", table.Target{Limit: 3})
}

func (b *bench) replayAtScale(ctx context.Context) error {
	return b.atScale(ctx, "`replay`", func(trace string, requests int) (usage, error) {
		upstream, err := mock.Start(mock.Script{Chunks: scaleChunks})
		if err != nil {
			return usage{}, err
		}
		defer upstream.Close()
		out := b.path("run")
		defer os.RemoveAll(out)
		u, err := b.account(ctx, ours, "summary.completed", requests, "replay", trace, "--target", upstream.URL(), "--model", mock.Model, "--concurrency", "64", "--out", out)
		if err != nil {
			return u, err
		}
		if served := upstream.Counts().Finished; served != requests {
			return u, fmt.Errorf("the mock served %d of %d requests", served, requests)
		}
		return u, upstream.Err()
	})
}

// atScale runs the long trace once: it is as much work as ten repeats of the short one.
func (b *bench) atScale(ctx context.Context, command string, run func(trace string, requests int) (usage, error)) error {
	sizes := slices.DeleteFunc(slices.Clone(b.sizes[:]), func(n int) bool { return n == 0 })
	var rows []*table.Row
	for _, n := range sizes {
		rows = append(rows, b.row(fmt.Sprintf("%s of %s requests, peak memory", command, words.Count(n)), "MiB", table.Target{Limit: 512}))
	}
	var seconds [2]table.Figure
	for i, n := range sizes {
		trace, err := b.generate(ctx, ours, n)
		if err != nil {
			return err
		}
		for range []int{b.repeats, 1}[i] {
			u, err := run(trace, n)
			if err != nil {
				return err
			}
			progress("%s requests: %.1f s, %d MiB", words.Count(n), u.took.Seconds(), u.kib/1024)
			rows[i].Ours.Add(float64(u.kib) / 1024)
			seconds[i].Add(u.took.Seconds())
		}
		rows[i].Ours.Note = "in " + table.Number(*seconds[i].Median) + " s"
	}
	if len(sizes) == 2 {
		growth := float64(sizes[1]) / float64(sizes[0])
		row := b.row(fmt.Sprintf("%s, time for %s× the requests", command, table.Number(growth)), "×", table.Target{Limit: scaleSlack * growth})
		row.Ours.Add(*seconds[1].Median / *seconds[0].Median)
	}
	return nil
}

// generate makes a shape trace of four-turn chats that share a system prompt.
func (b *bench) generate(ctx context.Context, program string, requests int) (string, error) {
	name := fmt.Sprint(program, requests)
	if b.traces[name] == "" {
		path := b.path("trace.jsonl.zst")
		flags := fmt.Sprintf("--requests %d --turns 4 --context-tokens 512 --shared-prefix-tokens 256 --max-tokens %d --rate 100", requests, scaleChunks)
		if _, err := b.account(ctx, program, "requests", requests, append([]string{"generate", "--out", path}, strings.Fields(flags)...)...); err != nil {
			return "", err
		}
		b.traces[name] = path
	}
	return b.traces[name], nil
}

// account runs tokentape to its end, and checks a count in the JSON that it prints.
func (b *bench) account(ctx context.Context, program, key string, want int, args ...string) (u usage, err error) {
	var out bytes.Buffer
	cmd := b.command(b.binaryOf(program), append(args, "--json")...)
	cmd.Stdout = &out
	p, err := b.start(program, cmd)
	if err != nil {
		return u, err
	}
	defer p.Kill()
	if u.kib, err = p.WaitForPeak(ctx, scaleLimit); err != nil {
		return u, err
	}
	u.took, u.cpu = time.Since(p.Started), p.SpentCPU()
	if got := gjson.GetBytes(out.Bytes(), key).Int(); got != int64(want) {
		return u, p.Errorf("%s gave %d as %s, not %d", args[0], got, key, want)
	}
	return u, nil
}
