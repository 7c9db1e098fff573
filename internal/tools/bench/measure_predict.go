//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/tools/bench/process"
	"github.com/tokentape/tokentape/internal/tools/bench/table"
)

// Eight scenarios of like cost, so that no core is left with the longest.
const (
	manyFleets, manyCaches = "8,10,12,16", "500k,1M"
	manyScenarios          = 8
)

// predict shows each part only its own rows, so that one's failure costs the other no figure.
func (b *bench) predict(ctx context.Context) error {
	var rows []*table.Row
	for _, part := range []func(context.Context) error{b.predictTiming, b.predictCache} {
		b.rows = nil
		if err := part(ctx); err != nil && ctx.Err() == nil {
			b.fail(ours, err)
		}
		rows = append(rows, b.rows...)
	}
	b.rows = rows
	return nil
}

func (b *bench) predictTiming(ctx context.Context) error {
	fit := b.row("`predict`, time to fit a profile to an H100's run", "s")
	one := b.row("`predict`, Mooncake's hour with timing, one scenario", "s", table.Target{Limit: 5})
	gain := b.row(fmt.Sprintf("`predict`, %d such scenarios, speed on %d cores against one", manyScenarios, runtime.NumCPU()), "×")
	trace, found := b.publicData("mooncake_conversation_trace.jsonl")
	if !found {
		return nil
	}
	timed, found := b.publicData("gpu/h100_2rps.jsonl.zst") // Mooncake has no timings
	if !found {
		return nil
	}
	for range b.repeats {
		profile := b.path("profile.json")
		_, took, err := b.scenarios(ctx, b.core, 1, timed, "--calibrate", timed, "--save-profile", profile)
		if err != nil {
			return err
		}
		fit.Ours.Add(took.Seconds())

		out, took, err := b.scenarios(ctx, b.core, 1, trace, "--profile", profile, "--fleet", "8", "--cache-tokens", "1M")
		if err != nil {
			return err
		}
		if !gjson.GetBytes(out, "scenarios.0.summary").IsObject() {
			return errors.New("predict gave no timings")
		}
		one.Ours.Add(took.Seconds())

		many := []string{trace, "--profile", profile, "--fleet", manyFleets, "--cache-tokens", manyCaches}
		pinned, slow, err := b.scenarios(ctx, b.core, manyScenarios, many...)
		if err != nil {
			return err
		}
		spread, fast, err := b.scenarios(ctx, process.AnyCore, manyScenarios, many...)
		if err != nil {
			return err
		}
		if !bytes.Equal(pinned, spread) {
			return errors.New("predict's output on all cores differs from that on one")
		}
		gain.Ours.Add(float64(slow) / float64(fast))
	}
	gain.Ours.Remark("the same output")
	return nil
}

// scenarios runs predict, and checks how many it gave.
func (b *bench) scenarios(ctx context.Context, core, want int, args ...string) (out []byte, took time.Duration, err error) {
	out, took, err = b.timeWhole(ctx, ours, core, b.command(b.binary, append([]string{"predict", "--json"}, args...)...))
	if got := gjson.GetBytes(out, "scenarios.#").Int(); err == nil && got != int64(want) {
		err = fmt.Errorf("predict gave %d scenarios, not %d", got, want)
	}
	return out, took, err
}

// timeWhole does not poll as account does, which would be much of a short run's time.
func (b *bench) timeWhole(ctx context.Context, program string, core int, cmd *exec.Cmd) ([]byte, time.Duration, error) {
	var out bytes.Buffer
	cmd.Stdout = &out
	p, err := process.Start(program, cmd, core, b.path(program+".log"))
	if err != nil {
		return nil, 0, err
	}
	defer p.Kill()
	if err := p.Wait(ctx, scaleLimit); err != nil {
		return nil, 0, err
	}
	return out.Bytes(), time.Since(p.Started), nil
}
