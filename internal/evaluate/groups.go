package evaluate

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/replay/result"
)

// addGroups breaks a summary down by class and by source.
func addGroups(s *result.Summary, rows *rowtable.Table, objectives []Objective) {
	classes, sources := map[string]int{}, map[string]int{}
	for r := range rows.Scan(rowtable.WithoutGaps) {
		classes[r.Class]++
		sources[r.Source]++
	}
	s.ByClass = breakDown(s, rows, objectives, classes, func(r *result.Row) string { return r.Class })
	s.BySource = breakDown(s, rows, objectives, sources, func(r *result.Row) string { return r.Source })
}

// Largest lists names by their counts, the largest first.
func Largest[G any](groups map[string]G, count func(G) int) []string {
	return slices.SortedFunc(maps.Keys(groups), func(a, b string) int {
		return cmp.Or(cmp.Compare(count(groups[b]), count(groups[a])), cmp.Compare(a, b))
	})
}

func breakDown(whole *result.Summary, rows *rowtable.Table, objectives []Objective, counts map[string]int, nameOf func(*result.Row) string) map[string]result.Group {
	described := map[string]result.Group{}
	if counts[""] == whole.Scheduled {
		return described
	}
	names, places := Largest(counts, func(n int) int { return n }), map[string]int{}
	groups := Groups{Sizes: make([]int, min(len(names), result.MaxGroups+1)), Of: func(r *result.Row) int { return places[nameOf(r)] }}
	for i, name := range names {
		places[name] = min(i, result.MaxGroups)
		groups.Sizes[places[name]] += counts[name]
	}
	if len(names) > result.MaxGroups {
		names[result.MaxGroups] = result.Others
	}

	latencies := []result.Latency{whole.Latency}
	if len(names) > 1 {
		latencies = make([]result.Latency, len(groups.Sizes))
		again := &result.Summary{Completed: whole.Completed}
		addPerRequest(again, latencies, rows, groups)
		addPerGap(again, latencies, rows, groups)
	}
	verdicts := judgeGroups(objectives, rows, whole.Duration, groups)
	for i, t := range groupTotals(rows, groups) {
		g := result.Group{
			Scheduled: groups.Sizes[i], Completed: t.completed, Failed: t.failed, Latency: latencies[i], Objectives: covering(verdicts[i]),
			CachedShare: stats.Ratio(t.cached, t.toldOf), RequestThroughput: stats.Ratio(float64(t.completed), whole.Duration),
		}
		if t.withoutUsage < t.completed {
			g.PromptTokens, g.OutputTokens = new(t.prompt), new(t.output)
		}
		described[cmp.Or(names[i], result.Unnamed)] = g
	}
	return described
}

type groupTotal struct {
	totals
	failed         int
	cached, toldOf int // tokens
}

func groupTotals(rows *rowtable.Table, groups Groups) []groupTotal {
	all := make([]groupTotal, len(groups.Sizes))
	for r := range rows.Scan(rowtable.WithoutGaps) {
		t := &all[groups.Of(r)]
		t.add(r)
		switch {
		case r.Result == result.Failed:
			t.failed++
		case r.Result == result.Completed && r.ObservedCache != "" && r.CachedTokens != nil && r.PromptTokens != nil:
			t.cached, t.toldOf = t.cached+*r.CachedTokens, t.toldOf+*r.PromptTokens
		}
	}
	return all
}

// covering leaves out the objectives that are about other groups.
func covering(o result.Objectives) *result.Objectives {
	o.Each = slices.DeleteFunc(o.Each, func(v result.Verdict) bool { return v.Covered == 0 })
	if len(o.Each) == 0 {
		return nil
	}
	o.Met = !slices.ContainsFunc(o.Each, func(v result.Verdict) bool { return !v.Met })
	return &o
}

// checkGroups names a class that the others carry past an objective.
func (r review) checkGroups() {
	if r.Objectives == nil || !r.Objectives.Met {
		return
	}
	classes := r.Summary.ByClass
	for _, name := range Largest(classes, func(g result.Group) int { return g.Scheduled }) {
		if o := classes[name].Objectives; o != nil && name != result.Unnamed && name != result.Others {
			if i := slices.IndexFunc(o.Each, func(v result.Verdict) bool { return !v.Met && !v.Thin }); i >= 0 {
				r.warnf("the class %s alone misses %s; to hold it to that, add the objective with class=%s: before it", name, o.Each[i].Objective, name)
				return
			}
		}
	}
}
