package capacity

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/predict"
	"github.com/tokentape/tokentape/internal/render/chart"
	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/report"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/replay/result"
)

// Save writes the result and its reports to a staging folder.
func Save(dir *storage.Folder, r *Result) error {
	if err := rundir.WriteCapacity(dir, r); err != nil {
		return err
	}
	return report.Save(dir, r.document())
}

// Read opens what Save wrote.
func Read(dir *storage.Folder) (*Result, error) {
	var r Result
	if err := rundir.ReadJSON(dir, rundir.CapacityFile, &r); err != nil {
		return nil, err
	}
	return &r, nil
}

// Text writes the result for a terminal.
func Text(w io.Writer, r *Result) error {
	closing := r.answer()
	if dir := r.Contract.Output.Dir; dir != "" {
		closing += " Results are in " + dir
	}
	blocks := append([]document.Block{r.stepsBlock(), r.predictedBlock()}, r.groupBlocks()...)
	return document.Text(w, append(blocks, document.Block{Facts: r.facts()}, document.Labelled("warning", r.Warnings), document.Block{Note: closing})...)
}

func (r *Result) answer() string {
	subject := "This deployment"
	if r.Contract.Deployment.Simulated {
		subject = "This simulated deployment"
	}
	if r.HighestPass == nil && slices.ContainsFunc(r.Steps, func(s Step) bool { return s.Outcome == Passed }) {
		return subject + " failed at a lower load than it passed at, so there is no answer." + r.Fidelity.Caveat()
	} else if r.HighestPass == nil {
		return subject + " passed at no load that was tried." + r.Fidelity.Caveat()
	}
	load := Describe(r.By, *r.HighestPass)
	if r.By == ByUsers {
		// --sample and --speed change what 1x is.
		selection := r.Contract.Workload.Selection
		times := *r.HighestPass * cmp.Or(selection.Sample, 1) * cmp.Or(r.Contract.Load.Speed, 1)
		load = strings.TrimSuffix(Describe(ByUsers, times), "x users") + " times the recorded traffic" + evaluate.DescribePart(selection)
		if selection.Replicas != "" {
			load = strings.Replace(load, "the recorded", "its share of the recorded", 1)
		}
	}
	if part := evaluate.DescribePart(r.Contract.Workload.Selection); r.By == BySpeed && part != "" {
		load += " of the recorded traffic" + part
	}
	changed := r.Contract.Workload.Selection
	if class, isByClass := grownClass(r.By); isByClass {
		changed.ClassUsers = nil // they hold the load of one step
		load = fmt.Sprintf("%g times the users of %s, beside the rest of the traffic,", round(*r.HighestPass), class)
	}
	if changes := evaluate.DescribeChanges(r.Contract.Load, changed); changes != "" {
		load = strings.TrimSuffix(load, ",") + changes
	}
	if r.LowestFail == nil || r.GeneratorLimited {
		load = "at least " + load
	}
	answer := fmt.Sprintf("%s holds %s within its objectives.", subject, load)
	if r.DemandGiven && r.ReplicasNeeded != nil {
		answer += fmt.Sprintf(" It takes %s to serve %s, with %.4g%% headroom.", words.Some(*r.ReplicasNeeded, "replica"), r.demand(), 100*r.Headroom)
	}
	return answer + r.Fidelity.Caveat()
}

func (r *Result) load(v *float64) string {
	if v == nil {
		return "none"
	}
	return Describe(r.By, *v)
}

// demand gives both units where --sample, --users or --speed have changed what 1x is.
func (r *Result) demand() string {
	load := r.Contract.Load
	scale := cmp.Or(r.Contract.Workload.Selection.Sample, 1)
	switch r.By {
	case ByUsers:
		scale *= cmp.Or(load.Speed, 1)
	case BySpeed:
		scale *= cmp.Or(load.Users, 1)
	default:
		scale = 1
	}
	if scale == 1 {
		return r.load(r.Demand)
	}
	return fmt.Sprintf("%s, which is %.3g times the recorded traffic", r.load(r.Demand), *r.Demand*scale)
}

func (r *Result) facts() (facts document.Facts) {
	facts.Add("Objectives", "%s, and no growing queue", strings.Join(r.Objectives, ", "))
	facts.Add("Highest pass", "%s", r.load(r.HighestPass))
	facts.Add("Lowest fail", "%s", r.load(r.LowestFail))
	if r.PredictedLimit != nil {
		facts.Add("Predicted limit", "%s, before any step", r.load(r.PredictedLimit))
	}
	facts.Add("What failed", "%s", strings.Join(r.WhatFailed, ", "))
	facts.Add("Faithful", "%s", r.Fidelity.Summary())
	if k := r.Knee; k != nil {
		facts.Add("Knee", "%s, with %s requests open on average", r.load(&k.Load), words.Number(&k.Concurrency))
	}
	if r.Promise != nil {
		facts.Add("Promise", "%s, with %.4g%% headroom", r.load(r.Promise), 100*r.Headroom)
	}
	if r.ReplicasNeeded != nil {
		facts.Add("Replicas", "%d for %s", *r.ReplicasNeeded, r.demand())
	}
	if r.CostPerMillionTokens != nil {
		facts.Add("Cost", "%s per million tokens, or %s per million output tokens, at the promised load",
			words.Number(r.CostPerMillionTokens), words.Number(r.CostPerMillionOutputTokens))
	}
	return facts
}

func (r *Result) byLoad() []Step {
	return slices.SortedStableFunc(slices.Values(r.Steps), func(a, b Step) int { return cmp.Compare(a.Load, b.Load) })
}

func (r *Result) stepsBlock() document.Block {
	block := document.Block{Table: [][]string{{
		"Load", "requests/s", "output tokens/s", "open", metric.TTFT.Noun() + " p95", metric.TPOT.Noun() + " p95", metric.E2E.Noun() + " p95", "",
	}}}
	p95 := func(d result.Distribution) string {
		if slices.Contains(d.Thin, "p95") {
			block.Note = report.ThinNote
		}
		return report.Marked(words.Millis(d.P95), d, "p95")
	}
	add := func(name string, s Step, outcome string) {
		block.Table = append(block.Table, []string{
			name, words.Number(s.RequestThroughput), words.Number(s.OutputThroughput), words.Number(s.Concurrency),
			p95(s.TTFT), p95(s.TPOT), p95(s.E2E), outcome,
		})
	}
	if r.Baseline != nil {
		add("one at a time", *r.Baseline, "baseline")
	}
	for _, s := range r.byLoad() {
		outcome := s.Outcome
		if s.StoppedEarly {
			outcome += ", cut short"
		}
		if s.Repeated > 0 {
			outcome += ", repeated"
		}
		add(r.load(&s.Load), s, outcome)
	}
	return block
}

// predictedBlock sets each step's prediction beside what was then measured.
func (r *Result) predictedBlock() document.Block {
	ttft, e2e := metric.TTFT.Noun()+" p95", metric.E2E.Noun()+" p95"
	rows := [][]string{{"Load", "predicted " + ttft, "measured", "predicted " + e2e, "measured", "predicted", "measured"}}
	for _, s := range r.byLoad() {
		p := s.Predicted
		if p == nil {
			continue
		}
		measured := func(v *float64) string {
			if s.StoppedEarly {
				return "cut short"
			}
			return words.Millis(v)
		}
		outcome := p.Outcome
		if len(p.Extrapolated) > 0 {
			outcome += ", extrapolated"
		}
		rows = append(rows, []string{
			r.load(&s.Load), predict.Ranged(p.TTFT, p.TTFTRange), measured(s.TTFT.P95), predict.Ranged(p.E2E, p.E2ERange), measured(s.E2E.P95), outcome, s.Outcome,
		})
	}
	if len(rows) == 1 {
		return document.Block{}
	}
	return document.Block{Table: rows, Note: "Brackets hold the 90% range. The answer rests on the measured figures alone."}
}

// groupBlocks break down the two steps that enclose the answer.
func (r *Result) groupBlocks() (blocks []document.Block) {
	for _, load := range []*float64{r.HighestPass, r.LowestFail} {
		i := slices.IndexFunc(r.Steps, func(s Step) bool { return load != nil && s.Load == *load })
		if i < 0 {
			continue
		}
		at := " at " + r.load(load)
		if r.Steps[i].StoppedEarly {
			at += ", cut short"
		}
		blocks = append(blocks, report.Groups("Class"+at, r.Steps[i].ByClass), report.Groups("Source"+at, r.Steps[i].BySource))
	}
	return blocks
}

func (r *Result) charts() []chart.Chart {
	axis := strings.TrimSpace(strings.TrimPrefix(Describe(r.By, 1), "1"))
	if _, isByClass := grownClass(r.By); isByClass {
		axis = "x users of the class" // an axis holds only our own words
	}
	against := func(title, unit string, of func(Step) *float64) chart.Chart {
		points := map[string][]chart.Point{}
		var line []chart.Point
		for _, s := range r.byLoad() {
			if v := of(s); v != nil {
				p := chart.Point{X: s.Load, Y: *v}
				if points[s.Outcome] = append(points[s.Outcome], p); !s.StoppedEarly {
					line = append(line, p)
				}
			}
		}
		c := chart.Chart{Title: title, X: axis, Y: unit}
		if len(line) > 1 {
			c.Add("steps run to the end", chart.Muted, chart.Solid, line)
		}
		c.Add("pass", chart.Green, chart.Dots, points[Passed])
		c.Add("fail", chart.Orange, chart.Dots, points[Failed])
		return c
	}
	return slices.DeleteFunc([]chart.Chart{
		against(metric.TTFT.Title()+" p95", metric.TTFT.Unit.Symbol, func(s Step) *float64 { return s.TTFT.P95 }),
		against("Throughput", "output tokens/s", func(s Step) *float64 { return s.OutputThroughput }),
		against(metric.E2E.Title()+" p95", metric.E2E.Unit.Symbol, func(s Step) *float64 { return s.E2E.P95 }),
		against(metric.TPOT.Title()+" p95", metric.TPOT.Unit.Symbol, func(s Step) *float64 { return s.TPOT.P95 }),
	}, func(c chart.Chart) bool { return len(c.Series) == 0 })
}

func (r *Result) document() *document.Document {
	d := &document.Document{Title: "tokentape capacity, by " + r.By, Tone: document.Good, Verdict: r.answer()}
	switch {
	case r.HighestPass == nil:
		d.Tone = document.Bad
	case r.TooShort || r.GeneratorLimited || r.Interrupted || r.LowestFail == nil || len(r.Fidelity.UnfaithfulReasons) > 0:
		d.Tone = document.Unsure
	}
	for _, warning := range r.Warnings {
		d.Reasons = append(d.Reasons, document.Sentence(warning))
	}
	var remarks []string
	if r.Contract.Load.Repeats == 1 {
		remarks = append(remarks, "Each step rests on one run; --repeat judges it on several.")
	}
	d.Figures = []document.Fact{
		{Label: "Highest pass", Value: r.load(r.HighestPass)}, {Label: "Lowest fail", Value: r.load(r.LowestFail)}, {Label: "Promise", Value: r.load(r.Promise)},
	}
	d.Sections = []document.Section{
		{Title: "Conclusions", Blocks: []document.Block{{Facts: r.facts(), List: remarks}}},
		{Title: "Results", Blocks: slices.Concat([]document.Block{r.stepsBlock(), r.predictedBlock()}, r.groupBlocks(), []document.Block{
			{Charts: r.charts()},
			{Note: "Latencies include the send lag. A step that was cut short shows only the requests that had finished. Each step has its own report under " + StepsDir + ", with its slowest requests."},
		})},
		report.Environment(r.Contract, nil),
		report.Configuration(r.Contract),
		report.Reproduce(r.Contract),
	}
	return d
}
