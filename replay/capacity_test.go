package replay_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/capacity"
	"github.com/tokentape/tokentape/internal/predict"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/internal/trace/synth"
	"github.com/tokentape/tokentape/replay"
)

// The search is tested here because only this package can put a replay on a fake clock.

// small serves about 11 of the trace's requests a second.
var small = sim.Config{Speed: 0.1, MaxNumSeqs: 2}

func searched(requests int) synth.Spec {
	return synth.Spec{API: api.Completions, Requests: requests, Turns: 1, Context: 40, MaxTokens: 3, Rate: 2}
}

func search(t *testing.T, requests int, intercept func(http.ResponseWriter, *http.Request) bool, slo ...string) capacity.Options {
	path := filepath.Join(t.TempDir(), "trace.jsonl")
	writeSpec(t, path, searched(requests))
	return capacity.Options{Replay: replay.InMemory(t, small, replay.Config{Traces: []string{path}, SLO: slo}, intercept)}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func find(t *testing.T, o capacity.Options) *capacity.Result {
	t.Helper()
	r, err := capacity.Find(t.Context(), o)
	check(t, err)
	return r
}

func onFakeClock(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, test)
	})
}

// profileOf fits a replay of the searches' trace, at its own pace.
func profileOf(t *testing.T, server sim.Config) string {
	dir := t.TempDir()
	cfg := replay.Config{Traces: []string{filepath.Join(dir, "trace.jsonl")}, Out: filepath.Join(dir, "run")}
	writeSpec(t, cfg.Traces[0], searched(40))
	replayOn(t, server, cfg)
	predicted, err := predict.Predict(t.Context(), predict.Options{Replay: replay.Config{Traces: cfg.Traces}, Basis: predict.Basis{Calibrate: []string{cfg.Out}}})
	check(t, err)
	text, err := json.Marshal(predicted.Profile)
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "profile.json"), text, 0o600))
	return filepath.Join(dir, "profile.json")
}

func TestTheSearchLandsWhereASweepDoes(t *testing.T) {
	profile := profileOf(t, small)
	for by, from := range map[string]float64{capacity.ByUsers: 3, capacity.BySpeed: 3, capacity.ByRate: 6, capacity.ByConcurrency: 2} {
		onFakeClock(t, by, func(t *testing.T) {
			o := search(t, 40, nil, "ttft.p95<600ms")
			o.By = by
			found := find(t, o)
			o.NoPredict = true
			blind := find(t, o)

			// Whole replays, a little higher each time, up to the first that fails.
			var swept float64
			for load := from; ; load *= 1.04 {
				cfg := o.Replay
				switch cfg.Cache = "warm"; by {
				case capacity.ByUsers:
					cfg.Users = load
				case capacity.BySpeed:
					cfg.Speed = load
				case capacity.ByRate:
					cfg.Rate = load
				default:
					load = math.Ceil(load)
					cfg.Concurrency = int(load)
				}
				r, err := replay.Run(t.Context(), cfg)
				if check(t, err); !r.Passed() || r.Summary.QueueGrows {
					break
				}
				swept = load
			}
			t.Logf("the sweep found %.3g", swept)
			lands(t, "without a prediction", blind, swept, 8)
			steps := 4
			if by == capacity.ByConcurrency {
				// A closed loop's first requests leave at one instant, in the scheduler's order. After
				// some orders the prediction is no help, and it must then cost no step.
				steps = len(blind.Steps)
			}
			lands(t, "learning from its steps", found, swept, steps)

			o.NoPredict, o.Profile = false, profile
			guided := find(t, o)
			lands(t, "calibrated on a run", guided, swept, steps)
			if guided.PredictedLimit == nil || guided.Steps[0].Predicted == nil || blind.Steps[1].Predicted != nil {
				t.Error("want predictions beside the steps, unless they are turned off")
			}
		})
	}
}

func lands(t *testing.T, how string, r *capacity.Result, swept float64, steps int) {
	t.Helper()
	var loads []float64
	for _, s := range r.Steps {
		loads = append(loads, s.Load)
	}
	t.Logf("%s: %g to %g in %d steps, %v", how, *r.HighestPass, *r.LowestFail, len(r.Steps), loads)
	if math.Abs(*r.HighestPass/swept-1) > 0.1 || len(r.Steps) > steps {
		t.Errorf("want it within 10%% in at most %d steps", steps)
	}
}

func TestAPredictionForAnotherServerDoesNotMisleadTheSearch(t *testing.T) {
	for _, speed := range []float64{0.04, 0.4} {
		profile := profileOf(t, sim.Config{Speed: speed, MaxNumSeqs: 2})
		onFakeClock(t, fmt.Sprint(speed), func(t *testing.T) {
			o := search(t, 40, nil, "ttft.p95<600ms")
			o.By, o.Profile = capacity.BySpeed, profile
			misled := find(t, o)
			o.Profile, o.NoPredict = "", true
			lands(t, "misled", misled, *find(t, o).HighestPass, capacity.DefaultMaxSteps)
			if *misled.LowestFail > *misled.HighestPass*(1+capacity.Tolerance) {
				t.Error("the bracket did not close")
			}
		})
	}
}

func TestASearchOfGivenSteps(t *testing.T) {
	onFakeClock(t, "a hopeless step stops early, and no step sees another's prompts", func(t *testing.T) {
		var sent atomic.Int64
		o := search(t, 20, func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Header.Get("X-Tokentape-Phase") == "measure" {
				sent.Add(1)
			}
			return false
		}, "ttft.p95<600ms")
		var log strings.Builder
		o.Steps, o.Replay.Log = []float64{12, 1, 1}, &log
		r := find(t, o)
		if s := r.Steps[0]; !s.StoppedEarly || s.Outcome != capacity.Failed || sent.Load() > 10+120+40 {
			t.Errorf("sent %d requests, and the first step is %+v", sent.Load(), s)
		}
		// Leftover work or cached prompts would make these differ.
		if a, b := r.Steps[1].TTFT.Mean, r.Steps[2].TTFT.Mean; *a != *b || *r.HighestPass != 1 || *r.LowestFail != 12 {
			t.Errorf("equal steps took %v and %v ms; the bracket is %v to %v", *a, *b, *r.HighestPass, *r.LowestFail)
		}
		if !strings.HasPrefix(log.String(), "expected run time: about ") || r.Baseline.Completed != 10 || *r.Baseline.Concurrency > 1.001 {
			t.Errorf("the baseline is %+v, and the log\n%s", r.Baseline, &log)
		}
	})
	onFakeClock(t, "a growing queue fails a step that meets its objectives", func(t *testing.T) {
		o := search(t, 60, nil, "ttft.p95<1h")
		o.By, o.Steps = capacity.ByRate, []float64{4, 20}
		if r := find(t, o); *r.HighestPass != 4 || strings.Join(r.WhatFailed, ",") != "the queue grew" {
			t.Errorf("%v passed, and %q failed", *r.HighestPass, r.WhatFailed)
		}
	})
}

func TestASearchThatCannotFinish(t *testing.T) {
	// atRun calls a function from the start of the nth replay on, the baseline being the first.
	atRun := func(n int64, then func(http.ResponseWriter) bool) func(http.ResponseWriter, *http.Request) bool {
		var runs atomic.Int64
		return func(w http.ResponseWriter, r *http.Request) bool {
			if r.URL.Path == "/v1/models" {
				runs.Add(1)
			}
			return runs.Load() >= n && then(w)
		}
	}
	onFakeClock(t, "an interruption keeps the finished steps", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		o := search(t, 20, atRun(3, func(http.ResponseWriter) bool { time.AfterFunc(3*time.Second, cancel); return false }), "ttft.p95<600ms")
		r, err := capacity.Find(ctx, o)
		if check(t, err); !r.Interrupted || len(r.Steps) != 1 || *r.HighestPass != 1 || r.LowestFail != nil {
			t.Errorf("got %+v", r)
		}
	})
	onFakeClock(t, "so does a server that dies", func(t *testing.T) {
		o := search(t, 20, atRun(3, func(w http.ResponseWriter) bool { w.WriteHeader(http.StatusBadGateway); return true }), "ttft.p95<600ms")
		r, err := capacity.Find(t.Context(), o)
		if err == nil || r == nil || *r.HighestPass != 1 || !strings.Contains(strings.Join(r.Warnings, "\n"), "step 2 could not be run") {
			t.Errorf("got %+v, %v", r, err)
		}
	})
	onFakeClock(t, "objectives that a lone request misses end it at once", func(t *testing.T) {
		r := find(t, search(t, 20, nil, "ttft.p95<1ms"))
		if r.HighestPass != nil || len(r.Steps) > 2 || !strings.Contains(strings.Join(r.Warnings, "\n"), "even one request at a time") {
			t.Errorf("got %+v", r)
		}
	})
	onFakeClock(t, "an objective that covers nothing is an error", func(t *testing.T) {
		if _, err := capacity.Find(t.Context(), search(t, 10, nil, "class=batch:ttft.p95<1s")); err == nil || !strings.Contains(err.Error(), "covers no request") {
			t.Errorf("got %v", err)
		}
	})
}

func TestASearchOverFewSessions(t *testing.T) {
	onFakeClock(t, "sends no selection twice, and names loads by their sessions", func(t *testing.T) {
		var sent atomic.Int64
		o := search(t, 6, func(w http.ResponseWriter, r *http.Request) bool {
			if r.URL.Path == "/v1/models" {
				sent.Store(0)
			}
			refuse := r.Header.Get("X-Tokentape-Phase") == "measure" && sent.Add(1) > 5
			if refuse {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			return refuse
		}, "errors<1%")
		r := find(t, o)
		sizes := map[int]bool{}
		for _, s := range r.Steps {
			sizes[int(math.Round(6*s.Load))] = true
		}
		warnings := strings.Join(r.Warnings, "\n")
		if *r.HighestPass != 0.833 || *r.LowestFail != 1 || len(sizes) != len(r.Steps) ||
			!strings.Contains(warnings, "too few sessions for a finer answer") || strings.Contains(warnings, "ran out") {
			t.Errorf("got %g to %g in %d steps, and %s", *r.HighestPass, *r.LowestFail, len(r.Steps), warnings)
		}
	})
}

func TestASearchOutlivesItsTrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var path string
		var deleted atomic.Bool
		o := search(t, 20, func(http.ResponseWriter, *http.Request) bool {
			if !deleted.Swap(true) {
				check(t, os.Remove(path))
			}
			return false
		}, "ttft.p95<600ms")
		path = o.Replay.Traces[0]
		if found := find(t, o); found.Interrupted || len(found.Steps) < 3 || found.HighestPass == nil || found.LowestFail == nil {
			t.Errorf("the search did not finish: %+v", found)
		}
	})
}

func TestEveryStepOfASearchSendsWhatStandardInputHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := search(t, 20, nil, "ttft.p95<1h")
		file, err := os.Open(o.Replay.Traces[0])
		check(t, err)
		defer file.Close()
		o.Replay.Traces, o.Replay.Stdin, o.Steps = []string{"-"}, file, []float64{1, 2}
		if found := find(t, o); len(found.Steps) != 2 || found.HighestPass == nil || *found.HighestPass != 2 {
			t.Errorf("the search did not finish: %+v", found)
		}
	})
}
