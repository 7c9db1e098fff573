package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/replay/result"
)

var markers = []string{trace.Cold, trace.Partial, trace.Warm, result.UnknownCache}

func totals(s *result.Summary) (facts document.Facts) {
	counts := fmt.Sprintf("%s scheduled: %s completed", words.Count(s.Scheduled), words.Count(s.Completed))
	for _, group := range []struct {
		name    string
		n       int
		reasons map[string]int
	}{{"failed", s.Failed, s.Errors}, {"cancelled", s.Cancelled, s.Cancels}, {"skipped", s.Skipped, s.Skips}} {
		if group.n > 0 {
			counts += fmt.Sprintf(", %s %s (%s)", words.Count(group.n), group.name, words.Tally(group.reasons))
		}
	}
	if s.Lumped > 0 {
		counts += fmt.Sprintf("; %s arrived in one lump", words.Count(s.Lumped))
	}
	facts.Add("Requests", "%s", counts)
	facts.Add("Throughput", "%s requests/s, %s output tokens/s, %s total tokens/s over %s",
		words.Number(s.RequestThroughput), words.Number(s.OutputThroughput), words.Number(s.TotalTokenThroughput), words.Seconds(s.Duration))
	return facts
}

// ThinNote explains the mark that Marked puts on a percentile.
const ThinNote = "* Fewer than 5 samples lie beyond this percentile."

// Marked adds a star to a percentile with too few samples behind it.
func Marked(figure string, d result.Distribution, percentile string) string {
	if slices.Contains(d.Thin, percentile) {
		return figure + "*"
	}
	return figure
}

// distributions is a table of them.
type distributions struct {
	rows [][]string
	thin bool
}

func (t *distributions) add(name string, d result.Distribution) {
	if t.rows == nil {
		t.rows = [][]string{{"", "count", "mean", "p50", "p90", "p95", "p99", "max"}}
	}
	at := func(percentile string, v *float64) string { return Marked(words.Number(v), d, percentile) }
	t.rows = append(t.rows, []string{
		name, words.Count(d.Count), words.Number(d.Mean), at("p50", d.P50), at("p90", d.P90), at("p95", d.P95), at("p99", d.P99), words.Number(d.Max),
	})
	t.thin = t.thin || slices.Contains(d.Thin, "p99")
}

func (t *distributions) block() document.Block {
	if t.thin {
		return document.Block{Table: t.rows, Note: ThinNote}
	}
	return document.Block{Table: t.rows}
}

// latencyBlock is the table of metrics, some followed by their split by cache marker.
func latencyBlock(s *result.Summary, show detail) document.Block {
	var t distributions
	for _, m := range metric.All {
		if !show.showsMetric(m, s) {
			continue
		}
		t.add(m.Heading(), *m.In(s))
		if !m.ListedByMarker {
			continue
		}
		for _, marker := range markers {
			group := s.ByCache[marker]
			if d := m.InLatency(&group); show.showsMarker(m, s, d) {
				t.add("  "+markerName(s, marker), *d)
			}
		}
	}
	return t.block()
}

func markerName(s *result.Summary, marker string) string {
	if s.ByCacheMarker == "expected" && marker != result.UnknownCache {
		return marker + " (expected)"
	}
	return marker
}

// fidelityFacts say how closely the replay followed the recording.
func fidelityFacts(r *result.Record, show detail) (facts document.Facts) {
	f := &r.Fidelity
	facts.Add("Faithful", "%s", evaluate.FaithfulnessOf(r).Summary())
	source := "recorded"
	if s := r.Contract.Workload.Selection; s.Scaled() {
		source = fmt.Sprintf("planned (the recorded lengths scaled %.4gx)", s.ScaleLengths)
	}
	tokens := func(label string, t result.TokenFidelity, accuracy string) {
		if t.Estimated > 0 {
			accuracy += fmt.Sprintf("; %s more estimated", words.Count(t.Estimated))
		}
		if t.Compared > 0 {
			facts.Add(label, "%s tokens %s, %s replayed; %s", words.Count(t.Recorded), source, words.Count(t.Replayed), accuracy)
		}
	}
	tokens("Prompts", f.PromptTokens, "p95 error "+words.Percent(f.PromptTokens.Error.P95))
	tokens("Replies", f.OutputTokens, words.Percent(f.OutputTokens.ExactShare)+" exact")
	if a := f.Arrivals; a.IntendedRate != nil && r.Contract.Load.Arrivals != result.ArrivalsClosed && show.showsRates(a) {
		facts.Add("Arrivals", "%s requests/s intended, %s achieved", words.Number(a.IntendedRate), words.Number(a.AchievedRate))
	}

	c := f.Cache
	var shares []string
	share := func(value *float64, name string) {
		if value != nil {
			shares = append(shares, words.Percent(value)+" "+name)
		}
	}
	share(c.RecordedShare, "recorded")
	share(c.ExpectedShare, "expected")
	if c.Observed == r.Summary.Completed {
		share(c.ObservedShare, "observed")
	} else {
		share(c.ObservedShare, "observed in the "+words.Count(c.Observed)+" that told")
		if m := c.Metrics; m != nil {
			share(stats.Ratio(m.HitTokens, m.QueriedTokens), "by the server's counters")
		}
	}
	facts.Add("Cached share", "%s", strings.Join(shares, ", "))

	if t := f.Turns; show.showsShare(t.Overlapped, t.Following) {
		facts.Add("Later turns", "%s of %s began before the previous one had ended", words.Count(t.Overlapped), words.Count(t.Following))
	}
	unasked := f.Turns.RecordedHistory
	if r.Contract.Load.History == result.HistoryRecorded {
		unasked = 0
	}
	if t := f.Turns; show.showsShare(unasked, t.FreshHistory+t.RecordedHistory) {
		facts.Add("History", "%s sent back a reply: %s the fresh one, %s the recorded one",
			words.Some(t.FreshHistory+t.RecordedHistory, "request"), words.Count(t.FreshHistory), words.Count(t.RecordedHistory))
	}
	return facts
}

// serverFacts are what the server's own metrics and the warm-up add.
func serverFacts(r *result.Record, show detail) (facts document.Facts) {
	var parts []string
	part := func(value *float64, text string) {
		if value != nil {
			parts = append(parts, text)
		}
	}
	flush := func(label string) {
		facts.Add(label, "%s", strings.Join(parts, ", "))
		parts = nil
	}
	s := &r.Server
	if a := r.Attribution; a != nil && show.showsServer(s) {
		part(a.Outside, words.Millis(a.Outside)+" outside the engine")
		part(a.Intake, words.Millis(a.Intake)+" in its intake")
		part(a.Queue, words.Millis(a.Queue)+" in its queue")
		part(a.Prefill, words.Millis(a.Prefill)+" in prefill")
		flush("Mean TTFT")
	}
	if show.showsServer(s) {
		part(s.PeakRunning, words.Number(s.PeakRunning)+" running")
		part(s.PeakWaiting, words.Number(s.PeakWaiting)+" queued")
		part(s.PeakKVUse, words.Percent(s.PeakKVUse)+" of the KV cache")
		part(s.PeakGPUMemory, words.Number(s.PeakGPUMemory)+" MiB on one GPU")
		if len(parts) > 0 {
			parts[len(parts)-1] += " (sampled once a second)"
		}
		flush("Server peaks")
	}
	if s.Preemptions != nil && *s.Preemptions > 0 {
		facts.Add("Preemptions", "%s", words.Number(s.Preemptions))
	}
	if show == everything && s.Drafted != nil && s.Accepted != nil && *s.Drafted > 0 {
		facts.Add("Speculation", "%s of %s drafted tokens accepted", words.Percent(stats.Ratio(*s.Accepted, *s.Drafted)), words.Count(int(*s.Drafted)))
	}
	if c := r.ColdStart; show.showsColdStart(c) {
		part(c.Probe, "first probe "+words.Millis(c.Probe))
		part(c.First, "first warm-up "+words.Millis(c.First))
		part(c.Later, "later warm-ups "+words.Millis(c.Later))
		flush("Cold start")
	}
	return facts
}

func spreadBlock(r *result.Record) document.Block {
	if len(r.Spread) == 0 {
		return document.Block{}
	}
	rows := [][]string{{fmt.Sprintf("Between %d repeats", r.Contract.Load.Repeats), "lowest", "mean", "highest", "spread"}}
	for _, s := range r.Spread {
		rows = append(rows, []string{s.Figure, words.Number(&s.Min), words.Number(&s.Mean), words.Number(&s.Max), words.Percent(s.Spread)})
	}
	return document.Block{Table: rows}
}

func scoresBlock(scores []result.Score) document.Block {
	if len(scores) == 0 {
		return document.Block{}
	}
	rows := [][]string{{"Quality", "score", "standard error"}}
	for _, s := range scores {
		stderr := "-"
		if s.StandardError != nil {
			stderr = fmt.Sprintf("%.4g", *s.StandardError)
		}
		rows = append(rows, []string{s.Name(), fmt.Sprintf("%.4g", s.Value), stderr})
	}
	return document.Block{Table: rows}
}

func objectivesBlock(o *result.Objectives) document.Block {
	if o == nil {
		return document.Block{}
	}
	rows := [][]string{{"Objective", "value", "requests", "within", ""}}
	for _, v := range o.Each {
		outcome := "MISSED"
		if v.Met {
			outcome = "met"
		}
		rows = append(rows, []string{v.Objective, objectiveValue(v), words.Count(v.Covered), words.Percent(v.Attainment), outcome})
	}
	if o.Attainment == nil {
		return document.Block{Table: rows, Note: "No request was judged, so there is no goodput."}
	}
	judged := "requests" // an older run does not hold the count
	if o.Judged > 0 {
		judged = "the " + words.Some(o.Judged, "judged request")
	}
	return document.Block{
		Table: rows,
		Note:  fmt.Sprintf("Goodput is %s requests/s: %s of %s met every limit.", words.Number(o.Goodput), words.Percent(o.Attainment), judged),
	}
}

func objectiveValue(v result.Verdict) string {
	switch {
	case v.Covered == 0:
		return "no request"
	case v.Lumped > 0 && (v.Value == nil || *v.Value == 0):
		return words.Count(v.Lumped) + " in one lump"
	case v.Value == nil:
		return "failures"
	}
	value := words.Number(v.Value)
	if m := metric.ByName(v.Metric); m != nil {
		value = m.Unit.Write(v.Value)
	}
	if v.Thin {
		value += "*"
	}
	return value
}
