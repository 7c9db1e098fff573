// Package backstage lets our own commands see into a replay.Workload, with no export that
// users' programs could come to depend on. Package replay sets its functions.
package backstage

import (
	"context"

	"github.com/tokentape/tokentape/internal/timed"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/replay/result"
)

// Script is what a replay would send and when, for a model to play in a server's place.
type Script struct {
	Workload *workload.Workload
	Plan     *plan.Plan
	Pace     timed.Pace
	Scope    plan.Scope      // of its priming
	Contract result.Contract // has the workload and the load
	Warnings []string
}

// ScriptOf plans a replay.Config that has a Workload as a dry run does, with a salt that follows from its seed.
var ScriptOf func(ctx context.Context, cfg any) (*Script, error)

// Recorded returns a *replay.Workload as it was recorded, and reports whether no damaged record was left out.
var Recorded func(loaded any) (w *workload.Workload, isWhole bool)
