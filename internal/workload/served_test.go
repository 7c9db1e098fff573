package workload

import (
	"testing"

	"github.com/tokentape/tokentape/internal/trace"
)

func TestARefusalInsideA200WasNotServed(t *testing.T) {
	for name, c := range map[string]struct {
		seen Recorded
		want bool
	}{
		"a full queue":         {Recorded{Outcome: trace.StreamError, Status: 503}, false},
		"recorded as its 200":  {Recorded{Outcome: trace.StreamError, Status: 200, Events: new(0)}, false},
		"an error after words": {Recorded{Outcome: trace.StreamError, Status: 200, Events: new(3)}, true},
	} {
		if got := (&Request{Recorded: c.seen}).Served(); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
