// Package metric is the one table of what is measured of each request.
package metric

import (
	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/replay/result"
)

// Samples appends the row's values of ttft, tpot, itl, e2e, tok_s or wait, without the lag.
func Samples(r *result.Row, s stats.Sample, metric string) stats.Sample {
	switch metric {
	case "ttft":
		s.Add(r.TTFT)
	case "tpot":
		s.Add(r.TPOT)
	case "e2e":
		s.Add(r.E2E)
	case "tok_s":
		s.Add(r.TokensPerSecond())
	case "wait":
		s.Add(r.Wait)
	case "itl":
		for _, gap := range r.Gaps {
			s = append(s, float64(gap))
		}
	}
	return s
}
