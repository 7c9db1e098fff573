package predict_test

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tokentape/tokentape/internal/backstage"
	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/predict"
	"github.com/tokentape/tokentape/internal/predict/modelsize"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/replay"
)

func public(t *testing.T, name string) []string {
	folder := os.Getenv("TOKENTAPE_TEST_DATA")
	if folder == "" {
		t.Skip("set TOKENTAPE_TEST_DATA to a folder that holds " + name)
	}
	return []string{filepath.Join(folder, name)}
}

func tokens(counts ...int) (sizes []modelsize.Size) {
	for _, n := range counts {
		sizes = append(sizes, modelsize.Size{Tokens: n, Unlimited: n == 0})
	}
	return sizes
}

func mustPredict(t *testing.T, o predict.Options) *predict.Result {
	t.Helper()
	r, err := predict.Predict(t.Context(), o)
	check(t, err)
	return r
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// truth is what a trace recorded.
type truth struct {
	ttft, e2e  stats.Distribution
	throughput float64
}

func recordedIn(t *testing.T, traces []string) truth {
	loaded, err := replay.Load(t.Context(), replay.Config{Traces: traces})
	check(t, err)
	defer loaded.Close()
	w, _ := backstage.Recorded(loaded)
	var ttft, e2e stats.Sample
	var end float64
	for r := range w.Scan {
		ttft.Add(r.Recorded.TTFTMillis)
		e2e.Add(r.Recorded.E2EMillis)
		end = max(end, (r.Arrival + r.Duration() - w.Request(0).Arrival).Seconds())
	}
	return truth{ttft.Describe(), e2e.Describe(), float64(w.Len()) / end}
}

// compare returns the errors of TTFT p95 and of total time at p50 and p95, their ranges' widths, and how many hold the truth.
func (want truth) compare(t *testing.T, name string, s *predict.Scenario) (errors, widths stats.Sample, inside int) {
	for _, f := range []struct {
		metric     *metric.Metric
		percentile string
		truth      float64
	}{{metric.TTFT, "p95", *want.ttft.P95}, {metric.E2E, "p50", *want.e2e.P50}, {metric.E2E, "p95", *want.e2e.P95}} {
		value, span := s.Latency(f.metric, f.percentile)
		t.Logf("%s %s %s: %+.1f%%, %.0f in %.0f", name, f.metric.Name, f.percentile, 100*(*value/f.truth-1), f.truth, *span)
		errors, widths = append(errors, math.Abs(*value/f.truth-1)), append(widths, (span[1]-span[0]) / *value)
		if span[0] <= f.truth && f.truth <= span[1] {
			inside++
		}
	}
	return errors, widths, inside
}

func TestALightRunOfAnH100PredictsItsOthers(t *testing.T) {
	t.Parallel()
	on := func(name string) predict.Options {
		return predict.Options{
			Replay:     replay.Config{Traces: public(t, "gpu/h100_"+name+".jsonl.zst")},
			CacheSizes: tokens(288608), MaxSeqs: []int{256}, BatchedTokens: []int{8192},
		}
	}
	saved, err := os.Create(filepath.Join(t.TempDir(), "profile.json"))
	check(t, err)
	defer saved.Close()
	check(t, rundir.WriteJSON(saved, mustPredict(t, on("2rps")).Profile))

	var errors, widths stats.Sample
	held := 0
	for _, name := range []string{"2rps_twin", "6rps", "10rps"} {
		o := on(name)
		o.Profile = saved.Name()
		e, w, inside := recordedIn(t, o.Replay.Traces).compare(t, name, mustPredict(t, o).Scenarios[0])
		errors, widths, held = append(errors, e...), append(widths, w...), held+inside
	}
	median, worst, width := *errors.Describe().P50, slices.Max(errors), *widths.Describe().P50
	t.Logf("median error %.1f%%, worst %.1f%%; %d of %d in their ranges, of median width %.1f%%", 100*median, 100*worst, held, len(errors), 100*width)
	if median > 0.05 || worst > 0.12 || 10*held < 8*len(errors) || width > 0.3 {
		t.Error("want at most 5% and 12%, and 80% within ranges of at most 30%")
	}

	for _, name := range []string{"saturated", "mixed_saturated"} {
		o := on(name)
		o.Profile, o.Replay.Concurrency = saved.Name(), 256
		want, s := recordedIn(t, o.Replay.Traces), mustPredict(t, o).Scenarios[0]
		want.compare(t, name, s)
		off := *s.Summary.RequestThroughput/want.throughput - 1
		if t.Logf("%s throughput: %+.1f%%", name, 100*off); math.Abs(off) > 0.05 || len(s.Extrapolated) == 0 {
			t.Errorf("want it within 5%%, and called extrapolated: %q", s.Extrapolated)
		}
	}
}

func TestASaturatedRunSaysLittleOfALightOneAndItsRangeShowsThat(t *testing.T) {
	t.Parallel()
	o := predict.Options{
		Replay: replay.Config{Traces: public(t, "gpu/h100_2rps.jsonl.zst")}, Basis: predict.Basis{Calibrate: public(t, "gpu/h100_mixed_saturated.jsonl.zst")},
		CacheSizes: tokens(288608), MaxSeqs: []int{256}, BatchedTokens: []int{8192},
	}
	s := mustPredict(t, o).Scenarios[0]
	if _, _, inside := recordedIn(t, o.Replay.Traces).compare(t, "2rps", s); inside < 3 || len(s.Extrapolated) == 0 {
		t.Errorf("%d of 3 are in their ranges; extrapolated: %q", inside, s.Extrapolated)
	}
}

func TestAnOverloadedRunIsReproducedWithOrWithoutItsSettings(t *testing.T) {
	for name, o := range map[string]predict.Options{"rtx4090": {CacheSizes: tokens(41408)}, "rtxpro6000": {MaxSeqs: []int{128}}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o.Replay.Traces = public(t, "gpu/"+name+"_llama8b.jsonl.zst")
			for how, o := range map[string]predict.Options{"told": o, "untold": {Replay: o.Replay}} {
				r := mustPredict(t, o)
				t.Logf("%s: %+v", how, r.Settings)
				if errors, _, _ := recordedIn(t, o.Replay.Traces).compare(t, how, r.Scenarios[0]); slices.Max(errors) > 0.1 || r.Profile.Poor {
					t.Error("want a good fit, within 10%")
				}
			}
		})
	}
}

func TestMooncakeHitsBySizeAndRouting(t *testing.T) {
	t.Parallel()
	o := predict.Options{Replay: replay.Config{Traces: public(t, "mooncake_conversation_trace.jsonl"), BlockSize: 512}, CacheOnly: true}
	agree := func(tolerance float64, want ...float64) {
		for i, s := range mustPredict(t, o).Scenarios {
			if t.Logf("%.2f%% for %.1f%%", 100**s.CachedShare, want[i]); math.Abs(100**s.CachedShare-want[i]) > tolerance {
				t.Errorf("that is more than %g points off", tolerance)
			}
		}
	}
	o.CacheSizes = tokens(512e3, 5120e3, 15360e3, 25600e3, 0)
	agree(0.3, 4.5, 21.6, 33.2, 36.2, 37.4)
	o.CacheSizes, o.Fleets, o.Routings = tokens(4e6), []int{4}, []string{"round-robin", "prefix"}
	agree(1.5, 15, 34)
}
