package evaluate

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/base/stats"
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
