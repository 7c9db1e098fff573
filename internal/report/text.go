// Package report presents runs and traces to people: in a terminal, as a page
// and as Markdown.
package report

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/replay/result"
)

// Text writes a run's summary on one screen. Side figures appear only if they are abnormal.
func Text(w io.Writer, r *result.Record) error { return summarize(w, r, brief) }

// Verbose is Text with every figure.
func Verbose(w io.Writer, r *result.Record) error { return summarize(w, r, everything) }

func summarize(w io.Writer, r *result.Record, show detail) error {
	var head document.Facts
	head.Add("Target", "%s", describeTarget(r.Contract.Deployment))
	head.Add("Load", "%s", evaluate.DescribeLoad(r.Contract.Load, r.Contract.Workload))
	head.Add("Shards", "%s", describeShards(r.Contract.Output))
	head.Add("Cache reset", "%s", r.Contract.Load.Reset)
	head = append(head, totals(&r.Summary)...)

	closing := verdict(r)
	if dir := r.Contract.Output.Dir; dir != "" {
		closing += " Results are in " + dir
	}
	s := &r.Summary
	latencies, classes, sources := latencyBlock(s, show), groupTable("Class", s.ByClass, show), groupTable("Source", s.BySource, show)
	explainStarOnce(&latencies, &classes, &sources)
	return document.Text(w,
		document.Block{Facts: head}, latencies, classes, sources,
		document.Block{Facts: append(fidelityFacts(r, show), serverFacts(r, show)...)},
		memoryOf(r), spreadBlock(r), scoresBlock(r.Scores), objectivesBlock(r.Objectives),
		document.Labelled("note", r.Server.Notes), document.Labelled("warning", r.Warnings), document.Labelled("INVALID", r.InvalidReasons),
		document.Block{Note: closing})
}

func explainStarOnce(blocks ...*document.Block) {
	explained := false
	for _, b := range blocks {
		rest, has := strings.CutPrefix(b.Note, ThinNote)
		if has && explained {
			b.Note = strings.TrimSpace(rest)
		}
		explained = explained || has
	}
}

func verdict(r *result.Record) string {
	text := "The run is valid"
	switch {
	case !r.Valid:
		text = "The run is invalid"
	case r.Contract.Output.Shard != nil:
		text = "This shard is valid"
	case r.Objectives != nil && r.Objectives.Met:
		text += " and met its objectives"
	case r.Objectives != nil:
		text += " and missed its objectives"
	}
	if lost := shortfall(&r.Summary); lost != "" && r.Passed() {
		text += ", but " + lost
	} else if lost != "" {
		text += "; " + lost
	}
	if r.Contract.Deployment.Simulated {
		text += "; its figures are simulated"
	}
	return text + "." + evaluate.FaithfulnessOf(r).Caveat()
}

// shortfall counts the requests that the figures leave out, but for those that
// the recorded client cancelled too.
func shortfall(s *result.Summary) string {
	var parts []string
	if s.Failed > 0 {
		parts = append(parts, words.Count(s.Failed)+" failed")
	}
	if n := s.Cancelled - s.Cancels[result.ReasonAsRecorded]; n > 0 {
		parts = append(parts, words.Count(n)+" "+words.Were(n)+" abandoned")
	}
	if s.Skipped > 0 {
		parts = append(parts, words.Count(s.Skipped)+" "+words.Were(s.Skipped)+" skipped")
	}
	if len(parts) == 0 {
		return ""
	}
	return fmt.Sprintf("of %s %s", words.Some(s.Scheduled, "request"), strings.Join(parts, " and "))
}

// Preview writes what a dry run found.
func Preview(w io.Writer, v *result.Preview) error {
	sent := fmt.Sprintf("%s in %s", words.Count(v.Scheduled-v.Skipped), words.Some(v.Sessions, "session"))
	if v.Endless {
		sent += ", again and again for " + words.Seconds(v.Workload.Selection.Duration)
	}
	var facts document.Facts
	facts.Add("Load", "%s", evaluate.DescribeLoad(v.Load, v.Workload))
	if v.Load.Repeats > 1 {
		facts.Add("Repeats", "%d, all counted below", v.Load.Repeats)
	}
	facts.Add("Requests", "%s", sent)
	facts.Add("Skipped", "%s", words.Tally(v.Skips))
	if v.Clipped > 0 {
		facts.Add("Clipped", "%s", words.Count(v.Clipped))
	}
	if v.Duration > 0 {
		facts.Add("Sent over", "%s, at %s requests/s", words.Seconds(v.Duration), words.Number(v.RequestRate))
	}
	facts.Add("Tokens", "%s in prompts, %s in replies", words.Count(v.PromptTokens), words.Count(v.OutputTokens))
	closing := "This was a dry run: nothing was sent."
	if p := v.Plan; p != nil {
		start := " --start-at TIME"
		if p.StartAt != nil {
			facts.Add("Starts at", "%s", p.StartAt.Format(time.RFC3339))
			start = ""
		}
		closing = fmt.Sprintf("The target is prepared. Run each shard with: tokentape replay --plan %s --shard I/N%s --out FOLDER", p.File, start)
	}
	return document.Text(w, document.Block{Facts: facts}, document.Labelled("warning", v.Warnings), document.Block{Note: closing})
}
