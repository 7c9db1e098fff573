package stats

import (
	"cmp"
	"iter"
	"math"
	"slices"
)

// Counts is a sample of durations in milliseconds, kept as how often each value
// occurs. Whole microseconds repeat, so a billion of them take a few megabytes,
// and every figure is still exactly that of a Sample of the same values.
type Counts struct {
	n      int
	micros []uint32
	others []count // long or odd values
	sorted int     // how many of them have been merged
}

type count struct {
	value float32
	n     uint32
}

// About a second.
const maxMicros = 1 << 20

func fromMicros(n int) float32 { return float32(float64(n) / 1000) }

// Add counts each of some values once.
func (c *Counts) Add(values ...float32) {
	for _, v := range values {
		if i := int(float64(v)*1000 + 0.5); uint(i) < uint(len(c.micros)) && fromMicros(i) == v && c.micros[i] < math.MaxUint32 {
			c.micros[i]++
			c.n++
		} else {
			c.AddTimes(v, 1)
		}
	}
}

// AddTimes counts a value n times.
func (c *Counts) AddTimes(v float32, n int) {
	c.n += n
	if i := int(float64(v)*1000 + 0.5); uint(i) < maxMicros && fromMicros(i) == v {
		if i >= len(c.micros) {
			c.micros = append(make([]uint32, 0, min(maxMicros, 2*i+1)), c.micros...)
			c.micros = c.micros[:cap(c.micros)]
		}
		fits := min(n, int(math.MaxUint32-c.micros[i]))
		c.micros[i], n = c.micros[i]+uint32(fits), n-fits
	}
	for ; n > 0; n -= math.MaxUint32 {
		c.others = append(c.others, count{v, uint32(min(n, math.MaxUint32))})
	}
	if len(c.others) > 2*c.sorted+1024 {
		c.merge()
	}
}

func (c *Counts) merge() {
	if c.sorted == len(c.others) {
		return
	}
	slices.SortFunc(c.others, func(a, b count) int { return cmp.Compare(a.value, b.value) })
	kept := c.others[:1]
	for _, o := range c.others[1:] {
		if last := &kept[len(kept)-1]; last.value == o.value && o.n <= math.MaxUint32-last.n {
			last.n += o.n
		} else {
			kept = append(kept, o)
		}
	}
	c.others, c.sorted = kept, len(kept)
}

// Len is the size of the sample.
func (c *Counts) Len() int { return c.n }

// All yields the values in rising order, each with its count. One that occurs
// billions of times comes in several parts.
func (c *Counts) All() iter.Seq2[float32, int] {
	return func(yield func(float32, int) bool) {
		c.merge()
		others := c.others
		for i, n := range c.micros {
			if n == 0 {
				continue
			}
			v := fromMicros(i)
			for ; len(others) > 0 && others[0].value < v; others = others[1:] {
				if !yield(others[0].value, int(others[0].n)) {
					return
				}
			}
			if !yield(v, int(n)) {
				return
			}
		}
		for _, o := range others {
			if !yield(o.value, int(o.n)) {
				return
			}
		}
	}
}

func (c *Counts) at(rank int) float64 {
	for v, n := range c.All() {
		if rank -= n; rank < 0 {
			return float64(v)
		}
	}
	return math.NaN()
}

// Percentile is that of a sample that is not empty.
func (c *Counts) Percentile(p float64) float64 { return PercentileOf(c.n, p, c.at) }

// Mean adds the values one at a time, to round as a sorted Sample does.
func (c *Counts) Mean() float64 {
	var sum float64
	for v, n := range c.All() {
		for range n {
			sum += float64(v)
		}
	}
	return sum / float64(c.n)
}

// Describe describes the sample.
func (c *Counts) Describe() Distribution { return describe(c.n, c.Mean(), c.at) }
