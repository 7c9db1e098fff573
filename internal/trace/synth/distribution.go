package synth

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Limits of what a trace may be asked to hold.
const (
	MaxTokens = 1 << 24 // above any model's context
	MaxSpan   = 10 * 365 * 24 * time.Hour
	maxItems  = 1000
)

// A Distribution gives counts, or times in seconds. The zero value always gives zero.
type Distribution struct {
	text        string
	quantile    func(p float64) float64
	least, most float64
	list        *choices // if it was written as one
}

// Fixed always gives n.
func Fixed(n int) Distribution {
	return Distribution{text: strconv.Itoa(n), least: float64(n), most: float64(n)}
}

// at returns the value that a share p of all lie below.
func (d Distribution) at(p float64) float64 {
	if d.quantile == nil {
		return d.least
	}
	return min(max(d.quantile(min(max(p, 1e-12), 1-1e-12)), d.least), d.most)
}

func (d Distribution) count(p float64) int { return int(math.Round(d.at(p))) }

// Median is a whole number.
func (d Distribution) Median() int { return d.count(0.5) }

// Varies reports whether it is more than a plain number.
func (d Distribution) Varies() bool { return d.quantile != nil }

// IsList reports whether it was written as a list of values.
func (d Distribution) IsList() bool { return d.list != nil }

// ParseCounts reads a distribution of whole numbers, none below least.
func ParseCounts(text string, least int) (Distribution, error) {
	if n, err := strconv.Atoi(text); err == nil && n >= least {
		return Fixed(n), nil // the caller knows better why one is too large
	}
	return unit{least: float64(least), most: MaxTokens}.parse(text)
}

// ParseTimes reads a distribution of times.
func ParseTimes(text string) (Distribution, error) {
	return unit{times: true, most: (30 * 24 * time.Hour).Seconds()}.parse(text)
}

// A unit is what a distribution's numbers stand for.
type unit struct {
	times       bool
	least, most float64
}

func (u unit) hint() string {
	if u.times {
		return "write it like 5s, 2s-30s, exponential:10s, normal:10s,3s, p50=5s,p95=1m or 1s:80%,1m:20%"
	}
	return "write it like 800, 200-2000, exponential:800, normal:800,200, p50=800,p95=4000 or 200:80%,4000:20%"
}

// amount reads a number that need not be a possible value, such as a deviation.
func (u unit) amount(text string) (float64, error) {
	if u.times {
		d, err := time.ParseDuration(text)
		if err != nil || d < 0 || d.Seconds() > u.most {
			return 0, fmt.Errorf("%q is no time with a unit, up to 720h; %s", text, u.hint())
		}
		return d.Seconds(), nil
	}
	digits, thousands := strings.CutSuffix(text, "k")
	v, err := strconv.ParseFloat(digits, 64)
	if thousands {
		v *= 1000
	}
	if err != nil || !(v >= 0 && v <= u.most) {
		return 0, fmt.Errorf("%q is no number from %.0f to %.0f; %s", text, u.least, u.most, u.hint())
	}
	return v, nil
}

func (u unit) value(text string) (float64, error) {
	v, err := u.amount(text)
	if err == nil && !u.times && (v < u.least || v != math.Round(v)) {
		err = fmt.Errorf("give a whole number, %.0f or more", u.least)
	}
	return v, err
}

func (u unit) parse(text string) (Distribution, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if name, rest, found := strings.Cut(text, "("); found && strings.HasSuffix(rest, ")") {
		text = name + ":" + strings.TrimSuffix(rest, ")")
	}
	name, rest, _ := strings.Cut(text, ":")
	if name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz-_ ") != "" {
		name, rest = "", text
	}
	items := strings.Split(rest, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	if from, to, found := strings.Cut(strings.Replace(rest, "..", "-", 1), "-"); found && from != "" && len(items) == 1 && (name == "" || name == "uniform") {
		name, items = "uniform", []string{strings.TrimSpace(from), strings.TrimSpace(to)}
	}
	d := Distribution{text: text, least: u.least, most: u.most}
	var err error
	switch {
	case len(items) > maxItems:
		err = fmt.Errorf("give at most %d values", maxItems)
	case name != "" || strings.Contains(rest, "="):
		err = u.parseCurve(&d, strings.TrimSpace(name), items)
	case len(items) == 1 && !strings.Contains(rest, ":"):
		d.least, err = u.value(rest)
	default:
		d.list, err = u.parseList(items)
		d.quantile = func(p float64) float64 { return d.list.values[d.list.index(p)] }
	}
	return d, err
}

// choices are values in rising order, each with the sum of the weights up to it.
type choices struct{ values, upTo []float64 }

func (c *choices) index(p float64) int {
	i, _ := slices.BinarySearch(c.upTo, p*c.upTo[len(c.upTo)-1])
	return i
}

func (u unit) parseList(items []string) (*choices, error) {
	var pairs [][2]float64
	for _, item := range items {
		text, share, weighted := strings.Cut(item, ":")
		if !u.times && len(text) > 1 && text[0] == '0' {
			return nil, errors.New("a comma parts the values of a list; write a number without one")
		}
		v, err := u.value(text)
		if err != nil {
			return nil, err
		}
		weight := 1.0
		if weighted {
			weight, err = strconv.ParseFloat(strings.TrimSuffix(strings.TrimSpace(share), "%"), 64)
		}
		if err != nil || !(weight > 0 && weight < 1e12) || weighted != strings.Contains(items[0], ":") {
			return nil, errors.New("give every value a share above zero, or none; " + u.hint())
		}
		pairs = append(pairs, [2]float64{v, weight})
	}
	slices.SortFunc(pairs, func(a, b [2]float64) int { return slices.Compare(a[:], b[:]) })
	c, sum := &choices{}, 0.0
	for _, pair := range pairs {
		sum += pair[1]
		c.values, c.upTo = append(c.values, pair[0]), append(c.upTo, sum)
	}
	if strings.HasSuffix(items[0], "%") && math.Abs(sum-100) > 1 {
		return nil, fmt.Errorf("the shares add up to %.4g%%, not 100%%", sum)
	}
	return c, nil
}

// curves names the parameters that may be given by position.
var curves = map[string][]string{
	"": nil, "uniform": {"min", "max"}, "normal": {"mean", "sd"}, "lognormal": {"mean", "sd"}, "exponential": {"mean"},
}

var synonyms = map[string]string{
	"exp": "exponential", "gaussian": "normal", "log-normal": "lognormal",
	"std": "sd", "stdev": "sd", "stddev": "sd", "avg": "mean", "median": "p50",
}

func usual(name string) string {
	if better, found := synonyms[name]; found {
		return better
	}
	return name
}

func (u unit) parameters(curve string, items []string) (map[string]float64, error) {
	positions, known := curves[curve]
	if !known {
		return nil, fmt.Errorf("%q is none of uniform, normal, lognormal and exponential; %s", curve, u.hint())
	}
	given := map[string]float64{}
	for i, item := range items {
		name, text, named := strings.Cut(item, "=")
		if !named && i >= len(positions) {
			return nil, fmt.Errorf("%q needs a name, as in max=%[1]s", item)
		} else if !named {
			name, text = positions[i], item
		}
		name, read := usual(strings.TrimSpace(name)), u.amount
		switch name {
		case "min", "max":
			read = u.value
		case "sigma":
			read = unit{most: 10}.amount
		}
		v, err := read(strings.TrimSpace(text))
		if _, twice := given[name]; twice {
			err = fmt.Errorf("%s is given twice", name)
		} else if err == nil && curve == "lognormal" && !named && name == "sd" && !u.times && v <= 3 {
			err = errors.New("that could be a deviation or a sigma; write lognormal:mean=M,sd=S or lognormal:median=M,sigma=S")
		}
		if err != nil {
			return nil, err
		}
		given[name] = v
	}
	return given, nil
}

func (u unit) parseCurve(d *Distribution, curve string, items []string) error {
	curve = usual(curve)
	given, err := u.parameters(curve, items)
	if err != nil {
		return err
	}
	bounds := 0
	for name, into := range map[string]*float64{"min": &d.least, "max": &d.most} {
		if v, found := given[name]; found {
			*into, bounds = v, bounds+1
			delete(given, name)
		}
	}
	names := slices.Sorted(maps.Keys(given))
	is := func(name, parameters string) bool {
		return (curve == name || curve == "") && strings.Join(names, " ") == parameters
	}
	mean, sd, median, least, most := given["mean"], given["sd"], given["p50"], d.least, d.most
	_, hasMean := given["mean"]
	switch {
	case least > most:
		return errors.New("the least value must come first, and cannot be above the greatest")
	case hasMean && (mean == 0 || mean < least || mean > most):
		return errors.New("the mean must be above zero, and between the least and the greatest value")
	case is("uniform", "") && bounds == 2:
		if !u.times {
			least, most = least-0.5, most+0.5 // so that rounding gives the ends their full share
		}
		d.quantile = func(p float64) float64 { return least + p*(most-least) }
	case is("normal", "mean sd"):
		d.quantile = func(p float64) float64 { return mean + sd*deviations(p) }
	case is("lognormal", "mean sd"):
		variance := math.Log1p(sd * sd / (mean * mean))
		d.quantile = func(p float64) float64 { return mean * math.Exp(math.Sqrt(variance)*deviations(p)-variance/2) }
	case is("lognormal", "p50 sigma") && median > 0:
		d.quantile = func(p float64) float64 { return median * math.Exp(given["sigma"]*deviations(p)) }
	case curve == "exponential" && is(curve, "mean"):
		d.quantile = func(p float64) float64 { return -mean * math.Log1p(-p) }
	case (curve == "" || curve == "lognormal") && len(names) > 1 && names[0][:min(1, len(names[0]))] == "p":
		d.quantile, err = throughPercentiles(given)
	default:
		err = errors.New("its parameters fit no distribution; " + u.hint())
	}
	return err
}

// deviations is the quantile of the standard normal distribution.
func deviations(p float64) float64 { return math.Sqrt2 * math.Erfinv(2*p-1) }

// throughPercentiles is lognormal between each two of them, and beyond the outermost.
func throughPercentiles(given map[string]float64) (func(float64) float64, error) {
	var points [][2]float64
	for _, name := range slices.Sorted(maps.Keys(given)) {
		p, err := strconv.ParseFloat(strings.TrimPrefix(name, "p"), 64)
		if err != nil || !(p >= 0.01 && p <= 99.99) || given[name] == 0 {
			return nil, fmt.Errorf("%s is no percentile from p0.01 to p99.99 with a value above zero", name)
		}
		points = append(points, [2]float64{deviations(p / 100), math.Log(given[name])})
	}
	slices.SortFunc(points, func(a, b [2]float64) int { return slices.Compare(a[:], b[:]) })
	for i, point := range points[1:] {
		if point[0] == points[i][0] || point[1] < points[i][1] {
			return nil, errors.New("give each percentile once, and no higher one a lower value")
		}
	}
	return func(p float64) float64 {
		z, i := deviations(p), 1
		for i < len(points)-1 && points[i][0] < z {
			i++
		}
		a, b := points[i-1], points[i]
		return math.Exp(a[1] + (z-a[0])/(b[0]-a[0])*(b[1]-a[1]))
	}, nil
}
