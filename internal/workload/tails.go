package workload

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
)

// tails is what the lengths of the requests at a fork say of the prefix before it,
// whatever the recorded server's cache was like.
type tails struct {
	prefix float64 // its estimated tokens
	points []point // shortest tail first
}

// point is a prompt's estimated tokens after the fork, and its counted ones in all.
type point struct{ tail, tokens float64 }

func (z *Sizing) tails(samples []forkSample) tails {
	t := tails{points: make([]point, len(samples))}
	var room fetched
	var spans []span
	for i, v := range samples {
		r := z.fetch(int(v.request), &room)
		spans = r.rendered(spans)
		t.prefix = estimateOf(spans[:through(spans, v.span)])
		prompts := float64(r.Replies) // a list stands for its average prompt
		t.points[i] = point{estimateOf(spans)/prompts - t.prefix, float64(*r.Recorded.Prompt-r.overhead()) / prompts}
	}
	slices.SortFunc(t.points, func(a, b point) int { return cmp.Compare(a.tail, b.tail) })
	return t
}

func estimateOf(spans []span) (tokens float64) {
	for _, s := range spans {
		tokens += float64(s.estimate())
	}
	return tokens
}

const minPoints = 12

// correct returns the prefix's size if it is clearly not the one supposed. It is the
// length that the prompts tend to as their tails shrink to nothing. That holds only
// for tails of one sort, so the short and the long ones must tell the same story.
func (t tails) correct(supposed int) (tokens int, known bool) {
	if len(t.points) < minPoints {
		return 0, false
	}
	size, doubt := intercept(t.points)
	short, _ := intercept(t.points[:len(t.points)/2])
	long, _ := intercept(t.points[len(t.points)/2:])
	shortest := slices.MinFunc(t.points, func(a, b point) int { return cmp.Compare(a.tokens, b.tokens) }).tokens
	// Tails of one length give NaN, which fails every comparison.
	change := math.Abs(size - float64(supposed))
	if change > 4*doubt && math.Abs(short-size) < change/3 && math.Abs(long-size) < change/3 && 0 < size && size < shortest {
		return int(math.Round(size)), true
	}
	return 0, false
}

const (
	estimateSlack = 32  // tokens, which keep a short text's estimate from looking far off
	estimateDoubt = 1.5 // the factor by which two sorts of text commonly differ
)

// favour reports whether one size for the prefix is far more believable than another:
// it is nearer the estimates of both prefix and tails, and the line is not against it.
func (t tails) favour(size, other int) bool {
	if len(t.points) >= minPoints {
		line, doubt := intercept(t.points)
		if math.Abs(line-float64(size)) > math.Abs(line-float64(other))+doubt {
			return false
		}
	}
	off := func(tokens, estimate float64) float64 {
		return math.Abs(math.Log((max(0, tokens) + estimateSlack) / (estimate + estimateSlack)))
	}
	usual := t.points[len(t.points)/2]
	prefixGain := off(float64(other), t.prefix) - off(float64(size), t.prefix)
	tailGain := off(usual.tokens-float64(other), usual.tail) - off(usual.tokens-float64(size), usual.tail)
	return prefixGain > 0 && tailGain > 0 && prefixGain+tailGain > math.Log(estimateDoubt)
}

// intercept fits a line, and returns its value at no tail with the standard error.
func intercept(points []point) (value, doubt float64) {
	x, y := make([]float64, 0, len(points)), make([]float64, 0, len(points))
	for _, p := range points {
		x, y = append(x, p.tail), append(y, p.tokens)
	}
	value, slope := stat.LinearRegression(x, y, nil, false)
	var squares float64
	for _, p := range points {
		miss := p.tokens - value - slope*p.tail
		squares += miss * miss
	}
	n := float64(len(points))
	mean, variance := stat.MeanVariance(x, nil)
	return value, math.Sqrt(squares / (n - 2) * (1/n + mean*mean/(variance*(n-1))))
}
