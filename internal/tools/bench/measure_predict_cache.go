//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/tools/bench/table"
)

// cacheBlocks are the sizes. The peer omits any that the trace's first half does not fill.
var cacheBlocks = []int{1000, 2000, 5000, 10_000, 15_000, 20_000, 30_000, 40_000, 50_000, 80_000}

const (
	// The peer takes GiB of a model. This one has 128 KiB a token.
	cacheSimModel, blocksPerGiB = "llama-3.1-8b", 16
	// shareSlack is in points. vLLM caches replies and hits whole blocks only, and the peer does neither.
	shareSlack = 2
)

func (b *bench) predictCache(ctx context.Context) error {
	speed := b.row("`predict --cache-only`, Mooncake's hour, ten sizes", "s", table.Target{Limit: 0.2, Of: []string{cacheSim}})
	trace, found := b.publicData("mooncake_conversation_trace.jsonl")
	if !found {
		return nil
	}
	shares := map[string][]float64{}
	b.each(ctx, b.entrants(cacheSim), func(program string) (err error) {
		if shares[program] == nil { // untimed, since the peer compiles its core at first use
			if _, _, err := b.cachedShares(ctx, program, trace); err != nil {
				return err
			}
		}
		var took time.Duration
		if shares[program], took, err = b.cachedShares(ctx, program, trace); err == nil {
			speed.Of(program).Add(took.Seconds())
		}
		return err
	})
	if shares[ours] == nil || shares[cacheSim] == nil {
		return nil
	}
	late, err := b.secondHalf(ctx, trace, shares[ours])
	if err != nil {
		return err
	}
	gap := b.row("The same: largest gap to "+cacheSim+"'s cached share", "points", table.Target{Limit: shareSlack})
	gap.Ours.Add(math.Round(1e4*largestGap(late, shares[cacheSim])) / 100)
	return nil
}

// cachedShares has one for each of cacheBlocks: ours of the whole trace, the peer's of its second half.
func (b *bench) cachedShares(ctx context.Context, program, trace string) (shares []float64, took time.Duration, err error) {
	var tokens, gib []string
	for _, blocks := range cacheBlocks {
		tokens, gib = append(tokens, fmt.Sprint(blocks*blockTokens)), append(gib, fmt.Sprint(float64(blocks)/blocksPerGiB))
	}
	cmd := b.command(b.binary, "predict", trace, "--cache-only", "--block-size", fmt.Sprint(blockTokens), "--cache-tokens", strings.Join(tokens, ","), "--json")
	if program == cacheSim {
		cmd = b.python(cacheSim, "run", "--trace", trace, "--block-size", fmt.Sprint(blockTokens), "--budgets-gib", strings.Join(gib, ","),
			"--model", cacheSimModel, "--kv-precision", "bf16_fp16", "--policies", "lru", "--backend", "cpp", "--no-progress", "--format", "json")
		cmd.Env = append(cmd.Env, "TMPDIR="+b.dir) // where it leaves its compiled core
	}
	out, took, err := b.timeWhole(ctx, program, b.core, cmd)
	if err != nil {
		return nil, 0, err
	}
	shares, err = parseShares(program, out)
	return shares, took, err
}

func parseShares(program string, out []byte) (shares []float64, err error) {
	for _, blocks := range cacheBlocks {
		path := fmt.Sprintf("scenarios.#(cache_tokens==%d).cached_share", blocks*blockTokens)
		if program == cacheSim {
			path = fmt.Sprintf("points.#(cacheBlocks==%d).results.lru.hitRate", blocks)
		}
		share := gjson.GetBytes(out, path)
		if share.Type != gjson.Number {
			return nil, fmt.Errorf("%s gave no cached share for %d blocks", program, blocks)
		}
		shares = append(shares, share.Num)
	}
	return shares, nil
}

// secondHalf puts our shares on the peer's terms. No hit depends on a later request,
// so the second half's are the whole trace's less those of the first half alone.
func (b *bench) secondHalf(ctx context.Context, trace string, whole []float64) ([]float64, error) {
	w, err := readWorkload(trace)
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(trace)
	if err != nil {
		return nil, err
	}
	path, lines := b.path("first-half.jsonl"), slices.Collect(bytes.Lines(text))
	if len(lines) != len(w) {
		return nil, fmt.Errorf("%s must have one request on each line", trace)
	}
	if err := os.WriteFile(path, slices.Concat(lines[:len(w)/2]...), 0o666); err != nil {
		return nil, err
	}
	early, _, err := b.cachedShares(ctx, ours, path)
	if err != nil {
		return nil, err
	}
	return lessFirstHalf(w, whole, early), nil
}

func lessFirstHalf(w workload, whole, early []float64) (late []float64) {
	var all, first float64 // prompt tokens
	for i, e := range w {
		if all += float64(e.PromptTokens); i < len(w)/2 {
			first = all
		}
	}
	for i := range whole {
		late = append(late, (whole[i]*all-early[i]*first)/(all-first))
	}
	return late
}

func largestGap(a, b []float64) (gap float64) {
	for i := range a {
		gap = max(gap, math.Abs(a[i]-b[i]))
	}
	return gap
}
