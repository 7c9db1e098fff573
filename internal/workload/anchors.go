package workload

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/tokentape/tokentape/internal/cachemodel"
)

// fork is where a request parts ways with all earlier ones.
type fork struct {
	before partID // the part before the one that holds the span
	span   spanID // the last that had been sent
}

// forkSample is a request that is evidence of the size of the prefix before its fork.
type forkSample struct {
	fork
	request int32
}

// One request alone says nothing about a prefix.
const minSamples = 2

// groupSamples puts those for each fork together, and drops the forks that have too few.
func groupSamples(samples []forkSample) []forkSample {
	slices.SortFunc(samples, func(a, b forkSample) int {
		return cmp.Or(cmp.Compare(a.span, b.span), cmp.Compare(a.before, b.before), cmp.Compare(a.request, b.request))
	})
	kept := samples[:0]
	for group := range byFork(samples) {
		if len(group) >= minSamples {
			kept = append(kept, group...)
		}
	}
	return slices.Clone(kept)
}

func byFork(samples []forkSample) iter.Seq[[]forkSample] {
	return func(yield func([]forkSample) bool) {
		for n := 0; len(samples) > 0; samples, n = samples[n:], 0 {
			for n < len(samples) && samples[n].fork == samples[0].fork {
				n++
			}
			if !yield(samples[:n]) {
				return
			}
		}
	}
}

// anchors returns demands that correct the size of shared prefixes, or none if
// all are right. A request's length cannot tell how much of it was the shared
// part, so a tail that the estimate misjudges would resize the system prompt.
//
// Only first turns are evidence: later ones share a whole earlier prompt, whose
// length is known.
func (z *Sizing) anchors() []demand {
	w := z.workload
	changed := false
	var anchors []demand
	for samples := range byFork(w.samples) {
		f, r := samples[0], z.Request(int(samples[0].request))
		overhead, planned, free := r.sizeThrough(f.span)
		if !free {
			continue
		}
		var tokens int
		known := true
		if hit, agreed := w.agreedHit(samples); !agreed {
			tokens, known = z.extrapolate(samples, planned)
		} else {
			tokens = nearest(overhead+planned, hit, w.recordedBlock(int(f.request)).likely) - overhead
		}
		// A size that is right already is pinned too, or another anchor could move it.
		if known && maxCorrection*tokens > planned && tokens < maxCorrection*planned {
			anchors = append(anchors, demand{request: f.request, through: f.span, tokens: tokens})
			changed = changed || tokens != planned
		}
	}
	if !changed {
		return nil
	}
	return anchors
}

// nearest moves a planned match into the block that follows a hit. The further
// off it was, the less it says about where in that block the prefix ends.
func nearest(match, hit, block int) int {
	margin, last := min(block, cachemodel.DefaultBlockSize)/2, hit+block-1
	switch {
	case match < hit:
		// A server that matches to the token may have given the hit, so stay close to it.
		return hit + min(margin, hit-match, 2)
	case match > last:
		return last - min(margin, match-last)
	}
	return match
}

// maxCorrection is the factor beyond which evidence is taken to be about something else.
const maxCorrection = 3

// agreedHit returns the median cache hit, and whether most are within a few
// tokens of it. Hits also reflect eviction and traffic that was not recorded.
func (w *Workload) agreedHit(samples []forkSample) (hit int, agreed bool) {
	var hits []int
	for _, v := range samples {
		if hit := w.recordedHit(int(v.request)); hit > 0 {
			hits = append(hits, hit)
		}
	}
	if len(hits) < minSamples {
		return 0, false
	}
	slices.Sort(hits)
	hit = hits[len(hits)/2]
	near := 0
	for _, h := range hits {
		if max(h-hit, hit-h) <= 4 {
			near++
		}
	}
	return hit, near >= 2 && 2*near > len(hits)
}

const minPoints = 12

// extrapolate finds a shared prefix's size without cache hits: it is the length
// that the requests tend to as their tails shrink to nothing. That holds only
// for tails of one sort, so the short and the long ones must tell the same story.
func (z *Sizing) extrapolate(samples []forkSample, planned int) (tokens int, known bool) {
	if len(samples) < minPoints {
		return 0, false
	}
	points := make([]point, len(samples))
	shortest := math.Inf(1)
	var room fetched
	var spans []span
	for i, v := range samples {
		r := z.fetch(int(v.request), &room)
		spans = r.rendered(spans)
		for _, s := range spans[through(spans, v.span):] {
			points[i].tail += float64(s.estimate())
		}
		points[i].tokens = float64(*r.Recorded.Prompt - r.overhead())
		shortest = min(shortest, points[i].tokens)
	}
	slices.SortFunc(points, func(a, b point) int { return cmp.Compare(a.tail, b.tail) })
	size, doubt := intercept(points)
	short, _ := intercept(points[:len(points)/2])
	long, _ := intercept(points[len(points)/2:])
	// Tails of one length give NaN, which fails every comparison.
	change := math.Abs(size - float64(planned))
	if change > 4*doubt && math.Abs(short-size) < change/3 && math.Abs(long-size) < change/3 && 0 < size && size < shortest {
		return int(math.Round(size)), true
	}
	return 0, false
}

// point is a request's estimated tokens after the fork, and its counted ones in all.
type point struct{ tail, tokens float64 }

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

// sizeThrough measures the prompt up to the end of a span. It is free to
// change if no request ends inside it.
func (r *Request) sizeThrough(last spanID) (overhead, tokens int, free bool) {
	for _, p := range r.parts() {
		overhead += r.rendering.cost[p.kind]
		if r.rendering.dropped[p.kind] {
			continue
		}
		for _, s := range r.appendSpans(nil, p) {
			if s.is(markEndsRequest) {
				return 0, 0, false
			}
			tokens += r.sizing.tokens(s)
			if s.id != last {
				continue
			}
			if s.id != p.end {
				// The costs so far include a message's closing and the next one's header,
				// which a match that stops inside a text does not reach.
				overhead -= r.rendering.cost[kindUser]
			}
			return overhead, tokens, true
		}
	}
	return 0, 0, false
}
