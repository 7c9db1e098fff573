package compare

import (
	"encoding/xml"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/replay/result"
)

var light = queue{requests: 120, utilization: 0.1, noise: 0.1}

func gates(t *testing.T, texts ...string) (all []Gate) {
	t.Helper()
	for _, text := range texts {
		g, err := ParseGate(text)
		if err != nil {
			t.Fatal(text, err)
		}
		all = append(all, g)
	}
	return all
}

func side(rows []*result.Row, changes ...func(*result.Contract)) *Side {
	c := result.Contract{
		Workload: result.Workload{Hash: "h", APIs: []string{"chat"}},
		Load:     result.Load{Arrivals: result.ArrivalsRecorded, Speed: 1, Users: 1, Cache: "cold"},
		Deployment: result.Deployment{
			Models: []string{"m"}, Version: new("1"), Labels: map[string]string{"gpu": "H100"}, CacheSettings: map[string]string{"num_gpu_blocks": "1000"},
		},
	}
	for _, change := range changes {
		change(&c)
	}
	table := rowtable.New(rows...)
	return &Side{Name: "run", Rows: table, Record: evaluate.Run(c, table, nil, evaluate.Evidence{})}
}

func judged(t *testing.T, base, next *Side, o Options, verdict, headline string) *Result {
	t.Helper()
	r, err := Compare(base, next, o)
	if err != nil {
		t.Fatal(err)
	}
	if r.Verdict != verdict || !strings.Contains(r.Headline, headline) {
		t.Errorf("got %s, %q and %v; want %s and %q", r.Verdict, r.Headline, r.Gates, verdict, headline)
	}
	return r
}

func TestAnIntervalThatStraddlesTheLimitIsInconclusive(t *testing.T) {
	base, slower := side(light.rows(1, 1)), side(light.rows(2, 1.25))
	for gate, verdict := range map[string]string{
		"ttft.mean>10%": Fail, "ttft.mean>25%": Inconclusive, "ttft.mean>40%": Pass, "ttft.p50>5ms": Fail, "ttft.p50>1s": Pass,
		"ttft.p99>900%": Inconclusive, "tpot.p50>10%": Inconclusive, // too few requests, and none
	} {
		judged(t, base, slower, Options{Gates: gates(t, gate)}, verdict, "")
	}
	judged(t, slower, base, Options{Gates: gates(t, "ttft.mean>0%")}, Pass, "Pass. ")
}

func TestTheHeadlineFindsNoChangeInNoise(t *testing.T) {
	for n := range uint64(10) {
		q := queue{120, 0.1, 0.1, n}
		judged(t, side(q.rows(1, 1)), side(q.rows(2, 1)), Options{}, Pass, "No latency")
	}
}

func TestFewerTokensASecondIsWorse(t *testing.T) {
	decoding := func(ms float64) *Side {
		rows := light.rows(1, 1)
		for _, r := range rows {
			r.E2E, r.TPOT, r.OutputTokens = new(*r.TTFT+ms), new(ms/10), new(11)
		}
		return side(rows)
	}
	o := Options{Gates: gates(t, "tok_s.p50<-10%")}
	judged(t, decoding(100), decoding(125), o, Fail, "Fail. Tokens/s p50 fell by 20% and TPOT p95 rose by 25%")
	judged(t, decoding(125), decoding(100), o, Pass, "TPOT p95 fell by 20%")
}

func TestLostHitsShowAsSlowerWarmRequests(t *testing.T) {
	base, next := light.rows(1, 1), light.rows(1, 1)
	for i := range base {
		if base[i].ObservedCache, next[i].ObservedCache = trace.Cold, trace.Cold; i%2 == 0 {
			base[i].ObservedCache, base[i].TTFT = trace.Warm, new(*base[i].TTFT/4)
		}
	}
	r := judged(t, side(base), side(next), Options{Gates: gates(t, "cold:ttft.p50>1%", "warm:ttft.p50>10%")}, Fail, "Warm TTFT p50 rose by 300%")
	if r.Gates[0].Verdict != Pass {
		t.Errorf("cold requests did not change, and got %v", r.Gates[0])
	}
}

func TestNewFailuresAndSkipsFailUnlessAllowed(t *testing.T) {
	with := func(result, reason string) *Side {
		rows := light.rows(1, 1)
		rows[7].Result, rows[7].Error = result, reason
		return side(rows)
	}
	sound, failing, skipping := with(result.Completed, ""), with(result.Failed, "http_500"), with(result.Skipped, result.ReasonTooLong)
	judged(t, sound, failing, Options{}, Fail, "1 now fail")
	judged(t, sound, skipping, Options{Gates: gates(t, "errors>1%")}, Fail, "1 is skipped")
	judged(t, sound, failing, Options{Gates: gates(t, "errors>1%")}, Pass, "")
	judged(t, failing, failing, Options{}, Pass, "")
	judged(t, sound, with(result.Cancelled, result.ReasonAsRecorded), Options{}, Pass, "")
}

func TestFailuresAreAveragedOverRepeats(t *testing.T) {
	// failing has three repeats of 100 requests, of which some fail in the first few.
	failing := func(requests, repeats int) *Side {
		rows := queue{100, 0.5, 0.05, 1}.runs(1, 3, 1)
		for i, row := range rows {
			if i%100 < requests && row.Repeat < repeats {
				row.Result, row.Error = result.Failed, "http_500"
			}
		}
		return side(rows)
	}
	limit := func(gate string) Options { return Options{Gates: gates(t, gate)} }
	judged(t, failing(50, 1), failing(50, 3), limit("errors>30%"), Fail, "33.3 now fail in an average repeat")
	judged(t, failing(0, 0), failing(3, 1), limit("errors>1%"), Pass, "")
	judged(t, failing(0, 0), failing(1, 1), Options{}, Fail, "0.33 now fail in an average repeat")
	judged(t, failing(50, 2), failing(50, 1), Options{}, Pass, "")
}

func TestFewerRepeatsAloneAreNoNewFailure(t *testing.T) {
	before := tries{completed: 2, failed: 1}
	for after, want := range map[tries]float64{{completed: 1, failed: 1}: 0, {failed: 2}: 2.0 / 3} {
		if got := after.riseFrom(before, failed); math.Abs(got-want) > roundingError {
			t.Errorf("%v: got %v, want %v", after, got, want)
		}
	}
}

func TestAnUndeclaredDifferencePassesNoGate(t *testing.T) {
	rows := light.rows(1, 1)[:12]
	for name, change := range map[string]func(*result.Contract){
		"workload":       func(c *result.Contract) { c.Workload.Hash = "other" },
		"api":            func(c *result.Contract) { c.Workload.APIs = []string{"completions"} },
		"from":           func(c *result.Contract) { c.Workload.Selection.From = 60 },
		"speed":          func(c *result.Contract) { c.Load.Speed = 2 },
		"cache":          func(c *result.Contract) { c.Load.Cache = "warm" },
		"version":        func(c *result.Contract) { c.Deployment.Version = new("2") },
		"model":          func(c *result.Contract) { c.Deployment.Models = []string{"other"} },
		"gpu":            func(c *result.Contract) { c.Deployment.Labels = nil },
		"max_num_seqs":   func(c *result.Contract) { c.Deployment.Labels["max_num_seqs"] = "8" },
		"num_gpu_blocks": func(c *result.Contract) { c.Deployment.CacheSettings["num_gpu_blocks"] = "500" },
	} {
		judged(t, side(rows), side(rows, change), Options{}, Inconclusive, "(exploratory: "+name+")")
		judged(t, side(rows), side(rows, change), Options{Expected: []string{strings.ReplaceAll(name, "_", "-")}}, Pass, "")
	}

	judged(t, side(rows), side(rows, func(c *result.Contract) {
		c.Load.Salt, c.Deployment.Target, c.Deployment.Version, c.Deployment.CacheSettings["num_gpu_blocks"] = "2", "gateway", nil, "1003"
	}), Options{}, Pass, "")

	invalid := side(rows)
	invalid.Record.Valid, invalid.Record.InvalidReasons = false, []string{"it was interrupted"}
	judged(t, invalid, side(rows), Options{Expected: []string{Invalid}}, Inconclusive, "exploratory: invalid")
}

func TestRepeatsThatDisagreeWidenTheInterval(t *testing.T) {
	repeats := func(seed uint64, factors ...float64) (rows []*result.Row) {
		for n, factor := range factors {
			for _, r := range light.rows(seed+uint64(n), factor) {
				r.Repeat, rows = n, append(rows, r)
			}
		}
		return rows
	}
	o, base := Options{Gates: gates(t, "ttft.mean>10%")}, side(repeats(1, 1, 1, 1))
	if r := judged(t, base, side(repeats(4, 1.2, 1.2, 1.2)), o, Fail, ""); r.Pairs != light.requests || len(r.Notes) > 0 {
		t.Errorf("got %d pairs and the notes %q", r.Pairs, r.Notes)
	}
	judged(t, base, side(repeats(4, 1, 1, 1.6)), o, Inconclusive, "")
}

func TestAGatewaysCostIsInMilliseconds(t *testing.T) {
	rows := light.rows(1, 1)
	for _, r := range rows {
		*r.TTFT += 200
	}
	judged(t, side(light.rows(1, 1)), side(rows), Options{Question: result.QuestionOverhead}, Pass, "adds 200 ms to median TTFT (200 ms to 200 ms)")
}

func TestAGateThatCannotMeanWhatItSaysIsRefused(t *testing.T) {
	for _, text := range []string{
		"", "ttft>10%", "ttft.p95<10%", "ttft.p95>10", "ttft.p95>-5%", "ttft.p95>NaN%", "ttft.max>10%", "ttft.p100>10%",
		"speed.p95>10%", "errors.p95>1%", "errors>5ms", "cold:errors>1%", "tok_s.p50>5ms",
	} {
		if _, err := ParseGate(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestOutsideTextStaysTextInEveryForm(t *testing.T) {
	const hostile = "<img src=x>]]>[a](b)|\x1b[2J\n# x"
	next := side(light.rows(2, 1.25), func(c *result.Contract) { c.Deployment.Labels[hostile], c.Deployment.Version = hostile, new(hostile) })
	next.Name = hostile
	next.Record.Scores = []result.Score{{Task: hostile, Metric: hostile}}
	r := all(t, Options{Gates: gates(t, "ttft.mean>10%")}, side(light.rows(1, 1)), next, side(light.rows(1, 1)))
	var text, markdown, junit, page strings.Builder
	if HTML(&page, r) != nil || Text(&text, r) != nil || Markdown(&markdown, r) != nil || JUnit(&junit, r) != nil {
		t.Fatal("cannot write the result")
	}
	for _, raw := range []string{"\x1b", "\n# x"} {
		if strings.Contains(text.String(), raw) {
			t.Errorf("the terminal gets %q", raw)
		}
	}
	for _, raw := range []string{"\x1b", "\n# x", "<img", "[a](b)", ")|"} {
		if strings.Contains(markdown.String(), raw) {
			t.Errorf("the Markdown holds %q", raw)
		}
	}

	if html := page.String(); strings.Contains(html, "<img") || !strings.Contains(html, "&lt;img") || !strings.Contains(html, "<svg") {
		t.Error("the page must have charts, and hold the name as text")
	}

	type failure struct {
		Type string `xml:"type,attr"`
		Text string `xml:",chardata"`
	}
	var suite struct {
		Failures int       `xml:"failures,attr"`
		Each     []failure `xml:"testcase>failure"`
	}
	if err := xml.Unmarshal([]byte(junit.String()), &suite); err != nil || suite.Failures != 3 || len(suite.Each) != 3 {
		t.Fatalf("%v in\n%s", err, &junit)
	}
	if !slices.ContainsFunc(suite.Each, func(f failure) bool { return f.Type == Fail && strings.Contains(f.Text, "<img src=x>]]>") }) {
		t.Errorf("no failure names the difference in\n%s", &junit)
	}
}

func TestTheHeadlineSaysWhatTheVerdictLacks(t *testing.T) {
	base, slower := side(light.rows(1, 1)), side(light.rows(2, 1.25))
	judged(t, base, slower, Options{Gates: gates(t, "errors>1%")}, Pass, "Pass, but no latency gate was set: add one like --fail-on")
	judged(t, base, slower, Options{Gates: gates(t, "ttft.mean>40%")}, Pass, "Pass. ")
	judged(t, base, slower, Options{Gates: gates(t, "ttft.mean>25%")}, Inconclusive, "More requests or more repeats")
}

func TestAGatesReasonHasTheTablesSign(t *testing.T) {
	for _, c := range []struct {
		gate                string
		estimate, low, high float64 // for the worse
		want                string
	}{
		{"ttft.p50>10%", -0.94, -0.95, -0.93, "94.0% better (-95.0% to -93.0%)"},
		{"ttft.p50>5ms", 8, 7, 9, "8.0 ms worse (+7.0 to +9.0 ms)"},
		{"tok_s.p50>10%", 0.2, 0.15, 0.25, "20.0% worse (-25.0% to -15.0%)"},
	} {
		if _, got := gates(t, c.gate)[0].decide(c.estimate, c.low, c.high); got != c.want {
			t.Errorf("%s: got %q, want %q", c.gate, got, c.want)
		}
	}
}

func TestTheCachedShareChangesByPoints(t *testing.T) {
	r := &Result{Paired: true, Base: Overview{CachedShare: new(0.5)}, New: Overview{CachedShare: new(0.2)}}
	s := &Set{Base: r.Base, Comparisons: []*Result{r}, sides: make([]*Side, 2)}
	if got := s.totalsBlock().Table[1][3]; got != "-30.0 points" {
		t.Errorf("got %q", got)
	}
}

func TestWhatASweepVariedIsExpectedButNeverTheLoad(t *testing.T) {
	rows := light.rows(1, 1)[:12]
	swept := func(value string, more func(*result.Contract)) *Side {
		return side(rows, func(c *result.Contract) {
			c.Deployment.Varied, c.Deployment.Labels["seqs"] = []string{"seqs", "speed"}, value
			more(c)
		})
	}
	nothing := func(*result.Contract) {}
	follows := func(c *result.Contract) {
		c.Deployment.Labels["gpu"], c.Deployment.Labels["speed"], c.Deployment.CacheSettings["num_gpu_blocks"] = "A100", "fast", "500"
	}
	base := swept("8", nothing)
	if r := judged(t, base, swept("64", follows), Options{}, Pass, ""); len(r.Differences) != 4 {
		t.Errorf("got %v", r.Differences)
	}
	for name, next := range map[string]*Side{
		"speed":    swept("64", func(c *result.Contract) { follows(c); c.Load.Speed = 2 }),
		"workload": swept("64", func(c *result.Contract) { c.Workload.Hash = "other" }),
		"version":  swept("8", func(c *result.Contract) { c.Deployment.Version = new("2") }),
		"seqs":     swept("64", func(c *result.Contract) { c.Deployment.Varied = nil }),
	} {
		judged(t, base, next, Options{}, Inconclusive, "(exploratory: "+name+")")
	}
}
