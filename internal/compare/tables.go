package compare

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/replay/result"
)

const absent = "-"

func signed(share *float64) string {
	if share == nil {
		return absent
	}
	return fmt.Sprintf("%+.1f%%", 100**share)
}

// table has a column for each side. With two sides the change has a column too, and with more it follows each value.
type table struct {
	views []Overview
	rows  [][]string
}

func (s *Set) newTable(title string) *table {
	t := &table{views: s.overviews(), rows: [][]string{append([]string{title}, s.names()...)}}
	if len(t.views) == 2 {
		t.rows[0] = append(t.rows[0], "change")
	}
	return t
}

// add leaves out a row that no side has.
func (t *table) add(name string, cell func(side int) (value, change string)) {
	row, known := []string{name}, false
	for side := range t.views {
		value, change := cell(side)
		known = known || value != absent
		switch {
		case side == 1 && len(t.views) == 2:
			row = append(row, value, change)
		case side == 0 || change == "" || change == absent:
			row = append(row, value)
		default:
			row = append(row, value+" ("+change+")")
		}
	}
	if known {
		t.rows = append(t.rows, row)
	}
}

func (t *table) number(name string, write func(*float64) string, of func(Overview) *float64) {
	t.add(name, func(side int) (string, string) {
		value := of(t.views[side])
		if value == nil {
			return absent, ""
		}
		return write(value), signed(relative(of(t.views[0]), value))
	})
}

func (t *table) share(name string, of func(Overview) *float64) {
	t.add(name, func(side int) (string, string) {
		switch before, after := of(t.views[0]), of(t.views[side]); {
		case after == nil:
			return absent, ""
		case before == nil:
			return words.Percent(after), ""
		default:
			return words.Percent(after), fmt.Sprintf("%+.1f points", 100*(*after-*before))
		}
	})
}

func (t *table) block() document.Block {
	if len(t.rows) == 1 {
		return document.Block{}
	}
	return document.Block{Table: t.rows}
}

// totalsBlock has what each side achieved, and at what cost.
func (s *Set) totalsBlock() document.Block {
	t := s.newTable("Totals")
	if objectives := s.Base.Objectives; objectives != nil {
		for i, v := range objectives.Each {
			t.add(v.Objective, func(side int) (string, string) { return standingOf(t.views[side].Objectives.Each[i]), "" })
		}
		t.share("requests within all", func(v Overview) *float64 { return v.Objectives.Attainment })
		t.number("goodput, requests/s", words.Number, func(v Overview) *float64 { return v.Objectives.Goodput })
	}
	t.number("requests/s", words.Number, func(v Overview) *float64 { return v.RequestThroughput })
	t.number("output tokens/s", words.Number, func(v Overview) *float64 { return v.OutputThroughput })
	if !s.otherTraffic() {
		t.share("cached share", func(v Overview) *float64 { return v.CachedShare })
	}
	t.number("mean TTFT outside the engine", words.Millis, func(v Overview) *float64 {
		if v.Attribution == nil {
			return nil
		}
		return v.Attribution.Outside
	})
	t.number("cost an hour", words.Number, func(v Overview) *float64 { return v.CostPerHour })
	t.number("cost per million tokens", words.Number, func(v Overview) *float64 { return v.CostPerMillionTokens })
	t.number("cost per million output tokens", words.Number, func(v Overview) *float64 { return v.CostPerMillionOutputTokens })
	t.addScores()
	return t.block()
}

func standingOf(v result.Verdict) string {
	text := "missed"
	switch {
	case v.Covered == 0:
		return "not measured"
	case v.Met:
		text = "met"
	}
	if v.Value != nil {
		text += ", " + metric.ByName(v.Metric).Unit.Write(v.Value)
	}
	if v.Thin {
		text += ", few requests"
	}
	return text
}

func (t *table) addScores() {
	names := map[string]bool{}
	for _, v := range t.views {
		for _, score := range v.Scores {
			names[score.Name()] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		t.add(name, func(side int) (value, change string) {
			score := t.views[side].score(name)
			if score == nil {
				return absent, ""
			}
			if value = fmt.Sprintf("%.4g", score.Value); score.StandardError != nil {
				value += fmt.Sprintf(" ± %.2g", *score.StandardError)
			}
			if base := t.views[0].score(name); base != nil {
				change = signed(relative(&base.Value, &score.Value))
			}
			return value, change
		})
	}
}

// otherTraffic reports whether some side got other requests than the base.
func (s *Set) otherTraffic() bool {
	return slices.ContainsFunc(s.Comparisons, func(r *Result) bool {
		return !r.Paired || slices.ContainsFunc(r.Differences, func(d Difference) bool { return d.Name == "workload" })
	})
}

func (s *Set) trafficBlock() document.Block {
	t := s.newTable("Traffic")
	t.add("requests", func(side int) (string, string) { return words.Count(t.views[side].Traffic.Requests), "" })
	t.number("sent a second", words.Number, func(v Overview) *float64 { return v.Traffic.Rate })
	t.number("prompt tokens, mean", words.Number, func(v Overview) *float64 { return v.Traffic.PromptTokens.Mean })
	t.number("prompt tokens, p95", words.Number, func(v Overview) *float64 { return v.Traffic.PromptTokens.P95 })
	t.number("reply tokens, mean", words.Number, func(v Overview) *float64 { return v.Traffic.OutputTokens.Mean })
	t.number("reply tokens, p95", words.Number, func(v Overview) *float64 { return v.Traffic.OutputTokens.P95 })
	t.share("cached share", func(v Overview) *float64 { return v.CachedShare })
	t.share("failed", func(v Overview) *float64 { return &v.Traffic.FailedShare })
	sizes := map[string]int{}
	for _, side := range s.sides {
		for name, group := range side.Record.Summary.ByClass {
			sizes[name] += group.Scheduled
		}
	}
	classes := evaluate.Largest(sizes, func(n int) int { return n })
	for _, name := range classes[:min(len(classes), listedGroups)] {
		t.share("class "+name, func(v Overview) *float64 { return new(v.Traffic.ClassShares[name]) })
	}
	return t.block()
}

// changesBlock marks the clear changes. Only two sides leave room for the intervals.
func (s *Set) changesBlock() document.Block {
	t := s.newTable("Latency")
	figures, bases, uneven := s.baseFigures()
	for _, f := range figures {
		write := f.entry().Unit.Write
		t.add(f.String(), func(side int) (string, string) {
			if side == 0 {
				return write(new(bases[f].Base)), ""
			}
			c, found := s.Comparisons[side-1].find(f)
			switch {
			case !found:
				return absent, ""
			case c.Clear:
				return write(&c.New), "! " + signed(c.Change)
			}
			return write(&c.New), signed(c.Change)
		})
	}
	block := t.block()
	if len(figures) == 0 {
		return block
	}
	block.Note = "! marks a change that is clear of noise. Another may be noise, or rest on too few requests."
	if uneven {
		block.Note += " Each change is over the requests that its side shares with the base, which are not the same for all."
	}
	if s.Result != nil {
		t.rows[0] = append(t.rows[0], fmt.Sprintf("%.0f%% interval", 100*confidence))
		for i, f := range figures {
			t.rows[i+1] = append(t.rows[i+1], bases[f].intervalText())
		}
	}
	return block
}

// baseFigures lists the figures of any comparison, each with the change that covers most of the base.
func (s *Set) baseFigures() (figures []Figure, bases map[Figure]Change, uneven bool) {
	bases = map[Figure]Change{}
	for _, r := range s.Comparisons {
		for _, c := range r.allChanges() {
			known, listed := bases[c.Figure]
			if !listed {
				figures = append(figures, c.Figure)
			}
			uneven = uneven || listed && known.Base != c.Base
			if c.BaseRequests > known.BaseRequests {
				bases[c.Figure] = c
			}
		}
	}
	return figures, bases, uneven
}

func (c Change) intervalText() string {
	switch {
	case c.Low != nil:
		return signed(c.Low) + " to " + signed(c.High)
	case c.DifferenceLow != nil:
		return "the base is zero, or nearly"
	}
	return "too few requests"
}
