package timed

import (
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/replay/result"
)

// Script is what a replay would send and when, for a model to play in a server's place.
type Script struct {
	Workload *workload.Workload
	Plan     *plan.Plan
	Pace     Pace
	Scope    plan.Scope      // of its priming
	Contract result.Contract // has the workload and the load
	Warnings []string
}
