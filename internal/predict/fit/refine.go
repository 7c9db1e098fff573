package fit

import (
	"context"
	"math"

	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/predict/engine"
)

// The times of a request that the model is held to.
const (
	toFirst  = iota // its first token
	decoding        // from there to its last
	whole           // of one that was not streamed
	kinds
)

// A reading is one measured time.
type reading struct {
	scored
	kind    int
	took    float64
	replica string
}

// data is the timings that a fit plays.
type data struct {
	ctx      context.Context
	windows  []*window
	blocks   int
	readings []reading
	places   [][]int // of each job's first reading, by window
}

func newData(ctx context.Context, replicas []Replica) *data {
	d := &data{ctx: ctx}
	d.windows, d.blocks = windowsOf(replicas)
	for _, w := range d.windows {
		places := make([]int, len(w.scored))
		for job, s := range w.scored {
			places[job] = len(d.readings)
			switch {
			case s.Request == nil:
			case !s.streamed():
				d.readings = append(d.readings, reading{s, whole, s.End - s.Sent, w.replica})
			case s.decodes():
				d.readings = append(d.readings, reading{s, toFirst, s.First - s.Sent, w.replica}, reading{s, decoding, s.End - s.First, w.replica})
			default:
				d.readings = append(d.readings, reading{s, toFirst, s.First - s.Sent, w.replica})
			}
		}
		d.places = append(d.places, places)
	}
	return d
}

func (r *Request) decodes() bool { return r.Output > 1 && r.End > r.First }

// A model is costs and limits, and how far it misses each reading.
type model struct {
	engine.Costs
	settings Settings
	belief   belief
	misses   []float64 // the logarithm of its time over the measured one
	work     []engine.Work
}

// shortest keeps a time's logarithm finite.
const shortest = 1e-3

// play returns the model at other costs.
func (d *data) play(m model, costs engine.Costs) model {
	m.Costs, m.misses, m.work = costs, make([]float64, len(d.readings)), nil
	for i, w := range d.windows {
		miss := func(place int, took float64) {
			m.misses[place] = math.Log(max(took, shortest) / d.readings[place].took)
		}
		// The only error is the context's, which Fit returns.
		work, _ := engine.Run(d.ctx, &w.traffic, engine.Deployment{Fleet: 1, Routing: cachemodel.RoundRobin, Limits: m.settings.Limits()}, engine.Timing{Costs: costs},
			func(o *engine.Outcome) {
				switch s, place := w.scored[o.Job], d.places[i][o.Job]; {
				case s.Request == nil:
				case !s.streamed():
					miss(place, o.End-o.Sent)
				case s.decodes():
					miss(place+1, o.End-o.First)
					fallthrough
				default:
					miss(place, o.First-o.Sent)
				}
			})
		m.work = append(m.work, work)
	}
	return m
}

// A part is the readings that a step of the fit may see.
type part func(scored) bool

func all(scored) bool       { return true }
func shown(s scored) bool   { return !s.heldOut() }
func heldOut(s scored) bool { return s.heldOut() }

const (
	// noiseFloor keeps one kind of time that fits almost exactly from outweighing the others.
	noiseFloor = 0.003
	// outlier is how many times the mean miss a reading may be off before it counts for less.
	outlier = 2
	// alike is how many readings count as one, since neighbours miss for the same reasons.
	alike = 10
)

// noise is the mean size of the misses of each kind, and their number.
func (d *data) noise(m model, in part) (mean, count [kinds]float64) {
	for i, r := range d.readings {
		if in(r.scored) {
			mean[r.kind] += math.Abs(m.misses[i])
			count[r.kind]++
		}
	}
	for kind := range mean {
		mean[kind] = mean[kind]/max(1, count[kind]) + noiseFloor
	}
	return mean, count
}

// loss is the negative logarithm of how likely the timings are under a model.
func (d *data) loss(m model, in part) (loss float64) {
	mean, count := d.noise(m, in)
	for kind := range mean {
		loss += count[kind] * math.Log(mean[kind]) / alike
	}
	return loss
}

// surprise is the same for the costs, before any timing is seen.
func (m *model) surprise() (loss float64) {
	for k, term := range m.Terms() {
		off := (*term - *m.belief.value.Terms()[k]) / *m.belief.doubt.Terms()[k]
		loss += off * off / 2
	}
	return loss
}

// nudge is by how much a cost is changed to see its effect. It must be large enough to
// show through the chance of where in a step each request arrives.
const nudge = 0.1

// slopes returns how each reading's miss changes with each cost.
func (d *data) slopes(m model) [][engine.Terms]float64 {
	slopes := make([][engine.Terms]float64, len(d.readings))
	for k := range engine.Terms {
		lower, higher := m.Costs, m.Costs
		value := *m.Terms()[k]
		by := nudge * value
		if k > 1 { // beside Step and Token the others are small, or zero
			by = max(by, *m.belief.doubt.Terms()[k]/2)
		}
		*lower.Terms()[k], *higher.Terms()[k] = max(0, value-by), value+by
		below, above := d.play(m, lower), d.play(m, higher)
		for i := range slopes {
			slopes[i][k] = (above.misses[i] - below.misses[i]) / (value + by - max(0, value-by))
		}
	}
	return slopes
}

// linearize returns, for each block, the equations whose solution would remove its misses.
func (d *data) linearize(m model, in part) []*normalEquations {
	blocks := make([]*normalEquations, d.blocks)
	for b := range blocks {
		blocks[b] = newNormalEquations(engine.Terms)
	}
	noise, _ := d.noise(m, in)
	for i, slope := range d.slopes(m) {
		r, target := d.readings[i], -m.misses[i]
		if !in(r.scored) {
			continue
		}
		weight := 1 / (alike * noise[r.kind] * max(outlier*noise[r.kind], math.Abs(target)))
		for k, term := range m.Terms() {
			target += slope[k] * *term
		}
		blocks[r.block].add(slope[:], target, weight)
	}
	return blocks
}

// solve returns the costs that suit some blocks, given what was expected.
func (m *model) solve(blocks []*normalEquations, expected engine.Costs) engine.Costs {
	sum, terms := newNormalEquations(engine.Terms), make([]float64, engine.Terms)
	for _, block := range blocks {
		sum.merge(block)
	}
	for k, term := range m.Terms() {
		terms[k] = *term
		sum.expect(k, *expected.Terms()[k], *m.belief.doubt.Terms()[k])
	}
	costs := m.Costs
	for k, term := range sum.solve(terms) {
		*costs.Terms()[k] = term
	}
	return costs
}

// toward goes some multiple of the way to other costs. Step and Token stay above zero.
func toward(from, to engine.Costs, way float64) engine.Costs {
	costs := from
	for k, term := range costs.Terms() {
		*term = max(0, *term+way*(*to.Terms()[k]-*term))
	}
	costs.Step, costs.Token = max(costs.Step, from.Step/4), max(costs.Token, from.Token/4)
	return costs
}

// worthwhile is the least fall in the loss for which another round is played.
const worthwhile = 0.1

// refine improves a model's costs by the Gauss-Newton method, for at most so many rounds.
func (d *data) refine(m model, in part, rounds int) model {
	loss := d.loss(m, in) + m.surprise()
	for gain := math.Inf(1); rounds > 0 && gain > worthwhile && d.ctx.Err() == nil; rounds-- {
		from, to, before := m.Costs, m.solve(d.linearize(m, in), m.belief.value), loss
		for _, way := range []float64{0.25, 0.5, 1, 1.5, 2.5} {
			tried := d.play(m, toward(from, to, way))
			if l := d.loss(tried, in) + tried.surprise(); l < loss {
				m, loss = tried, l
			}
		}
		gain = before - loss
	}
	return m
}
