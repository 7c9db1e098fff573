package capacity

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/replay"
)

// outagePatience is how long a server gets to come back, without --wait-ready.
const outagePatience = 10 * time.Second

// repeatsFor gives the failures that requests meet while a server, or the way to
// it, is down. Those that overload causes as well earn a single repeat.
var repeatsFor = map[string]int{
	trace.Unreachable: 2, trace.Truncated: 2, "http_502": 2,
	trace.StreamError: 1, "http_429": 1, "http_500": 1, "http_503": 1, "http_504": 1,
}

// outage counts the failures of a failed step that an outage would explain.
func (s Step) outage() map[string]int {
	if s.Outcome != Failed {
		return nil
	}
	failures := maps.Clone(s.record.Summary.Errors)
	maps.DeleteFunc(failures, func(class string, _ int) bool { return repeatsFor[class] == 0 })
	return failures
}

// step tries a load, and tries it again after an outage. Failures that come back
// are the load's doing. If the server stays away, a step that failed is returned
// with the error, since the load may have brought it down.
func (s *searcher) step(ctx context.Context, cfg replay.Config, load float64, n int) (Step, error) {
	var last Step
	var first string
	for repeats := 0; ; repeats++ {
		step, err := s.try(ctx, cfg, load, stepName(n, repeats))
		allowed, met := 0, ""
		switch failures := step.outage(); {
		case errors.Is(err, server.ErrUnavailable):
			allowed, met = repeatsFor[trace.Unreachable], "the server could not be probed"
		case len(failures) > 0:
			met = "failed requests: " + words.Tally(failures)
			for class := range failures {
				allowed = max(allowed, repeatsFor[class])
			}
		case step.stalled(s.result.Baseline):
			allowed, met = 1, "the server was silent for "+step.silence.String()
		}
		if err == nil {
			last, last.Repeated = step, repeats
		}
		if met == "" && err == nil && repeats > 0 {
			s.result.warnf("step %d (%s) met an outage (%s) and was repeated; if the load caused that, the capacity may be lower",
				n, Describe(s.By, load), first)
		}
		if met == "" || repeats >= allowed {
			return last, err
		}
		s.log.Printf("step %d may have met an outage (%s), and is repeated", n, met)
		first = cmp.Or(first, met)
		cfg.WaitReady = max(cfg.WaitReady, outagePatience)
	}
}
