package workload

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
)

// fork is where a request parts ways with all earlier ones.
type fork struct {
	before *part // the part before the one that holds the span
	span   *span // the last that had been sent
}

// anchors returns demands that correct the size of shared prefixes, or none if
// all are right. A request's length cannot tell how much of it was the shared
// part, so a tail that the estimate misjudges would resize the system prompt.
//
// Only first turns have a say: later ones share a whole earlier prompt, whose
// length is known.
func (p *Plan) anchors() []demand {
	votes := map[fork][]*Request{}
	var forks []fork
	for _, r := range p.requests {
		if r.fork.span != nil && r.Recorded.Prompt != nil && r.Replies == 1 && !r.hasMedia {
			if votes[r.fork] == nil {
				forks = append(forks, r.fork)
			}
			votes[r.fork] = append(votes[r.fork], r)
		}
	}

	block, changed := p.recordedBlockSize(), false
	var anchors []demand
	for _, f := range forks {
		r := votes[f][0]
		overhead, planned, free := r.sizeThrough(f.span)
		if !free {
			continue
		}
		var tokens int
		known := true
		if hit, agreed := consensus(votes[f]); !agreed {
			tokens, known = extrapolate(votes[f], planned)
		} else {
			tokens = nearest(overhead+planned, hit, block) - overhead
		}
		// A size that is right already is pinned too, or another anchor could move it.
		if known && maxCorrection*tokens > planned && tokens < maxCorrection*planned {
			anchors = append(anchors, demand{request: r, through: f.span, tokens: tokens})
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
	margin, last := min(block, usualBlockSize)/2, hit+block-1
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

// consensus returns the median cache hit, and whether most are within a few
// tokens of it. Hits also reflect eviction and traffic that was not recorded.
func consensus(requests []*Request) (hit int, agreed bool) {
	var hits []int
	for _, r := range requests {
		if hit := r.Recorded.Cached; hit != nil && *hit > 0 {
			hits = append(hits, *hit)
		}
	}
	if len(hits) < 2 {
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
func extrapolate(requests []*Request, planned int) (tokens int, known bool) {
	if len(requests) < minPoints {
		return 0, false
	}
	points := make([]point, len(requests))
	shortest := math.Inf(1)
	for i, r := range requests {
		spans := r.appendRendered(nil, nil)
		for _, s := range spans[slices.Index(spans, r.fork.span)+1:] {
			points[i].tail += float64(s.estimate)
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
	var x, y []float64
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
func (r *Request) sizeThrough(last *span) (overhead, tokens int, free bool) {
	for _, p := range r.parts() {
		overhead += r.template.cost[p.kind]
		if r.template.dropped[p.kind] {
			continue
		}
		for _, s := range p.appendSpans(nil) {
			if tokens += s.tokens; s.endsRequest {
				return 0, 0, false
			}
			if s != last {
				continue
			}
			if s != p.end {
				// The costs so far include a message's closing and the next one's header,
				// which a match that stops inside a text does not reach.
				overhead -= r.template.cost[kindUser]
			}
			return overhead, tokens, true
		}
	}
	return 0, 0, false
}

const usualBlockSize = 16

// recordedBlockSize guesses the cache block of the server that was recorded.
func (p *Plan) recordedBlockSize() int {
	block, distinct := 128, map[int]bool{}
	for _, r := range p.requests {
		if hit := r.Recorded.Cached; hit != nil && *hit > 0 {
			for *hit%block != 0 {
				block /= 2
			}
			if len(distinct) < 4 {
				distinct[*hit] = true
			}
		}
	}
	if len(distinct) < 4 {
		return min(block, usualBlockSize) // so few could be multiples of more by chance
	}
	return block
}
