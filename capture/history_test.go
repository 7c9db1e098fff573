package capture

import (
	"fmt"
	"strings"
	"testing"
)

func TestEachSegmentSpellsItsHistoryOutOnce(t *testing.T) {
	abridged := func(rotateSize int64) (counts []int) {
		g := newRig(t, wellBehaved, func(c *Config) { c.RotateSize = rotateSize })
		history := `{"role":"system","content":"Be brief."},{"role":"user","content":"` + strings.Repeat("a long question ", 50) + `"}`
		for turn := range 3 {
			g.chat(`{"model":"m","messages":[` + history + `]}`)
			eventually(t, "the record is written", func() bool { return g.proxy.recorder.stats().Written == int64(turn+1) })
			history += `,{"role":"assistant","content":"hi"},{"role":"user","content":"` + strings.Repeat("and another ", 50) + `"}`
		}
		for _, r := range g.records() {
			counts = append(counts, strings.Count(string(r.Body), "~"))
		}
		return counts
	}
	equal(t, "abridged texts in one segment", fmt.Sprint(abridged(1<<20)), "[0 1 2]")
	equal(t, "with a segment for each record", fmt.Sprint(abridged(1)), "[0 0 0]")
}
