package sweep

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/replay/result"
)

// entry has a run for each goodput, all with one TTFT against a limit of 100.
func entry(name string, ttft, price float64, goodputs ...float64) *Entry {
	e := &Entry{name: name}
	if price > 0 {
		e.CostPerHour = &price
	}
	for _, goodput := range goodputs {
		objectives := &result.Objectives{Each: []result.Verdict{{Metric: "ttft", Value: &ttft, Met: ttft <= 100}}}
		e.trials = append(e.trials, &trial{record: &result.Record{Objectives: objectives}, alike: &result.Summary{}, met: ttft <= 100, score: around(goodput, rateLuck)})
	}
	return e
}

func ranks(entries ...*Entry) string {
	var each []string
	for _, e := range rankEntries(entries) {
		each = append(each, strings.TrimSpace(fmt.Sprint(*e.Rank, " ", e.name, " ", e.BehindBy)))
	}
	return strings.Join(each, ", ")
}

func TestObjectivesComeBeforeGoodputAndGoodputBeforeCost(t *testing.T) {
	for want, entries := range map[string][]*Entry{
		"1 slow, 2 quick objectives":      {entry("quick", 300, 0, 20), entry("slow", 50, 0, 10)},
		"1 dear, 2 cheap goodput":         {entry("cheap", 50, 1, 10), entry("dear", 50, 5, 20)},
		"1 cheap, 2 dear cost":            {entry("dear", 40, 5, 10.1), entry("cheap", 50, 1, 10)},
		"1 under, 1 over":                 {entry("over", 102, 0, 10), entry("under", 98, 0, 10)},
		"1 a, 1 b, 3 c goodput":           {entry("c", 50, 0, 5), entry("a", 50, 0, 10), entry("b", 50, 0, 10)},
		"1 steady, 2 lower goodput":       {entry("lower", 50, 0, 10, 10.02, 10.01), entry("steady", 50, 0, 10.5, 10.52, 10.51)},
		"1 erratic, 1 within":             {entry("within", 50, 0, 10, 10, 10), entry("erratic", 50, 0, 9, 15, 15)},
		"1 near, 2 far objectives":        {entry("far", 2000, 1, 0), entry("near", 110, 5, 0)},
		"1 some, 2 none goodput":          {entry("none", 900, 0, 0), entry("some", 400, 0, 3)},
		"1 meets, 2 misses it objectives": {entry("misses it", 103, 1, 10), entry("meets", 99, 5, 10)},
	} {
		if got := ranks(entries...); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestASettingDoesNotWinBySkippingTheLongRequests(t *testing.T) {
	type lost struct{ skipped, clipped int }
	with := func(e *Entry, context int, l lost) *Entry {
		e.trials[0].record.Contract.Deployment.ContextLength = &context
		e.trials[0].alike = &result.Summary{Scheduled: 60, Clipped: l.clipped, Skips: map[string]int{result.ReasonTooLong: l.skipped}}
		return e
	}
	const spared, fair = "1 long, 2 short skips", "1 short, 2 long objectives"
	for _, c := range []struct {
		short, long lost
		want        string
	}{
		{lost{skipped: 29}, lost{}, spared},
		{lost{clipped: 29}, lost{}, spared},
		{lost{clipped: 2}, lost{clipped: 2}, spared},
		{lost{skipped: 2}, lost{skipped: 2}, fair},
		{lost{}, lost{}, fair},
	} {
		if got := ranks(with(entry("short", 50, 0, 20), 1000, c.short), with(entry("long", 300, 0, 5), 8000, c.long)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestEqualServersAreATie(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, repeats := range []int{1, 2, 3, 5} {
		ties := 0
		for range 400 {
			var entries []*Entry
			for range 3 {
				var goodputs []float64
				for range repeats {
					goodputs = append(goodputs, 10*math.Exp(0.025*random.NormFloat64()))
				}
				entries = append(entries, entry("", 50, 0, goodputs...))
			}
			if ranks(entries...) == "1, 1, 1" {
				ties++
			}
		}
		if ties < 380 {
			t.Errorf("with %d repeats, %d of 400", repeats, ties)
		}
	}
}

func TestNoSettingKeepsItsPlaceFromRoundToRound(t *testing.T) {
	settings := []*setting{{price: 1}, {price: 2}, {price: 3}}
	var got []string
	for round := range 4 {
		var prices []float64
		for _, s := range order(settings, round) {
			prices = append(prices, s.price)
		}
		got = append(got, fmt.Sprint(prices))
	}
	if want := []string{"[1 2 3]", "[3 2 1]", "[2 3 1]", "[1 3 2]"}; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestAVariablesValues(t *testing.T) {
	for text, want := range map[string][]string{
		"a=1, 2":                 {"1", "2"},
		"--eager=,--on":          {"", "--on"},
		`a={"x":1,"y":[1,2]},{}`: {`{"x":1,"y":[1,2]}`, "{}"},
		`a=x\,y,z\`:              {"x,y", `z\`},
	} {
		if v, err := ParseVariable(text); err != nil || !slices.Equal(v.Values, want) {
			t.Errorf("%s: got %q, %v", text, v.Values, err)
		}
	}
}
