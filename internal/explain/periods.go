package explain

import (
	"cmp"
	"math"
	"math/bits"
	"net/http"
	"slices"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
)

// A request is slow by its wait, or by the pace of its reply.
const (
	wait = iota // TTFT; without a stream, the whole time
	pace        // milliseconds for each output token
	measures
)

// leastDelay keeps the jitter of a very fast server from being an incident, in milliseconds.
var leastDelay = [measures]float64{20, 2}

// An arrival is what incidents need to know of a request.
type arrival struct {
	at                     float64           // seconds after the trace's first
	millis, usual          [measures]float32 // zero is unknown
	index, class           int32
	prompt, cached, output int32
	size                   int8 // of an unstreamed reply, in doublings from one; zero for a stream
	failed                 bool // by the server's doing
}

// arrivalsOf takes estimates for the counts that are missing.
func arrivalsOf(w *workload.Workload, indexes []int, modelledHits []int32) (all []arrival, classes []string) {
	numbers, origin := map[string]int32{}, w.Request(0).Arrival
	count := func(n *int, estimate int) int32 { return int32(*cmp.Or(n, &estimate)) }
	for r := range w.ScanSome(indexes) {
		was := &r.Recorded
		if workload.IsRejection(was.Status) || r.Skip == workload.SkipUnknownAPI {
			continue
		}
		if _, known := numbers[r.Class]; !known {
			numbers[r.Class], classes = int32(len(classes)), append(classes, r.Class)
		}
		a := arrival{
			at: (r.Arrival - origin).Seconds(), index: int32(r.Index), class: numbers[r.Class],
			prompt: count(was.Prompt, r.PromptTokens), cached: count(was.Cached, 0), output: count(was.Output, r.OutputTokens),
			failed: was.Status >= 500 || was.Status == http.StatusTooManyRequests || was.Outcome == trace.Timeout || was.Outcome == trace.Unreachable,
		}
		switch {
		case !r.Served():
			a.prompt, a.output = 0, 0
		case modelledHits != nil:
			a.cached = min(a.prompt, modelledHits[r.Index])
		}
		switch {
		case was.TTFTMillis != nil:
			a.millis[wait] = float32(*was.TTFTMillis)
			if was.E2EMillis != nil && a.output > 1 && r.Replies == 1 && (was.Output != nil || was.Outcome == trace.OK) {
				a.millis[pace] = float32(*was.E2EMillis-*was.TTFTMillis) / float32(a.output-1)
			}
		case was.E2EMillis == nil || a.failed:
		case r.Stream && was.Outcome == trace.Cancelled:
			a.millis[wait] = float32(*was.E2EMillis) // it gave up waiting
		case was.Outcome == trace.OK || was.Outcome == "":
			a.millis[wait], a.size = float32(*was.E2EMillis), int8(1+bits.Len32(uint32(a.output)))
		}
		all = append(all, a)
	}
	return all, classes
}

// timeSlices divide a trace, so that a burst does not outvote the quiet times.
const timeSlices = 20

// setUsual gives each request what is usual for its kind. A class that is there for
// less than half of the time is held against the others.
func setUsual(all []arrival, measure int) {
	type kind struct {
		class int32
		size  int8
	}
	const anyClass = -1
	first, span := all[0].at, all[len(all)-1].at-all[0].at
	samples := map[kind]*[timeSlices]stats.Sample{}
	for _, a := range all {
		if a.millis[measure] <= 0 {
			continue
		}
		slice := min(timeSlices-1, int(timeSlices*(a.at-first)/span))
		for _, k := range [...]kind{{a.class, a.size}, {anyClass, a.size}} {
			if samples[k] == nil {
				samples[k] = new([timeSlices]stats.Sample)
			}
			samples[k][slice] = append(samples[k][slice], float64(a.millis[measure]))
		}
	}
	usual, present := map[kind]float32{}, map[kind]int{}
	for k, bySlice := range samples {
		var medians stats.Sample
		for _, s := range bySlice {
			if len(s) > 0 {
				medians = append(medians, median(s))
			}
		}
		usual[k], present[k] = float32(median(medians)), len(medians)
	}
	for i := range all {
		own := kind{all[i].class, all[i].size}
		if others := (kind{anyClass, own.size}); 2*present[own] < present[others] {
			own = others
		}
		all[i].usual[measure] = usual[own]
	}
}

func median(s stats.Sample) float64 {
	slices.Sort(s)
	return stats.Percentile(s, 50)
}

// A period is a time in which requests were slow.
type period struct {
	from, to float64
	class    int32 // the only one that was, or -1
}

const (
	leastRequestsSought = 4 * shortestRun
	// An incident lasts this share of the trace, or these seconds.
	leastShare, enoughSeconds = 1.0 / 200, 30
	// A failure counts as so many times the usual wait.
	failureFactor = 100
	classesSought = 16
)

// slowPeriods looks at all requests together, and at each large class.
func slowPeriods(all []arrival, classes int) (periods []period) {
	counts, order := make([]int, classes), make([]int32, classes)
	for _, a := range all {
		counts[a.class]++
	}
	for class := range order {
		order[class] = int32(class)
	}
	slices.SortStableFunc(order, func(a, b int32) int { return counts[b] - counts[a] })
	subjects := []int32{-1}
	if classes > 1 {
		subjects = append(subjects, order[:min(classes, classesSought)]...)
	}
	shortest := min(enoughSeconds, leastShare*(all[len(all)-1].at-all[0].at))
	var series []slowness
	for measure := range measures {
		setUsual(all, measure)
		for _, class := range subjects {
			series = series[:0]
			for i := range all {
				switch a := &all[i]; {
				case class >= 0 && a.class != class:
				case a.failed && measure == wait:
					series = append(series, slowness{a.at, math.Log(failureFactor), failureFactor * leastDelay[wait]})
				case a.millis[measure] > 0:
					ms, usual := float64(a.millis[measure]), float64(a.usual[measure])
					series = append(series, slowness{a.at, math.Log(ms / usual), ms - usual})
				}
			}
			for _, p := range slowRuns(series, leastDelay[measure]) {
				if p.class = class; p.to-p.from >= shortest {
					periods = append(periods, p)
				}
			}
		}
	}
	return merged(periods)
}

// merged joins periods that overlap, or lie closer together than half of the shorter.
func merged(periods []period) (joined []period) {
	slices.SortFunc(periods, func(a, b period) int { return cmp.Compare(a.from, b.from) })
	for _, p := range periods {
		if len(joined) == 0 {
			joined = append(joined, p)
			continue
		}
		last := &joined[len(joined)-1]
		if p.from-last.to > min(last.to-last.from, p.to-p.from)/2 {
			joined = append(joined, p)
			continue
		}
		if last.to = max(last.to, p.to); last.class != p.class {
			last.class = -1
		}
	}
	return joined
}
