package synth

import (
	"math"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/base/stats"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func near(t *testing.T, what string, got, want, within float64) {
	t.Helper()
	if !(math.Abs(got-want) <= within) {
		t.Errorf("%s is %.4g, want %.4g within %.2g", what, got, want, within)
	}
}

func TestDistributionsHaveTheFiguresThatTheyName(t *testing.T) {
	for _, c := range []struct {
		spellings      string
		times          bool
		mean, p50, p95 float64
	}{
		{"800|+800|0.8k", false, 800, 800, 800},
		{"200-2000|200..2k|uniform:200,2000|Uniform(200, 2000)|uniform:200-2000|min=200,max=2000", false, 1100, 1100, 1910},
		{"normal:800,200|mean=800,stddev=200|gaussian(mean=800, std=200)", false, 800, 800, 1129},
		{"exponential:800|exp(mean=800)", false, 800, 554.5, 2397},
		{"exponential:800,max=1000", false, 570.8, 554.5, 1000},
		{"lognormal:median=800,sigma=0.5|lognormal:906.5,483.1|p50=800,p95=1821|p5=351.5,median=800,p99=2560", false, 906.5, 800, 1821},
		{"4000:20%,200:80%|200:4,4000:1|200,200,200,200,4000", false, 960, 200, 4000},
		{"1500ms|1.5s", true, 1.5, 1.5, 1.5},
		{"0s-1m|uniform:0,60s", true, 30, 30, 57},
		{"exponential:10s", true, 10, 6.93, 29.96},
		{"1s:80%,1m:20%", true, 12.8, 1, 60},
	} {
		for text := range strings.SplitSeq(c.spellings, "|") {
			d, err := ParseCounts(text, 1)
			if c.times {
				d, err = ParseTimes(text)
			}
			if err != nil {
				t.Errorf("%s: %v", text, err)
				continue
			}
			sample := make(stats.Sample, 10000)
			for i := range sample {
				sample[i] = d.at((float64(i) + 0.5) / float64(len(sample)))
			}
			got := sample.Describe()
			near(t, text+": mean", *got.Mean, c.mean, c.mean/200)
			near(t, text+": p50", *got.P50, c.p50, c.p50/200)
			near(t, text+": p95", *got.P95, c.p95, c.p95/200)
		}
	}
}

func TestAWrongDistributionSaysWhy(t *testing.T) {
	for text, complaint := range map[string]string{
		"": "write it like 800", "0": "1 or more", "-5": "no number", "1.5": "whole number", "nan": "none of", "1-1e99": "no number",
		"2000-200": "least value", "zipf:3": "none of uniform", "normal:800": "fit no distribution", "normal:1,2,3": "needs a name",
		"normal:800,200,max=100": "the mean must", "mean=5,mean=6": "twice", "lognormal:7,0.5": "sigma", "uniform:5": "fit no",
		"p50=900,p95=800": "lower value", "p50=9,p100=10": "no percentile", "p50=9": "fit no", "=1,p5=2": "fit no",
		"1,000": "without one", "1:50%,2:20%": "70%", "1:1,2": "every value", "1:0,2:1": "above zero",
		strings.Repeat("1,", maxItems) + "1": "at most",
	} {
		if _, err := ParseCounts(text, 1); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%.20q: got %v, want %q", text, err, complaint)
		}
	}
	if _, err := ParseTimes("2-30s"); err == nil || !strings.Contains(err.Error(), "with a unit") {
		t.Errorf("a time without a unit: %v", err)
	}
}

func FuzzDistribution(f *testing.F) {
	for _, seed := range []string{"5", "2-9", "normal(5,2)", "p50=3,p99=9,max=7", "1:2,3:4", "lognormal:median=3,sigma=9", "mean=2,sd=0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := ParseCounts(text, 1)
		if err != nil || !d.Varies() {
			return
		}
		if low, high := d.count(0), d.count(1); low < 1 || d.Median() < low || high < d.Median() || high > MaxTokens {
			t.Errorf("%q goes from %d through %d to %d", text, low, d.Median(), high)
		}
	})
}
