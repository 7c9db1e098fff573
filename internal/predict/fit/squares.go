package fit

import "gonum.org/v1/gonum/floats"

// normalEquations are the sums of a weighted least-squares problem.
type normalEquations struct {
	products [][]float64
	targets  []float64
}

func newNormalEquations(terms int) *normalEquations {
	e := &normalEquations{targets: make([]float64, terms)}
	for range terms {
		e.products = append(e.products, make([]float64, terms))
	}
	return e
}

func (e *normalEquations) add(row []float64, target, weight float64) {
	for i, v := range row {
		floats.AddScaled(e.products[i], weight*v, row)
		e.targets[i] += weight * v * target
	}
}

func (e *normalEquations) merge(other *normalEquations) {
	for i := range e.products {
		floats.Add(e.products[i], other.products[i])
	}
	floats.Add(e.targets, other.targets)
}

// expect pulls one term towards a value.
func (e *normalEquations) expect(term int, value, deviation float64) {
	weight := 1 / (deviation * deviation)
	e.products[term][term] += weight
	e.targets[term] += weight * value
}

// sweeps is enough for terms that the data can barely tell apart.
const sweeps = 2000

// solve improves a guess one term at a time, which lets it keep each from falling below zero.
func (e *normalEquations) solve(terms []float64) []float64 {
	for range sweeps {
		for i, products := range e.products {
			if products[i] > 0 {
				terms[i] = max(0, terms[i]+(e.targets[i]-floats.Dot(products, terms))/products[i])
			}
		}
	}
	return terms
}
