package predict_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/predict"
	"github.com/tokentape/tokentape/internal/predict/fit"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/replay"
)

// cycle writes a request a second, whose prompts come round after so many.
func cycle(t *testing.T, requests, prompts int) []string {
	var text strings.Builder
	for i := range requests {
		fmt.Fprintf(&text, `{"timestamp":%d,"input_length":1024,"output_length":8,"hash_ids":[%d,%d]}`+"\n", 1000*i, 2*(i%prompts), 2*(i%prompts)+1)
	}
	path := filepath.Join(t.TempDir(), "trace.jsonl")
	check(t, os.WriteFile(path, []byte(text.String()), 0o600))
	return []string{path}
}

func TestEnoughCacheForAWarmWindowHoldsWhatCameBeforeIt(t *testing.T) {
	window := replay.Config{Traces: cycle(t, 200, 100), Cache: "warm", Filter: replay.Filter{From: 190 * time.Second}}
	o := predict.Options{Replay: window, CacheOnly: true}
	e := mustPredict(t, o).Enough
	o.CacheSizes = tokens(e.CacheTokens)
	if share := *mustPredict(t, o).Scenarios[0].CachedShare; share != e.CachedShare || share < 0.9 || e.CacheTokens < 100_000 || e.CacheTokens > 125_000 {
		t.Errorf("%+v is said to be enough for a hundred prompts, and hits %.3f", *e, share)
	}
}

// offBy predicts from a profile whose fit missed one figure by some share.
func offBy(t *testing.T, figure string, share float64, slo ...string) *predict.Result {
	profile, err := fit.Read(t.Context(), "../../testdata/profile/v1/profile.json")
	check(t, err)
	profile.Error.Figures[figure] = share
	saved, err := os.Create(filepath.Join(t.TempDir(), "profile.json"))
	check(t, err)
	defer saved.Close()
	check(t, rundir.WriteJSON(saved, profile))
	return mustPredict(t, predict.Options{Replay: replay.Config{Traces: cycle(t, 40, 40), SLO: slo}, Basis: predict.Basis{Profile: saved.Name()}})
}

func TestALimitWithinTheFitsErrorIsACloseCall(t *testing.T) {
	value, _ := offBy(t, "ttft_ms.p95", 0).Scenarios[0].Latency(metric.TTFT, "p95")
	slo := fmt.Sprintf("ttft.p95<%.1fms", 1.3**value)
	for share, want := range map[float64]bool{0: false, -0.3: true} {
		r := offBy(t, "ttft_ms.p95", share, slo)
		if s := r.Scenarios[0]; !*s.MeetsSLO || s.CloseCall != want || (r.Answer.Range[1] == nil) != want {
			t.Errorf("off by %v: close is %t; %s", share, s.CloseCall, r.Answer.Sentence)
		}
	}
}

func TestAFitThatIsPoorInTPOTJudgesNoObjectiveAboutPace(t *testing.T) {
	for slo, judged := range map[string]bool{"ttft.p95<2s": true, "tpot.p95<1s": false, "itl.p99<1s": false, "tok_s.p50>1": false} {
		r := offBy(t, "tpot_ms.p95", -0.6, slo)
		if (r.Scenarios[0].MeetsSLO != nil) != judged || (r.Answer.Replicas != nil) != judged || !strings.Contains(fmt.Sprint(r.Warnings), "poor in TPOT") {
			t.Errorf("%s: %s %q", slo, r.Answer.Sentence, r.Warnings)
		}
		if figures := fmt.Sprint(predict.Page(r).Figures); strings.Contains(figures, "TPOT") || !strings.Contains(figures, "TTFT") {
			t.Errorf("%s: the page leads with %s", slo, figures)
		}
		if value, span := r.Scenarios[0].Latency(metric.TPOT, "p50"); span[1] < 1.5**value {
			t.Errorf("%s: the median TPOT of %v has the range %v", slo, *value, *span)
		}
	}
}

func TestACachedShareThatHangsOnTheTimingsSaysSo(t *testing.T) {
	o := predict.Options{
		Replay: replay.Config{Traces: cycle(t, 3, 2)}, Basis: predict.Basis{Profile: "../../testdata/profile/v1/profile.json"},
		Fleets: []int{2}, Routings: []string{"prefix"}, CacheSizes: tokens(1040),
	}
	const warning = "depends on which requests overlap"
	apart := mustPredict(t, o)
	if strings.Contains(fmt.Sprint(apart.Warnings), warning) {
		t.Errorf("requests a second apart: %q", apart.Warnings)
	}
	// The second request comes just as the first ends, so it may take its replica and evict what the third needs.
	o.Speeds = []float64{1000 / *apart.Scenarios[0].Summary.E2E.Max}
	if warnings := fmt.Sprint(mustPredict(t, o).Warnings); !strings.Contains(warnings, warning) || !strings.Contains(warnings, "it is 0.0% to 32.") {
		t.Errorf("requests that touch: %s", warnings)
	}
}
