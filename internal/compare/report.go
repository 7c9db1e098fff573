package compare

import (
	"encoding/xml"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/replay/result"
)

func (f Figure) String() string {
	if f.Statistic == "" {
		return f.Metric
	}
	name := strings.TrimSpace(f.Cache + " " + f.entry().Label + " " + f.Statistic)
	switch {
	case f.Class != "":
		return name + " of class " + f.Class
	case f.Source != "":
		return name + " of source " + f.Source
	}
	return name
}

// Headline is the result in a sentence or two.
func (r *Result) Headline() string {
	text := document.Sentence(r.Verdict)
	if r.Exploratory {
		var names []string
		for _, d := range r.Differences {
			if !d.Expected {
				names = append(names, d.Name)
			}
		}
		text = fmt.Sprintf("%s (exploratory: %s).", strings.TrimSuffix(text, "."), strings.Join(names, ", "))
	}
	const howToGate = "add one like --fail-on 'ttft.p95>10%'."
	switch {
	case !r.latencyGate && r.Verdict == Pass:
		text = "Pass, but no latency gate was set: " + howToGate + " " + r.finding()
	case !r.latencyGate:
		text += " " + r.finding() + " No latency gate was set: " + howToGate
	default:
		text += " " + r.finding()
	}
	if r.Verdict == Inconclusive && r.straddles {
		text += " " + document.Sentence(narrowing)
	}
	if r.BatchingUntested {
		text += " Requests were sent one at a time, so batching went untested."
	}
	if r.Simulated {
		text += " The figures are simulated."
	}
	return text + r.Fidelity.Caveat()
}

// Of some twenty intervals, one or two exclude zero by chance, so the headline
// names only a change that is surely beyond this share.
const noticeable = 0.05

func (r *Result) finding() string {
	medianTTFT := Figure{Metric: metric.TTFT.Name, Statistic: "p50"}
	i := slices.IndexFunc(r.Changes, func(c Change) bool { return c.Figure == medianTTFT })
	if i >= 0 && r.Question == result.QuestionOverhead {
		c := r.Changes[i]
		return fmt.Sprintf("The new path adds %s to median TTFT%s.", words.Millis(&c.Difference), between(c.DifferenceLow, c.DifferenceHigh, words.Millis))
	}
	if r.NewFailures+r.NewSkips > 0 {
		return fmt.Sprintf("Of the requests that had completed, %d now fail and %d are skipped.", r.NewFailures, r.NewSkips)
	}
	if finding := r.Replies.finding(); finding != "" {
		return finding
	}
	// What failed a gate; else the change that is surest to be large, a regression before a gain.
	var worst, best *Change
	most, least := noticeable, -noticeable
	changes := r.allChanges()
	for i, c := range changes {
		percentile, _ := stats.ParseStatistic(c.Statistic)
		_, low, high := c.Worse(false)
		switch {
		case low == nil:
		case c.Figure == r.failed:
			worst, most = &changes[i], math.Inf(1)
		case stats.Thin(percentile, c.Pairs/3) && max(*low, -*high) < 4*noticeable: // a tail of few requests misleads most
		case *low > most:
			worst, most = &changes[i], *low
		case *high < least:
			best, least = &changes[i], *high
		}
	}
	c, direction := worst, "worse"
	if c == nil {
		c, direction = best, "better"
	}
	if c == nil {
		return fmt.Sprintf("No latency clearly changed by more than %.0f%%.", 100*noticeable)
	}
	estimate, _, _ := c.Worse(false)
	name := c.String()
	return fmt.Sprintf("%s is %.1f%% %s%s.", strings.ToUpper(name[:1])+name[1:], 100*math.Abs(*estimate), direction, between(c.Low, c.High, signed))
}

func signed(share *float64) string {
	if share == nil {
		return "-"
	}
	return fmt.Sprintf("%+.1f%%", 100*(*share))
}

func between(low, high *float64, write func(*float64) string) string {
	if low == nil {
		return ""
	}
	return fmt.Sprintf(" (%s to %s)", write(low), write(high))
}

func (r *Result) sections() []document.Section {
	var sides document.Facts
	sides.Add("Base", "%s, %s", r.Base.Name, words.Some(r.Base.Repeats, "run"))
	sides.Add("New", "%s, %s", r.New.Name, words.Some(r.New.Repeats, "run"))
	sides.Add("Pairs", "%s completed on both sides", words.Some(r.Pairs, "request"))
	sides.Add("Faithful", "%s", r.Fidelity.Summary())

	var differences, gates document.Facts
	for _, d := range r.Differences {
		status := "NOT DECLARED; see --expect-change"
		switch {
		case d.Expected:
			status = "expected"
		case d.Name == Invalid:
			status = "run it again"
		}
		differences.Add(d.Name, "%s -> %s (%s)", d.Base, d.New, status)
	}
	for _, g := range r.Gates {
		gates.Add(g.Gate, "%s: %s", g.Verdict, g.Reason)
	}
	return []document.Section{
		{Title: "Compared", Blocks: []document.Block{{Facts: sides}, {Facts: differences}}},
		{Title: "Changes", Blocks: append([]document.Block{r.changesBlock()}, r.Replies.blocks()...)},
		{Title: "Gates", Blocks: []document.Block{{Facts: gates}, document.Labelled("note", r.Notes)}},
	}
}

func (r *Result) changesBlock() document.Block {
	rows := [][]string{{"", "base", "new", "change", fmt.Sprintf("%.0f%% interval", 100*r.Confidence)}}
	for _, c := range r.allChanges() {
		write, interval := c.entry().Unit.Write, "too few requests"
		if c.Low != nil {
			interval = signed(c.Low) + " to " + signed(c.High)
		} else if c.DifferenceLow != nil {
			interval = "the base is zero, or nearly"
		}
		rows = append(rows, []string{c.String(), write(&c.Base), write(&c.New), signed(c.Change), interval})
	}
	total := func(name string, a, b *float64, write func(*float64) string) {
		if a == nil || b == nil {
			return
		}
		var change *float64
		if before, after := *a, *b; before > 0 {
			change = new(after/before - 1)
		}
		rows = append(rows, []string{name, write(a), write(b), signed(change), ""})
	}
	a, b := r.Base, r.New
	total("requests/s", a.RequestThroughput, b.RequestThroughput, words.Number)
	total("output tokens/s", a.OutputThroughput, b.OutputThroughput, words.Number)
	if before, after := a.CachedShare, b.CachedShare; before != nil && after != nil {
		rows = append(rows, []string{"cached share", words.Percent(before), words.Percent(after), fmt.Sprintf("%+.1f points", 100*(*after-*before)), ""})
	}
	if a.Attribution != nil && b.Attribution != nil {
		total("mean TTFT outside the engine", a.Attribution.Outside, b.Attribution.Outside, words.Millis)
	}
	for _, before := range a.Scores {
		for _, after := range b.Scores {
			if before.Name() == after.Name() {
				total(before.Name(), &before.Value, &after.Value, func(v *float64) string { return fmt.Sprintf("%.4g", *v) })
			}
		}
	}
	return document.Block{Table: rows}
}

// Text writes the result for a terminal.
func Text(w io.Writer, r *Result) error {
	var blocks []document.Block
	for _, s := range r.sections() {
		blocks = append(blocks, s.Blocks...)
	}
	return document.Text(w, append(blocks, document.Block{Note: r.Headline()})...)
}

// Markdown writes the result for a pull request.
func Markdown(w io.Writer, r *Result) error {
	return (&document.Document{Title: "tokentape compare", Verdict: r.Headline(), Sections: r.sections()}).Markdown(w)
}

// JUnit writes one test case for each gate. All that do not pass are failures,
// as they are for the exit code.
func JUnit(w io.Writer, r *Result) error {
	type failure struct {
		Type    string `xml:"type,attr"`
		Message string `xml:"message,attr"`
		Text    string `xml:",chardata"`
	}
	type testcase struct {
		Name    string   `xml:"name,attr"`
		Class   string   `xml:"classname,attr"`
		Failure *failure `xml:"failure"`
	}
	suite := struct {
		XMLName  xml.Name   `xml:"testsuite"`
		Name     string     `xml:"name,attr"`
		Tests    int        `xml:"tests,attr"`
		Failures int        `xml:"failures,attr"`
		Cases    []testcase `xml:"testcase"`
		Output   string     `xml:"system-out,omitempty"`
	}{Name: "tokentape compare", Tests: len(r.Gates), Output: strings.TrimSpace(r.Fidelity.Caveat())}
	for _, g := range r.Gates {
		c := testcase{Name: g.Gate, Class: "tokentape.compare"}
		if g.Verdict != Pass {
			c.Failure = &failure{g.Verdict, g.Reason, r.Headline()}
			suite.Failures++
		}
		suite.Cases = append(suite.Cases, c)
	}
	text, err := xml.MarshalIndent(suite, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}
