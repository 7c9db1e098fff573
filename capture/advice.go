package capture

import (
	"sync"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
)

// An advisor says, at the first reply that shows it, what the trace will lack.
type advisor struct {
	notices *notices
	metrics *metrics

	// The APIs that have reported cached tokens. One says nothing of another:
	// vLLM's Responses API reports a zero even when it is not counting.
	sawCached sync.Map
}

func (a *advisor) consider(o *observation) {
	result := o.result()
	if o.api == nil || o.api.Pools || result.Outcome != trace.OK || o.ending != api.EndClean || len(result.Choices) == 0 {
		return
	}
	name := o.api.Name
	_, sawCached := a.sawCached.Load(name)
	switch usage := result.Usage; {
	case usage.Prompt == nil:
		a.metrics.missing.WithLabelValues(missingUsage).Inc()
		a.notices.warnOnce("a reply had no token counts, so replay will have to estimate lengths: "+
			"start vLLM with --enable-force-include-usage, or capture without --passive", "api", name)
	case sawCached:
	case usage.Cached != nil:
		a.sawCached.Store(name, true)
	default:
		a.metrics.missing.WithLabelValues(missingCached).Inc()
		a.notices.warnOnce("the upstream reports no cached tokens, so requests are not marked cold or warm: "+
			"start vLLM with --enable-prompt-tokens-details (with it, older versions still omit a zero)", "api", name)
	}
}
