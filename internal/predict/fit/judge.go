package fit

import (
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/tokentape/tokentape/internal/base/stats"
)

// Error is how far the model was off on requests that it had not been fitted to.
type Error struct {
	Requests int `json:"requests"`
	// Typical is the median error in one request's total time, as a share.
	Typical float64 `json:"typical"`
	// Figures has the error of each percentile, such as "ttft_ms.p95". It is negative if the model was too quick.
	Figures map[string]float64 `json:"figures"`
}

// Percentiles are those that have an error and a range.
var Percentiles = map[string]float64{"p50": 50, "p95": 95, "p99": 99}

// pairs are times as they were measured, and as the model has them.
type pairs struct{ measured, modelled stats.Sample }

func (p *pairs) add(measured, modelled float64) {
	p.measured, p.modelled = append(p.measured, measured), append(p.modelled, modelled)
}

func (d *data) judge(m model) Error {
	var ttft, tpot, e2e pairs
	for i, r := range d.readings {
		if !r.heldOut() {
			continue
		}
		modelled := r.took * math.Exp(m.misses[i])
		switch r.kind {
		case toFirst:
			ttft.add(r.took, modelled)
			e2e.add(r.took, modelled)
		case decoding:
			tpot.add(r.took/float64(r.Output-1), modelled/float64(r.Output-1))
			e2e.measured[len(e2e.measured)-1] += r.took
			e2e.modelled[len(e2e.modelled)-1] += modelled
		default:
			e2e.add(r.took, modelled)
		}
	}
	var each stats.Sample
	for i, measured := range e2e.measured {
		each = append(each, math.Abs(e2e.modelled[i]/measured-1))
	}
	e := Error{Requests: len(each), Typical: *each.Describe().P50, Figures: map[string]float64{}}
	for name, p := range map[string]pairs{"ttft_ms": ttft, "tpot_ms": tpot, "e2e_ms": e2e} {
		if len(p.measured) == 0 {
			continue
		}
		slices.Sort(p.measured)
		slices.Sort(p.modelled)
		for suffix, percentile := range Percentiles {
			e.Figures[name+"."+suffix] = stats.Percentile(p.modelled, percentile)/stats.Percentile(p.measured, percentile) - 1
		}
	}
	return e
}

// Beyond these errors a fit is poor. A tail rests on few requests, and may be further off by chance.
const poorMiddle, poorTail = 0.2, 0.5

func (e Error) poor() bool {
	return e.Typical > poorMiddle || e.poorIn("ttft_ms") || e.poorIn("e2e_ms")
}

// PoorPace reports whether TPOT is far off. Where replies are short, the other times can still be right.
func (e Error) PoorPace() bool { return e.poorIn(tpot) }

const tpot = "tpot_ms"

func (e Error) poorIn(time string) bool {
	return math.Abs(e.Figures[time+".p50"]) > poorMiddle || math.Abs(e.Figures[time+".p95"]) > poorTail
}

// meanMisses returns the mean miss of each group's replies, or of its first tokens if it has no more.
func meanMisses[K comparable](d *data, m model, groupOf func(reading) K) map[K]float64 {
	misses := map[K][]float64{}
	for i, r := range d.readings {
		if r.kind != toFirst || !r.decodes() {
			misses[groupOf(r)] = append(misses[groupOf(r)], m.misses[i])
		}
	}
	means := map[K]float64{}
	for group, own := range misses {
		means[group] = stat.Mean(own, nil)
	}
	return means
}

// drift is how much the replicas' speed changed from one block of requests to another.
func (d *data) drift(m model) float64 {
	return stat.PopStdDev(slices.Sorted(maps.Values(meanMisses(d, m, func(r reading) int { return r.block }))), nil)
}

func (d *data) byReplica(m model) map[string]float64 {
	times := meanMisses(d, m, func(r reading) string { return r.replica })
	for name, miss := range times {
		times[name] = math.Exp(-miss)
	}
	return times
}

// Extent is the range of work that costs were fitted on.
type Extent struct {
	// The mean number of requests that a step decoded, in the calmest and the busiest window.
	LeastLoad float64 `json:"least_load"`
	MostLoad  float64 `json:"most_load"`
	// The longest of the prompts and replies, and the most of a prompt that was not cached.
	LongestPrompt   int     `json:"longest_prompt"`
	LongestComputed int     `json:"longest_computed"`
	LongestReply    int     `json:"longest_reply"`
	CachedShare     float64 `json:"cached_share"`
	StreamedShare   float64 `json:"streamed_share"`
	Preempted       bool    `json:"preempted"`
}

func (d *data) extent(m model) Extent {
	e := Extent{LeastLoad: math.Inf(1), CachedShare: d.cachedShare()}
	for _, work := range m.work {
		e.LeastLoad, e.MostLoad = min(e.LeastLoad, work.MeanDecodes()), max(e.MostLoad, work.MeanDecodes())
		e.Preempted = e.Preempted || work.Preemptions > 0
	}
	for _, r := range d.readings {
		e.LongestPrompt, e.LongestComputed = max(e.LongestPrompt, int(r.Prompt)), max(e.LongestComputed, r.computed())
		e.LongestReply = max(e.LongestReply, int(r.Output))
	}
	_, count := d.noise(m, all)
	e.StreamedShare = count[toFirst] / (count[toFirst] + count[whole])
	return e
}
