package replay

import (
	"maps"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/server/startlog"
	"github.com/tokentape/tokentape/replay/result"
)

// takeStartLog adds what an attached log of vLLM's start tells. The user's own labels stand.
func (r *run) takeStartLog(d *result.Deployment, start *startlog.Start) {
	if start == nil {
		return
	}
	if start.HasRequests || rundir.Scrub(start.Arguments) != start.Arguments {
		r.warnf("the attached log seems to hold a key or requests, and is kept with the run as it is; check it before you share the run")
	}
	if m := start.Memory; m != nil && m.KVCacheTokens != nil && d.CacheTokens != nil && r.cfg.CacheTokens == 0 && !isShareOf(*m.KVCacheTokens, *d.CacheTokens) {
		r.warnf("the start-up log is of a cache of %d tokens, and the target has %d, so it may be of another start", *m.KVCacheTokens, *d.CacheTokens)
	}
	d.Memory, d.Labels = start.Memory, maps.Clone(d.Labels)
	if d.Labels == nil {
		d.Labels = map[string]string{}
	}
	for _, name := range slices.Sorted(maps.Keys(start.Settings)) {
		own, logged := d.Labels[name], start.Settings[name]
		switch {
		case own == "":
			d.Labels[name], d.FromLog = logged, append(d.FromLog, name)
		case !strings.EqualFold(own, logged):
			r.warnf("the label %s is %s, and the start-up log says %s", name, own, logged)
		}
	}
	d.MissingLabels = rundir.MissingLabels(d.Labels)
}

// isShareOf allows for several engines, whose caches differ a little.
func isShareOf(one, all int) bool {
	engines := max(1, (all+one/2)/max(1, one))
	return 50*max(engines*one-all, all-engines*one) <= all
}
