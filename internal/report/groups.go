package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/inspect"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/replay/result"
)

// shownGroups is how many lines a table of classes has at most.
const shownGroups = 12

// thinMarks is set once a table has a percentile with too few samples behind it.
type thinMarks bool

func (t *thinMarks) millis(v *float64, d result.Distribution, percentile string) string {
	*t = *t || thinMarks(slices.Contains(d.Thin, percentile))
	return Marked(words.Millis(v), d, percentile)
}

// note goes under a table that leaves out so many groups.
func (t *thinMarks) note(more int) string {
	var notes []string
	if *t {
		notes = append(notes, ThinNote)
	}
	if more > 0 {
		notes = append(notes, "The JSON has "+words.Count(more)+" more.")
	}
	return strings.Join(notes, " ")
}

// Groups is the table of a run's classes or sources, if it has several.
func Groups(title string, groups map[string]result.Group) document.Block {
	return groupTable(title, groups, everything)
}

func groupTable(title string, groups map[string]result.Group, show detail) document.Block {
	if len(groups) < 2 {
		return document.Block{}
	}
	ttft, tpot, e2e := metric.TTFT.Noun(), metric.TPOT.Noun(), metric.E2E.Noun()
	rows := [][]string{{title, "completed", "failed", "cached", ttft + " p50", ttft + " p95", tpot + " p95", e2e + " p95", ""}}
	var thin thinMarks
	names := show.pickGroups(evaluate.Largest(groups, func(g result.Group) int { return g.Scheduled }), groups)
	for _, name := range names {
		g := groups[name]
		rows = append(rows, []string{
			name, words.Count(g.Completed), words.Count(g.Failed), words.Percent(g.CachedShare), thin.millis(g.TTFT.P50, g.TTFT, "p50"),
			thin.millis(g.TTFT.P95, g.TTFT, "p95"), thin.millis(g.TPOT.P95, g.TPOT, "p95"), thin.millis(g.E2E.P95, g.E2E, "p95"), groupVerdict(g.Objectives),
		})
	}
	return document.Block{Table: rows, Note: thin.note(len(groups) - len(names))}
}

func groupVerdict(o *result.Objectives) string {
	if o == nil {
		return ""
	}
	for _, v := range o.Each {
		if !v.Met {
			return "misses " + v.Objective
		}
	}
	return "met"
}

// groupsBlock is the table of a trace's groups, which come with the most work first.
// The layout joins a count to its share.
func groupsBlock(t *inspect.Profile, layout string) document.Block {
	if len(t.Groups) == 0 {
		return document.Block{}
	}
	ttft, hits := metric.TTFT.Noun(), "cached"
	if t.CachedShare == nil {
		hits = "prefix reuse"
	}
	rows := [][]string{{"By " + t.By, "requests", "prompt tokens", "uncached", "output tokens", hits, ttft + " p50", ttft + " p95", metric.E2E.Noun() + " p95"}}
	withShare := func(n *int, share *float64) string {
		if share == nil {
			return words.Total(n)
		}
		return fmt.Sprintf(layout, words.Total(n), 100**share)
	}
	var thin thinMarks
	for _, g := range t.Groups[:min(len(t.Groups), shownGroups)] {
		share, first, whole := g.CachedShare, result.Distribution(g.TTFT), result.Distribution(g.E2E)
		if t.CachedShare == nil {
			share = g.PrefixReuse
		}
		rows = append(rows, []string{
			g.Name, withShare(&g.Requests, g.Share.Requests), withShare(g.PromptTokens, g.Share.PromptTokens),
			withShare(g.UncachedTokens, g.Share.UncachedTokens), withShare(g.OutputTokens, g.Share.OutputTokens), words.Percent(share),
			thin.millis(first.P50, first, "p50"), thin.millis(first.P95, first, "p95"), thin.millis(whole.P95, whole, "p95"),
		})
	}
	return document.Block{Table: rows, Note: thin.note(len(t.Groups) - shownGroups)}
}
