package predict

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/render/chart"
	"github.com/tokentape/tokentape/internal/trace"
)

// curves are further scenarios around the one that matters most, for the page's charts.
type curves struct {
	around *Scenario
	unit   string // of the loads
	loads  []float64
	byLoad []*Scenario
	// bySize has the cached share at each size, for each fleet and routing.
	bySize []chart.Series
}

var multiples = []float64{0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3}

const (
	sizesDrawn = 14
	mostSeries = 6
	farTooSlow = 20 // times the latency at the lowest load
)

func (q *question) drawCurves(ctx context.Context) error {
	if !q.Curves {
		return nil
	}
	c := &q.result.curves
	if c.around = q.result.Scenarios[0]; q.result.Answer != nil {
		c.around = cmp.Or(q.result.Answer.Scenario, c.around)
	}
	if err := q.drawSizes(ctx); err != nil || q.profile == nil || q.Replay.RampUpStrategy != "" || math.IsInf(q.Replay.Rate, 1) {
		return err
	}
	c.loads, c.byLoad = make([]float64, len(multiples)), make([]*Scenario, len(multiples))
	base := c.around.traffic
	switch {
	case base.cfg.Rate > 0:
		c.unit = "requests/s"
	case base.cfg.Concurrency > 0 || base.Workload.Clock == trace.ClockNone:
		c.unit = "open requests"
	default:
		c.unit = "x users"
	}
	return onEveryCore(ctx, len(multiples), func(ctx context.Context, i int) (err error) {
		cfg := base.cfg
		switch c.unit {
		case "requests/s":
			cfg.Rate *= multiples[i]
			c.loads[i] = cfg.Rate
		case "open requests":
			cfg.Concurrency = int(math.Ceil(float64(max(1, cfg.Concurrency)) * multiples[i]))
			c.loads[i] = float64(cfg.Concurrency)
		default:
			cfg.Users = cmp.Or(cfg.Users, 1) * multiples[i]
			c.loads[i] = cfg.Users
		}
		// A load that cannot be sent, such as a quarter of one session, is no point of the curve.
		if t, unsendable := newTraffic(ctx, q.workload, cfg); unsendable == nil {
			c.byLoad[i], err = t.scenario(ctx, c.around.deployment, q.profile)
		}
		return cmp.Or(err, ctx.Err())
	})
}

var seriesColors = [mostSeries]chart.Color{chart.Blue, chart.Orange, chart.Green, chart.Purple, chart.Teal, chart.Gold}

func (q *question) drawSizes(ctx context.Context) error {
	r := q.result
	if r.Enough == nil {
		return nil
	}
	var drawn []*Scenario
	for _, s := range r.Scenarios {
		same := func(o *Scenario) bool { return o.Fleet == s.Fleet && (o.Routing == s.Routing || s.Fleet == 1) }
		if len(drawn) < mostSeries && !slices.ContainsFunc(drawn, same) {
			line := chart.Series{Name: fleetOf(s), Color: seriesColors[len(drawn)], Points: make([]chart.Point, sizesDrawn)}
			drawn, r.curves.bySize = append(drawn, s), append(r.curves.bySize, line)
		}
	}
	t := r.Scenarios[0].traffic
	longest, _ := t.sizes()
	most := 4 * float64(r.Enough.CacheTokens)
	least := max(float64(longest), most/1024)
	return onEveryCore(ctx, len(drawn)*sizesDrawn, func(ctx context.Context, i int) error {
		line, point := i/sizesDrawn, i%sizesDrawn
		tokens := roundSize(least * math.Pow(most/least, float64(point)/(sizesDrawn-1)))
		share, err := t.shareAt(ctx, drawn[line].deployment, tokens)
		r.curves.bySize[line].Points[point] = chart.Point{X: float64(tokens), Y: 100 * share}
		return err
	})
}

// latencyCharts end each line where it would flatten the rest.
func (c *curves) latencyCharts() (charts []chart.Chart) {
	for _, m := range ranged {
		var likeliest, low, high []chart.Point
		for i, s := range c.byLoad {
			if s == nil || s.Range[figure(m, "p95")] == nil {
				continue
			}
			value, span := *m.In(s.Summary).P95, s.Range[figure(m, "p95")]
			if len(likeliest) > 1 && likeliest[len(likeliest)-1].Y > farTooSlow*likeliest[0].Y {
				break
			}
			at := func(y float64) chart.Point { return chart.Point{X: c.loads[i], Y: y} }
			likeliest, low, high = append(likeliest, at(value)), append(low, at(span[0])), append(high, at(span[1]))
		}
		drawn := chart.Chart{Title: "Predicted " + m.Noun() + " p95", X: c.unit, Y: metric.Milliseconds.Symbol}
		drawn.Add("predicted", chart.Blue, chart.Marked, likeliest)
		drawn.Add("top of the 90% range", chart.Muted, chart.Dashed, high)
		drawn.Add("bottom", chart.Muted, chart.Dotted, low)
		if len(drawn.Series) > 0 {
			charts = append(charts, drawn)
		}
	}
	return charts
}

func (c *curves) sizeCharts() []chart.Chart {
	drawn := chart.Chart{Title: "Predicted cached share", X: "tokens in each replica's cache", Y: "% of prompt tokens", LogX: true}
	for _, line := range c.bySize {
		drawn.Add(line.Name, line.Color, chart.Marked, line.Points)
	}
	if len(drawn.Series) == 0 {
		return nil
	}
	return []chart.Chart{drawn}
}
