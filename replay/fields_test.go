package replay

import (
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/sim"
)

func TestARunWithoutAFieldThatCostsWorkIsUnfaithful(t *testing.T) {
	p := newTape(t)
	for i := range 4 {
		p.add(time.Duration(i)*ms, with(chat("", words(8, i)), object{"logit_bias": object{"1": 1}}))
	}
	s := newSite(t, sim.Config{Instant: true})
	mentions(t, s.replay(Config{Traces: p.shape(), Concurrency: 1}).Fidelity.UnfaithfulReasons, "4 of 4 requests were sent without logit_bias")
	equal(t, "reasons of the raw trace", len(s.replay(Config{Traces: p.raw(), Concurrency: 1}).Fidelity.UnfaithfulReasons), 0)
}
