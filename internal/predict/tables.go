package predict

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/internal/render/words"
)

// A trait is one way in which scenarios can differ, in words.
type trait func(*Scenario) string

var (
	loadTraits = []trait{
		func(s *Scenario) string { return factor(s.Users) + " users" },
		func(s *Scenario) string { return factor(s.Speed) + " speed" },
		fleetOf,
	}
	serverTraits = []trait{
		func(s *Scenario) string { return "cache " + cacheOf(s.deployment.CacheTokens) },
		func(s *Scenario) string { return "CPU tier " + words.Count(s.OffloadTokens) },
		func(s *Scenario) string { return words.Some(s.MaxSeqs, "sequence") },
		func(s *Scenario) string { return words.Count(s.BatchedTokens) + " batched tokens" },
	}
)

func fleetOf(s *Scenario) string {
	if s.Fleet == 1 {
		return "1 replica"
	}
	return fmt.Sprintf("%s with %s routing", words.Some(s.Fleet, "replica"), s.Routing)
}

func cacheOf(tokens int) string {
	if tokens == 0 {
		return "unlimited"
	}
	return words.Count(tokens)
}

// differing names those of a scenario's traits that not all share.
func (r *Result) differing(s *Scenario, traits []trait) (names []string) {
	for _, name := range traits {
		if slices.ContainsFunc(r.shown(), func(other *Scenario) bool { return name(other) != name(s) }) {
			names = append(names, name(s))
		}
	}
	return names
}

func (r *Result) label(s *Scenario) string {
	names := r.differing(s, slices.Concat(loadTraits, serverTraits))
	if len(names) == 0 {
		names = []string{loadTraits[0](s), fleetOf(s)}
	}
	return strings.NewReplacer(" with ", ", ", " routing", "").Replace(strings.Join(names, ", "))
}

// Latency returns a predicted percentile, such as "p95", and its range.
func (s *Scenario) Latency(m *metric.Metric, name string) (value *float64, span *[2]float64) {
	return percentile(m.In(s.Summary), name), s.Range[figure(m, name)]
}

// Ranged writes a latency with its range.
func Ranged(value *float64, span *[2]float64) string {
	if value == nil || span == nil {
		return words.Millis(nil)
	}
	unit := 1.0
	if *value >= 1000 {
		unit = 1000
	}
	return fmt.Sprintf("%s (%s-%s)", words.Millis(value), words.Number(new(span[0]/unit)), words.Number(new(span[1]/unit)))
}

func (s *Scenario) verdict() string {
	var verdict string
	switch {
	case s.Summary.QueueGrows:
		verdict = "the queue grows"
	case s.MeetsSLO == nil:
		return ""
	case *s.MeetsSLO:
		verdict = "meets"
	default:
		verdict = "misses"
	}
	if s.CloseCall {
		verdict += ", close"
	}
	return verdict
}

// A column is left out if no scenario has a use for it.
type column struct {
	title string
	cell  func(*Scenario) string
	used  func(*Scenario) bool
}

func always(*Scenario) bool     { return true }
func hasTimes(s *Scenario) bool { return s.Summary != nil }

func latency(m *metric.Metric, name string) column {
	return column{
		m.Noun() + " " + name, func(s *Scenario) string { return Ranged(s.Latency(m, name)) },
		func(s *Scenario) bool { return s.Range[figure(m, name)] != nil },
	}
}

var columns = []column{
	{"cached", func(s *Scenario) string { return words.Percent(s.CachedShare) }, always},
	{"from the CPU", func(s *Scenario) string { return words.Percent(s.OffloadedShare) }, func(s *Scenario) bool { return s.OffloadTokens > 0 }},
	{"imbalance", func(s *Scenario) string { return words.Number(s.Imbalance) }, func(s *Scenario) bool { return s.Fleet > 1 }},
	{"requests/s", func(s *Scenario) string { return words.Number(s.Summary.RequestThroughput) }, hasTimes},
	latency(metric.TTFT, "p95"), latency(metric.TPOT, "p95"), latency(metric.E2E, "p95"),
	{"", (*Scenario).verdict, func(s *Scenario) bool { return hasTimes(s) && s.verdict() != "" }},
}

// mostClasses keeps a table within a screen.
const mostClasses = 6

func (r *Result) table(title string, columns []column) [][]string {
	shown := r.shown()
	rows := [][]string{{title}}
	for _, s := range shown {
		rows = append(rows, []string{"predicted: " + r.label(s)})
	}
	for _, c := range columns {
		if !slices.ContainsFunc(shown, c.used) {
			continue
		}
		rows[0] = append(rows[0], c.title)
		for i, s := range shown {
			rows[i+1] = append(rows[i+1], c.cell(s))
		}
	}
	return rows
}

func (r *Result) tables() []document.Block {
	var notes []string
	if r.Profile != nil {
		notes = append(notes, "Brackets hold the 90% range.")
	}
	if slices.ContainsFunc(r.shown(), func(s *Scenario) bool { return s.Fleet > 1 }) {
		notes = append(notes, "Imbalance is the busiest replica's tokens over the mean.")
	}
	title := "Scenario"
	if r.Profile != nil && r.Profile.Poor {
		title = "Scenario, from a POOR FIT"
	}
	blocks := []document.Block{{Table: r.table(title, columns), Note: strings.Join(notes, " ")}}

	if first := r.Scenarios[0]; len(first.ByClass) > 1 {
		var byClass []column
		for _, name := range first.largest[:min(len(first.largest), mostClasses)] {
			byClass = append(byClass, column{name, func(s *Scenario) string { return words.Percent(s.ByClass[name]) }, always})
		}
		block := document.Block{Table: r.table("Cached share by class", byClass)}
		if more := len(first.ByClass) - mostClasses; more > 0 {
			block.Note = "The JSON has " + strconv.Itoa(more) + " more."
		}
		blocks = append(blocks, block)
	}
	if a := r.Answer; a != nil && a.Replicas != nil && *a.Replicas > 1 && len(a.ByRouting) > 1 {
		var each []string
		for _, routing := range slices.Sorted(maps.Keys(a.ByRouting)) {
			needs := "none is enough"
			if fleet := a.ByRouting[routing]; fleet != nil {
				needs = words.Count(*fleet)
			}
			each = append(each, routing+" "+needs)
		}
		blocks = append(blocks, document.Block{Note: "Predicted replicas by routing: " + strings.Join(each, ", ") + "."})
	}
	return blocks
}
