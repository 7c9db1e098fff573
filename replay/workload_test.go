package replay

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/replay/result"
)

func TestOneWorkloadIsReplayedAgainstTwoTargetsAtOnce(t *testing.T) {
	p := newTape(t)
	for _, session := range []string{"a", "b", "c"} {
		p.converse(session, words(40, "system"), words(70, session), 0, ms, 2*ms, 3*ms)
	}
	traces := p.shape()
	w := must(Load(t.Context(), Config{Traces: traces}))
	defer w.Close()
	if err := os.Remove(traces[0]); err != nil {
		t.Fatal(err)
	}

	// Each target and scale needs a sizing of its own.
	var runs sync.WaitGroup
	for _, c := range []struct {
		server sim.Config
		scale  float64
	}{{sim.Config{}, 0}, {sim.Config{Model: "other", BlockSize: 4}, 0}, {sim.Config{}, 2}, {sim.Config{BlockSize: 32}, 2}} {
		site := listening(t, c.server)
		runs.Go(func() {
			var rows []*result.Row
			record, err := Run(t.Context(), site.aim(Config{
				Workload: w, Model: c.server.Model, ScaleLengths: c.scale, Concurrency: 2, History: "recorded", Repeat: 2,
				OnRow: func(row *result.Row) { rows = append(rows, row) },
			}))
			if err != nil {
				t.Error(err)
				return
			}
			equal(t, "completed, rows", []int{record.Summary.Completed, len(rows)}, []int{2 * w.Len(), 2 * w.Len()})
			equal(t, "whether the hash is the workload's", record.Contract.Workload.Hash == w.Hash(), c.scale == 0)
			for i, row := range rows {
				recorded := p.records[i%w.Len()/3+i%3*4]
				equal(t, "request", row.ID, recorded.ID)
				equal(t, "prompt tokens", *row.PromptTokens, *recorded.PromptTokens*max(1, int(c.scale)))
			}
		})
	}
	runs.Wait()
}

func TestLoadSelectsNothingAndTakesTheConfigOfPrepare(t *testing.T) {
	cfg := listening(t, sim.Config{}).aim(Config{
		Traces: newTape(t).arrivals(0, ms, 2*ms).shape(), Limit: 2,
		Plan: filepath.Join(t.TempDir(), "plan.json"), Shards: 2, StartIn: time.Minute,
	})
	cfg.Out = ""
	cfg.Workload = must(Load(t.Context(), cfg))
	defer cfg.Workload.Close()
	equal(t, "loaded, scheduled", []int{cfg.Workload.Len(), must(Prepare(t.Context(), cfg)).Scheduled}, []int{3, 2})
}

func TestAClosedWorkloadIsRefused(t *testing.T) {
	w := must(Load(t.Context(), Config{Traces: newTape(t).arrivals(0, time.Second).shape()}))
	equal(t, "scheduled", must(DryRun(t.Context(), Config{Workload: w})).Scheduled, 2)
	w.Close()
	if _, err := DryRun(t.Context(), Config{Workload: w}); !errors.Is(err, ErrConfig) {
		t.Errorf("got %v, want a configuration error", err)
	}
}
