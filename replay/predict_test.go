package replay_test

import (
	"math"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/predict"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/internal/trace/synth"
	"github.com/tokentape/tokentape/replay"
)

// The simulator shares no code with the model, so each checks the other. That needs this package's fake clock.

func TestAPredictionComesTrueOnTheSimulator(t *testing.T) {
	server := sim.Config{Speed: 1, BlockSize: 16, MaxNumSeqs: 12, CacheTokens: 12000}
	for name, load := range map[string]replay.Config{
		"more users":     {Users: 3},
		"causal pacing":  {Speed: 4, Pacing: "causal"},
		"a closed loop":  {Concurrency: 1}, // more would start at one instant, in an order that chance picks
		"a cap":          {Speed: 6, MaxConcurrency: 4, Duration: 3 * time.Second},
		"a warm window":  {Cache: "warm", Filter: replay.Filter{From: 10 * time.Second}},
		"a hot cache":    {Cache: "hot", Limit: 8},
		"a full cache":   {Speed: 8, SessionMode: "unique"},
		"a rate, looped": {Rate: 8, Loop: true, Limit: 150, History: "recorded"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			trace, light := filepath.Join(dir, "trace.jsonl"), filepath.Join(dir, "light")
			writeSpec(t, trace, synth.Spec{API: api.Chat, Requests: 90, Turns: 3, Context: 900, SharedPrefix: 290, MaxTokens: 40, Rate: 4})
			replayOn(t, server, replay.Config{Traces: []string{trace}, Out: light, Speed: 2})

			load.Traces = []string{trace}
			run := replayOn(t, server, load)
			o := predict.Options{Replay: load, Basis: predict.Basis{Calibrate: []string{light}}, MaxSeqs: []int{server.MaxNumSeqs}}
			o.Users, o.Speeds = []float64{load.Users}, []float64{load.Speed}
			predicted, err := predict.Predict(t.Context(), o)
			check(t, err)

			s, measured := predicted.Scenarios[0], &run.Summary
			share := float64(run.Fidelity.Cache.Metrics.HitTokens) / float64(run.Fidelity.Cache.Metrics.QueriedTokens)
			t.Logf("cached %.3f for %.3f; %d preemptions for %v", *s.CachedShare, share, *s.Preemptions, *run.Server.Preemptions)
			if math.Abs(*s.CachedShare-share) > 0.02 || math.Abs(float64(s.Summary.Completed-measured.Completed)) > 2 || s.Summary.Scheduled != measured.Scheduled {
				t.Errorf("%d of %d completed, for %d of %d", s.Summary.Completed, s.Summary.Scheduled, measured.Completed, measured.Scheduled)
			}
			for _, m := range []*metric.Metric{metric.TPOT, metric.E2E} {
				value, span := s.Latency(m, "p50")
				truth := *m.In(measured).P50
				if t.Logf("%s %.1f %.1f for %.1f", m.Name, *value, *span, truth); math.Abs(*value/truth-1) > 0.1 || truth < span[0] || truth > span[1] {
					t.Error("want it within 10%, and within the range")
				}
			}
			if math.Abs(*s.Summary.RequestThroughput / *measured.RequestThroughput - 1) > 0.06 {
				t.Errorf("%.2f requests/s, for %.2f", *s.Summary.RequestThroughput, *measured.RequestThroughput)
			}
		})
	}
}

func TestAPredictedFleetIsPrimedAsAReplayPrimesIt(t *testing.T) {
	trace := filepath.Join(t.TempDir(), "trace.jsonl")
	writeSpec(t, trace, synth.Spec{API: api.Chat, Requests: 6, Turns: 1, Context: 900, SharedPrefix: 400, MaxTokens: 4, Rate: 4})
	for _, cache := range []string{"warm", "hot"} {
		predicted, err := predict.Predict(t.Context(), predict.Options{
			Replay: replay.Config{Traces: []string{trace}, Cache: cache}, CacheOnly: true, Fleets: []int{1, 4}, Routings: []string{"round-robin"},
		})
		check(t, err)
		if one, four := *predicted.Scenarios[0].CachedShare, *predicted.Scenarios[1].CachedShare; one < 0.4 || four != one {
			t.Errorf("%s: %.3f is cached on one replica, and %.3f on four", cache, one, four)
		}
	}
}

// replayOn saves the run after it has left the fake clock, since Parquet shares channels between tests.
func replayOn(t *testing.T, server sim.Config, cfg replay.Config) (run *replay.Result) {
	rows, out := rowtable.New(), cfg.Out
	defer rows.Close()
	cfg.Out, cfg.OnRow = "", rows.Append
	synctest.Test(t, func(t *testing.T) {
		var err error
		run, err = replay.Run(t.Context(), replay.InMemory(t, server, cfg, nil))
		check(t, err)
	})
	if out != "" {
		check(t, os.Mkdir(out, 0o700))
		check(t, rundir.Write(rundir.At(out), run, rows))
	}
	return run
}

func writeSpec(t *testing.T, path string, spec synth.Spec) {
	file, err := os.Create(path)
	check(t, err)
	defer file.Close()
	w, err := format.NewWriter(file, format.JSONL)
	check(t, err)
	check(t, spec.Write(w.Write))
	check(t, w.Close())
}
