//go:build !linux

package alarm

import "time"

// preciseTimer does not exist here.
type preciseTimer struct{}

func newPreciseTimer() *preciseTimer { return nil }
func (*preciseTimer) wait(time.Time) {}
func (*preciseTimer) close()         {}
