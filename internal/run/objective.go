package run

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/stats"
)

// Objective is a limit such as "ttft.p95<2s", "tok_s.p5>20" or "errors<1%",
// optionally for one class or model: "class=chat:ttft.p95<2s".
type Objective struct {
	text       string
	scope      string // "class", "model" or empty
	scopeValue string
	metric     string
	percentile float64 // negative for the mean
	limit      float64 // milliseconds, tokens a second, or a share
}

var objectiveForm = regexp.MustCompile(`^(?:(class|model)=(.+):)?\s*(ttft|tpot|itl|e2e|tok_s|errors)(?:\.(mean|max|min|p\d+(?:\.\d+)?))?\s*([<>])=?\s*(\S+)$`)

// ParseObjective reads an objective. A value at the limit meets it.
func ParseObjective(text string) (Objective, error) {
	text = strings.TrimSpace(text)
	fail := func(advice string) (Objective, error) { return Objective{}, fmt.Errorf("%q: %s", text, advice) }
	m := objectiveForm.FindStringSubmatch(text)
	if m == nil {
		return fail("write it like 'ttft.p95<2s', in quotes; the metrics are ttft, tpot, itl, e2e, tok_s and errors")
	}
	o := Objective{text: text, scope: m[1], scopeValue: m[2], metric: m[3]}
	statistic, above, value := m[4], m[5] == ">", m[6]
	example := cmp.Or(map[string]string{"tok_s": "tok_s.p5>20", "errors": "errors<1%"}[o.metric], o.metric+".p95<2s")
	switch {
	case above && o.metric != "tok_s":
		return fail(fmt.Sprintf("%s takes a ceiling, so write it with <, like '%s'", o.metric, example))
	case !above && o.metric == "tok_s":
		return fail(fmt.Sprintf("tok_s takes a floor, so write it with >, like '%s'", example))
	case statistic != "" && o.metric == "errors":
		return fail(fmt.Sprintf("errors takes no statistic; write it like '%s'", example))
	case statistic == "" && o.metric != "errors":
		return fail(fmt.Sprintf("%s needs a percentile or .mean, like '%s'", o.metric, example))
	}
	var ok bool
	if o.percentile, ok = stats.ParseStatistic(statistic); !ok && statistic != "" {
		return fail("a percentile is at most p100; write p99.9 or p999 for the tail")
	}

	var err error
	switch o.metric {
	case "errors":
		number, percent := strings.CutSuffix(value, "%")
		if o.limit, err = strconv.ParseFloat(number, 64); percent {
			o.limit /= 100
		}
		if err != nil || !(o.limit >= 0 && o.limit < 1) {
			return fail("give errors as a share, such as 1%")
		}
	case "tok_s":
		if o.limit, err = strconv.ParseFloat(value, 64); err != nil || !(o.limit > 0) || math.IsInf(o.limit, 0) {
			return fail("give tok_s as a number of tokens a second")
		}
	default:
		d, err := time.ParseDuration(value)
		if err != nil || d <= 0 {
			return fail("give the limit with a unit, such as 200ms or 2s")
		}
		o.limit = float64(d) / float64(time.Millisecond)
	}
	return o, nil
}

// String returns the objective as it was written.
func (o Objective) String() string { return o.text }

// Scope returns "class" or "model" and its name, if the objective is limited to one.
func (o Objective) Scope() (kind, name string) { return o.scope, o.scopeValue }

// Objectives is the verdict on a run's objectives.
type Objectives struct {
	Met bool `json:"met"`
	// Judged counts the requests that failed or that some objective measured.
	Judged int `json:"judged"`
	// Attainment is the share of those that each met every limit by themselves,
	// and Goodput is how many did so a second. Both are null if there are none.
	Attainment *float64  `json:"attainment"`
	Goodput    *float64  `json:"goodput"`
	Each       []Verdict `json:"each"`
}

// Verdict is how one objective fared.
type Verdict struct {
	Objective string  `json:"objective"`
	Metric    string  `json:"metric"`
	Met       bool    `json:"met"`
	Limit     float64 `json:"limit"`
	// Value is null if it covers no request, or if failures decide it.
	Value      *float64 `json:"value"`
	Covered    int      `json:"covered"`
	Attainment *float64 `json:"attainment"`
	// Thin is set if the percentile has too few samples behind it.
	Thin bool `json:"thin"`
}

// Judge returns nil if there are no objectives. A failure is a miss. A request
// that was skipped, or cancelled as recorded, is not counted.
func Judge(objectives []Objective, rows []*Row, seconds float64) *Objectives {
	if len(objectives) == 0 {
		return nil
	}
	rows = slices.DeleteFunc(slices.Clone(rows), func(r *Row) bool { return !judged(r) })
	all := &Objectives{Met: true}
	marks := make([]mark, len(rows))
	for _, o := range objectives {
		v := o.judge(rows, marks)
		all.Met, all.Each = all.Met && v.Met, append(all.Each, v)
	}
	good := 0
	for i, r := range rows {
		if r.Result != Completed || marks[i].measured {
			all.Judged++
		}
		if r.Result == Completed && marks[i].measured && !marks[i].missed {
			good++
		}
	}
	if all.Judged > 0 {
		all.Attainment, all.Goodput = stats.Ratio(good, all.Judged), stats.Ratio(float64(good), seconds)
	}
	return all
}

// mark is how a request has fared under the objectives so far.
type mark struct{ measured, missed bool }

// judged leaves out what was not the server's doing.
func judged(r *Row) bool {
	return r.Result != Skipped && r.Error != ReasonAsRecorded && r.Error != ReasonHopeless
}

func (o Objective) covers(r *Row) bool {
	return (o.scope != "class" || r.Class == o.scopeValue) && (o.scope != "model" || r.Model == o.scopeValue)
}

func (o Objective) judge(rows []*Row, marks []mark) Verdict {
	v := Verdict{Objective: o.text, Metric: o.metric, Limit: o.limit}
	var all stats.Sample
	good := 0
	for i, r := range rows {
		if !o.covers(r) {
			continue
		}
		own := o.values(r)
		if len(own) == 0 {
			continue
		}
		v.Covered, all = v.Covered+1, append(all, own...)
		if marks[i].measured = true; o.meets(o.statistic(own)) {
			good++
		} else {
			marks[i].missed = true
		}
	}
	if v.Covered == 0 {
		return v // nothing shows that it was met
	}
	value := o.statistic(all)
	v.Met, v.Attainment = o.meets(value), stats.Ratio(good, v.Covered)
	v.Thin = stats.Thin(o.percentile, len(all))
	if !math.IsInf(value, 0) {
		v.Value = &value
	}
	return v
}

// values are a request's samples of the metric; the worst possible if it failed.
func (o Objective) values(r *Row) (s stats.Sample) {
	failed := r.Result != Completed
	switch {
	case o.metric == "errors" && failed:
		s = append(s, 1)
	case o.metric == "errors":
		s = append(s, 0)
	case o.metric != "e2e" && !r.Stream:
	case o.metric == "tok_s" && failed:
		s = append(s, 0)
	case o.metric == "itl" && failed:
		// It weighs as much as the gaps that it should have had.
		s = slices.Repeat([]float64{math.Inf(1)}, max(1, r.PlannedOutput-1))
	case failed:
		s = append(s, math.Inf(1))
	case o.metric == "ttft":
		s.Add(r.FromSchedule(r.TTFT))
	case o.metric == "e2e":
		s.Add(r.FromSchedule(r.E2E))
	default:
		s = r.Samples(o.metric)
	}
	return s
}

func (o Objective) statistic(s stats.Sample) float64 {
	if o.percentile < 0 || o.metric == "errors" {
		return s.Sum() / float64(len(s))
	}
	slices.Sort(s)
	return stats.Percentile(s, o.percentile)
}

func (o Objective) meets(value float64) bool {
	if o.metric == "tok_s" {
		return value >= o.limit
	}
	return value <= o.limit
}
