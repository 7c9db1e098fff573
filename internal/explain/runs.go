package explain

import (
	"cmp"
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/base/stats"
)

// slowness is how many times slower than usual a request was, as a logarithm, and by how many milliseconds.
type slowness struct{ at, log, delay float64 }

// A run is requests that follow each other in a series, and were slow.
type run struct {
	from, to int
	sum      float64 // of their slowness, less the usual
}

func (r run) mean() float64 { return r.sum / float64(r.to-r.from) }

const (
	shortestRun = 12 // requests
	// A run is at least so many times slower than usual; in noisy traffic more, up to the second figure.
	leastFactor, enoughFactor = 2, 16
	leastDeviations           = 3.5
	// It is an incident if it is so many times as far from the usual as all but a twentieth of the others of its length.
	beyondChance = 5
	// Runs are tried from the largest down, until so many were chance.
	mostChanceRuns = 3
	maxRuns        = 100
)

// slowRuns returns the periods of the runs that chance does not explain.
func slowRuns(series []slowness, leastDelay float64) (periods []period) {
	if len(series) < leastRequestsSought {
		return nil
	}
	runs := findRuns(series, leastDelay)
	largest := slices.SortedFunc(slices.Values(runs), func(a, b run) int { return cmp.Compare(b.sum, a.sum) })
	for i, r := range largest[:min(len(largest), maxRuns)] {
		if i-len(periods) >= mostChanceRuns {
			break
		}
		if r.mean() >= beyondChance*chanceSlowness(series, runs, r) {
			periods = append(periods, period{from: series[r.from].at, to: series[r.to-1].at})
		}
	}
	return periods
}

// windowSpread returns the usual mean slowness of a short time, and its deviation.
func windowSpread(series []slowness) (centre, deviation float64) {
	width := (series[len(series)-1].at - series[0].at) / float64(len(series)/shortestRun)
	var means stats.Sample
	for from := 0; from < len(series); {
		to, sum := from, 0.0
		for ; to < len(series) && (series[to].at < series[from].at+width || to-from < shortestRun/2); to++ {
			sum += series[to].log
		}
		means, from = append(means, sum/float64(to-from)), to
	}
	centre = median(means)
	const quartile = 0.674 // in deviations
	upper, lower := stats.Percentile(means, 75)-centre, centre-stats.Percentile(means, 25)
	// Queues make the upper side the wider, but so does a long incident.
	return centre, min(upper, 1.5*lower) / quartile
}

// findRuns returns, in order, the runs whose summed slowness, less an allowance, is greatest.
func findRuns(series []slowness, leastDelay float64) (runs []run) {
	centre, deviation := windowSpread(series)
	bar := min(max(math.Log(leastFactor), leastDeviations*deviation), math.Log(enoughFactor))
	for start := 0; start < len(series); {
		r, sum, most := run{from: start, to: start + 1}, 0.0, 0.0
		for i := start; i < len(series) && sum >= 0 && sum >= most-shortestRun*bar; i++ {
			if sum += min(series[i].log-centre, 3*bar) - 2*bar/3; sum > most {
				r.to, most = i+1, sum
			}
		}
		delay := 0.0
		for _, s := range series[r.from:r.to] {
			r.sum, delay = r.sum+s.log-centre, delay+s.delay
		}
		if start = r.to; r.to-r.from >= shortestRun && r.mean() >= bar && delay >= leastDelay*float64(r.to-r.from) {
			runs = append(runs, r)
		}
	}
	return runs
}

// chanceSlowness is how slow stretches as long as a run get by chance. A busy queue has bad
// minutes of every size, so the smaller runs count as chance; those of like size may be incidents too.
func chanceSlowness(series []slowness, runs []run, tried run) float64 {
	sums, next := make([]float64, 1, len(series)+1), 0
	for _, r := range append(slices.Clone(runs), run{from: len(series), to: len(series), sum: tried.sum}) {
		if 2*r.sum < tried.sum {
			continue
		}
		margin := (r.to - r.from) / 4 // in which it builds up and ebbs
		for i := next; i < r.from-margin; i++ {
			sums = append(sums, sums[len(sums)-1]+series[i].log)
		}
		next = max(next, r.to+margin)
	}
	length := max(1, min(tried.to-tried.from, len(sums)/8))
	var means stats.Sample
	for from := 0; from+length < len(sums); from += max(1, length/4) {
		means = append(means, (sums[from+length]-sums[from])/float64(length))
	}
	if len(means) == 0 {
		return 0
	}
	centre := median(means)
	return stats.Percentile(means, 95) - centre
}
