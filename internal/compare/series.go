package compare

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/metric"
)

// maxHeldGaps is how many of a side's gaps are sorted in memory. More are counted by value.
const maxHeldGaps = 1 << 20

// value is one observation of a metric.
type value struct {
	v            float64
	pair, repeat int32
}

// values are sorted, once they are all there.
type values []value

// observations are one side's.
type observations struct {
	n    int
	held values
	gaps *stats.Counts // in place of held
	// thinned are at evenly spaced ranks, which leaves the percentiles where they are.
	thinned values
}

// series is a metric's observations on both sides, in the pairs that have it on both.
type series struct {
	base, next observations
	pairs      int
	block      int
	// lost is how many more requests have the metric on the base side alone than on the new.
	lost int
	// drawn are the pairs that a thinned value came from, and that value's pair is an index here.
	drawn []int32
}

// observe yields each pair's values on both sides, which are good until the next.
// A side may have none.
func (p *pairing) observe(f Figure) iter.Seq[*[2]values] {
	return func(yield func(*[2]values) bool) {
		m, covers := f.entry(), p.covering(f)
		detail := rowtable.DetailFor(m)
		cursors := [2]*rowtable.Cursor{p.tables[0].Cursor(detail), p.tables[1].Cursor(detail)}
		var both [2]values
		var own stats.Sample
		var number int32
		for _, request := range p.pairs {
			if !covers(request) {
				continue
			}
			for side, cursor := range cursors {
				both[side] = both[side][:0]
				for row := range p.rows(side, cursor, request) {
					own = m.Append(own[:0], row)
					for _, x := range own {
						both[side] = append(both[side], value{x, number, int32(row.Repeat)})
					}
				}
			}
			if p.whole(&both) {
				number++
			}
			if !yield(&both) {
				return
			}
		}
	}
}

// whole reports whether a request has values on every side of the pairing.
func (p *pairing) whole(both *[2]values) bool {
	return len(both[0]) > 0 && (p.single || len(both[1]) > 0)
}

func collect(p *pairing, f Figure) *series {
	s, m := &series{}, f.entry()
	s.base.held = make(values, 0, len(p.pairs))
	if !p.single {
		s.next.held = make(values, 0, len(p.pairs))
	}
	differences := make([]float64, 0, len(p.pairs))
	for both := range p.observe(f) {
		switch inBase, inNext := len(both[0]) > 0, len(both[1]) > 0; {
		case inBase && p.single:
			// With nothing to take from them, it is the values themselves that stay correlated.
			s.base.add(both[0], m)
			differences = append(differences, math.Log1p(both[0].mean()))
		case inBase && inNext:
			s.base.add(both[0], m)
			s.next.add(both[1], m)
			differences = append(differences, math.Log1p(both[1].mean())-math.Log1p(both[0].mean()))
		case inBase:
			s.lost++
		case inNext:
			s.lost--
		}
	}
	s.pairs, s.block = len(differences), blockLength(differences)

	// Gaps that were only counted are read again, now that their ranks are known.
	base, next := s.base.thin(), s.next.thin()
	if base != nil || next != nil {
		for both := range p.observe(f) {
			if p.whole(both) {
				base.offer(both[0])
				next.offer(both[1])
			}
		}
	}
	s.renumber()
	return s
}

// renumber spares each resample the pairs that thinning left out.
func (s *series) renumber() {
	for _, x := range slices.Concat(s.base.thinned, s.next.thinned) {
		s.drawn = append(s.drawn, x.pair)
	}
	slices.Sort(s.drawn)
	s.drawn = slices.Compact(s.drawn)
	for _, side := range []values{s.base.thinned, s.next.thinned} {
		for i := range side {
			at, _ := slices.BinarySearch(s.drawn, side[i].pair)
			side[i].pair = int32(at)
		}
	}
}

func (v values) mean() (sum float64) {
	for _, x := range v {
		sum += x.v
	}
	return sum / float64(len(v))
}

func (o *observations) add(own values, m *metric.Metric) {
	o.n += len(own)
	if !m.PerGap || o.n <= maxHeldGaps {
		o.held = append(o.held, own...)
		return
	}
	if o.gaps == nil {
		// Those held so far are counted too.
		own = append(o.held, own...)
		o.held = nil
		o.gaps = new(stats.Counts)
	}
	for _, x := range own {
		o.gaps.Add(float32(x.v))
	}
}

func (o *observations) exact(percentile float64) float64 {
	switch {
	case o.gaps != nil && percentile < 0:
		return o.gaps.Mean()
	case o.gaps != nil:
		return o.gaps.Percentile(percentile)
	case percentile < 0:
		return o.held.mean()
	}
	return stats.PercentileOf(o.n, percentile, func(rank int) float64 { return o.held[rank].v })
}

// rank is where a thinned value comes from, or n if there are no more.
func (o *observations) rank(slot int) int {
	if o.n <= maxValues {
		return slot
	}
	return min(o.n, (2*slot+1)*o.n/(2*maxValues))
}

// thin fills in thinned, or returns a picker that will.
func (o *observations) thin() *picker {
	o.thinned = make(values, min(o.n, maxValues))
	if o.gaps == nil {
		slices.SortFunc(o.held, func(a, b value) int { return cmp.Compare(a.v, b.v) })
		for slot := range o.thinned {
			o.thinned[slot] = o.held[o.rank(slot)]
		}
		return nil
	}
	p := &picker{o, map[uint32]*tie{}}
	slot, rank := 0, 0
	for gap, n := range o.gaps.All() {
		if o.rank(slot) < rank+n {
			p.wanted[math.Float32bits(gap)] = &tie{slot, o.rank(slot) - rank}
		}
		rank += n
		for o.rank(slot) < rank {
			slot++
		}
	}
	return p
}

// picker keeps the gaps that have the thinned ranks. Equal ones rank in order of time.
type picker struct {
	*observations
	wanted map[uint32]*tie
}

// tie is the next slot that some equal gaps fill, and how many of them to pass over first.
type tie struct{ slot, skip int }

func (p *picker) offer(own values) {
	if p == nil {
		return
	}
	for _, x := range own {
		t := p.wanted[math.Float32bits(float32(x.v))]
		if t == nil {
			continue
		}
		if t.skip == 0 {
			p.thinned[t.slot] = x
			t.skip = p.rank(t.slot+1) - p.rank(t.slot)
			t.slot++
		}
		t.skip--
	}
}
