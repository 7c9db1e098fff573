package evaluate

import (
	"cmp"
	"fmt"
	"math"

	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/replay/result"
)

// How far a faithful replay may be from its recording.
const (
	tokenTolerance = 0.03 // of the prompts' or the replies' tokens, or of the requests
	hitTolerance   = 0.02 // in the share of prompt tokens that was cached
)

const (
	easier = "the test was easier than the real traffic"
	harder = "the test was harder than the real traffic"
)

// checkFaithful says whether the server got the work that was recorded.
func (r review) checkFaithful(rows *rowtable.Table, seen Evidence) {
	f := &r.Fidelity
	f.Basis, f.UnfaithfulReasons, f.UnknownReasons = seen.Basis, union([]string{}, seen.Unfaithful), []string{}
	work := sumWork(rows)
	r.checkHits()
	r.checkPrompts(work)
	r.checkReplies(work)
	r.checkMissing(work)
	if seen.Died {
		r.unknownf("the run died before its cache hits were checked")
	}
	if len(f.UnfaithfulReasons) > 0 {
		f.Faithful, f.UnknownReasons = new(false), []string{}
	} else if len(f.UnknownReasons) == 0 {
		f.Faithful = new(true)
	}
}

func (r review) unfaithfulf(format string, args ...any) {
	r.Fidelity.UnfaithfulReasons = append(r.Fidelity.UnfaithfulReasons, fmt.Sprintf(format, args...))
}

func (r review) unknownf(format string, args ...any) {
	r.Fidelity.UnknownReasons = append(r.Fidelity.UnknownReasons, fmt.Sprintf(format, args...))
}

// amount is some requests, and the tokens of their prompts and replies.
type amount struct{ requests, tokens int }

func (a *amount) add(tokens int) { a.requests, a.tokens = a.requests+1, a.tokens+tokens }

// work is what a run was to give the server, and what became of it.
type work struct {
	due, refused, clipped amount
	unsent                amount
	unsentBy              map[string]int
	planned               int // prompt tokens, of the requests that the prompts' figures cover
	wanted, generated     int // reply tokens
	constrained           int // of wanted
	replies, uncounted    int // completed, and those of them that lack a count on either side
}

func sumWork(rows *rowtable.Table) (w work) {
	w.unsentBy = map[string]int{}
	for row := range rows.Scan(rowtable.WithoutGaps) {
		tokens := *cmp.Or(row.RecordedPrompt, &row.PlannedPrompt) + *cmp.Or(row.RecordedOutput, new(0))
		switch {
		case row.Result == result.Skipped && !cannotBeSent[row.Error] && !isShortage(row.Error):
			continue
		case row.Result == result.Skipped || isShortage(row.Error):
			w.unsent.add(tokens)
			w.unsentBy[row.Error]++
		case row.Result == result.Failed && row.Status != nil && workload.IsRejection(*row.Status):
			w.refused.add(tokens)
		case row.Result != result.Completed:
		case row.Clipped:
			w.clipped.add(max(0, tokens-*cmp.Or(row.PromptTokens, &row.PlannedPrompt)-*cmp.Or(row.OutputTokens, &row.PlannedOutput)))
		default:
			w.addCompleted(row)
		}
		w.due.add(tokens)
	}
	return w
}

func (w *work) addCompleted(row *result.Row) {
	if row.RecordedPrompt != nil && row.PromptTokens != nil {
		w.planned += row.PlannedPrompt
	}
	if row.PlannedOutput == 0 {
		return // a pooling API has no reply to count
	}
	w.replies++
	if row.RecordedOutput == nil || row.OutputEstimated || row.OutputTokens == nil {
		w.uncounted++
		return
	}
	w.wanted, w.generated = w.wanted+row.PlannedOutput, w.generated+*row.OutputTokens
	if row.Constrained {
		w.constrained += row.PlannedOutput
	}
}

// cannotBeSent holds the reasons for a skip by which a server is spared work that the recorded one did.
var cannotBeSent = map[string]bool{
	workload.SkipNoBody: true, workload.SkipUnknownAPI: true, workload.SkipMedia: true, workload.SkipRemote: true,
	result.ReasonTooLong: true, result.ReasonUnsaltable: true, result.ReasonNoText: true,
	result.ReasonOverload: true, result.ReasonLate: true,
}

func (r review) checkHits() {
	b := r.Fidelity.Basis
	all := float64(b.CheckedTokens + b.LiteralTokens + b.UncheckedTokens)
	if all == 0 {
		return
	}
	// What was checked stands for what could not be.
	points := func(tokens int) float64 {
		return float64(tokens) / float64(max(b.CheckedTokens, 1)) * (all - float64(b.LiteralTokens)) / all
	}
	sure, most := points(b.UnexplainedTokens), points(b.UnexplainedTokens+b.DoubtfulTokens)
	if b.UncheckedTokens > b.CheckedTokens+b.LiteralTokens {
		r.unknownf("%s, so nothing confirms what its prompts share", b.Unchecked)
		sure = float64(b.UnexplainedTokens) / all
	}
	switch {
	case sure > hitTolerance:
		r.unfaithfulf("the cached share is %.1f points above what the recording had, besides any difference that eviction, routing or a setting could explain: "+
			"the real prompts differed in something that the replay lacks, so %s%s", 100*sure, easier, r.shares())
	case sure < -hitTolerance:
		r.unfaithfulf("the cached share is %.1f points below what the recording had, besides any difference that eviction, routing or a setting could explain: "+
			"the real prompts shared text that the replayed ones do not, so %s%s", -100*sure, harder, r.shares())
	case math.Abs(most) > hitTolerance && b.Doubt != "":
		side, direction := "above", "easier"
		if most < 0 {
			side, direction = "below", "harder"
		}
		doubt := fmt.Sprintf("the cached share is %.1f points %s what the recording had, so the test may have been %s than the real traffic%s; %s",
			100*math.Abs(most), side, direction, r.shares(), b.Doubt)
		r.unknownf("%s", doubt)
		r.warnf("%s", doubt)
	}
}

// shares gives the whole difference in hits, of which a reason names the part that is unexplained.
func (r review) shares() string {
	c := r.Fidelity.Cache
	if c.RecordedShare == nil || c.ObservedShare == nil {
		return ""
	}
	return fmt.Sprintf(" (in all, %s was cached when recorded and %s now)", words.Percent(c.RecordedShare), words.Percent(c.ObservedShare))
}

func (r review) checkPrompts(w work) {
	f, b := r.Fidelity.PromptTokens, r.Fidelity.Basis
	if 2*f.Compared <= r.Summary.Completed-r.Summary.Clipped || f.Recorded == 0 {
		r.unknownf("most requests lack a prompt count, in the trace or from the target, so nothing confirms their lengths")
	}
	least, most := f.Recorded, f.Recorded+b.MarkerTokens
	if r.Contract.Workload.Selection.Scaled() {
		most = max(most, w.planned) // a template's own tokens do not shrink
	}
	if f.Recorded == 0 || float64(f.Replayed) >= (1-tokenTolerance)*float64(least) && float64(f.Replayed) <= (1+tokenTolerance)*float64(most) {
		return
	}
	difference, direction := lengths("prompts", f.Recorded, f.Replayed)
	if b.PromptDoubt != "" {
		r.unknownf("%s, but %s", difference, b.PromptDoubt)
		return
	}
	r.unfaithfulf("%s, so %s", difference, direction)
}

func (r review) checkReplies(w work) {
	if r.Contract.Load.OutputLength == "natural" {
		return
	}
	if 2*w.uncounted > w.replies {
		r.unknownf("most replies lack a token count, in the trace or from the target, so nothing confirms their lengths")
	}
	if math.Abs(float64(w.generated-w.wanted)) <= tokenTolerance*float64(w.wanted) {
		return
	}
	difference, direction := lengths("replies", w.wanted, w.generated)
	if w.constrained > 0 {
		difference += ", where a grammar can end a reply at any length"
	}
	r.unfaithfulf("%s, so %s", difference, direction)
}

func lengths(what string, recorded, replayed int) (difference, direction string) {
	side, direction := "longer", harder
	if replayed < recorded {
		side, direction = "shorter", easier
	}
	off := 100 * math.Abs(float64(replayed-recorded)) / float64(max(recorded, 1))
	return fmt.Sprintf("the %s are %.1f%% %s than recorded (%s tokens against %s)", what, off, side, words.Count(replayed), words.Count(recorded)), direction
}

// checkMissing finds the work that never reached the model.
func (r review) checkMissing(w work) {
	ofTokens := func(a amount) float64 { return float64(a.tokens) / float64(max(w.due.tokens, 1)) }
	ofRequests := func(a amount) float64 { return float64(a.requests) / float64(max(w.due.requests, 1)) }
	share := func(a amount) float64 { return max(ofTokens(a), ofRequests(a)) } // a lost body may have no counts
	some := func(a amount) string {
		return fmt.Sprintf("%s of %s", words.Count(a.requests), words.Some(w.due.requests, "request"))
	}
	if share(w.unsent)+share(w.refused)+ofTokens(w.clipped) > tokenTolerance {
		if w.unsent.requests > 0 {
			r.unfaithfulf("%s could not be sent (%s), so %s", some(w.unsent), words.Tally(w.unsentBy), easier)
		}
		if w.refused.requests > 0 {
			r.unfaithfulf("the target refused %s as malformed or unauthorized and did none of their work, so %s", some(w.refused), easier)
		}
		if w.clipped.tokens > 0 {
			r.unfaithfulf("%s %s clipped, which took off %.1f%% of all tokens, so %s", some(w.clipped), words.Were(w.clipped.requests), 100*ofTokens(w.clipped), easier)
		}
	}
	if t := r.Contract.Workload; float64(t.Dropped) > tokenTolerance*float64(t.Records+t.Dropped) {
		r.unfaithfulf("the proxy could not record %s of the %s that it served, so %s", words.Count(t.Dropped), words.Some(t.Records+t.Dropped, "request"), easier)
	}
}

// addBasis joins what two shards' verdicts rest on.
func addBasis(a, b result.Basis) result.Basis {
	return result.Basis{
		CheckedTokens: a.CheckedTokens + b.CheckedTokens, LiteralTokens: a.LiteralTokens + b.LiteralTokens,
		UncheckedTokens: a.UncheckedTokens + b.UncheckedTokens, Unchecked: cmp.Or(a.Unchecked, b.Unchecked),
		UnexplainedTokens: a.UnexplainedTokens + b.UnexplainedTokens,
		DoubtfulTokens:    a.DoubtfulTokens + b.DoubtfulTokens, Doubt: cmp.Or(a.Doubt, b.Doubt),
		MarkerTokens: a.MarkerTokens + b.MarkerTokens, PromptDoubt: cmp.Or(a.PromptDoubt, b.PromptDoubt),
		SetAside: cmp.Or(a.SetAside, b.SetAside), BlockSize: max(a.BlockSize, b.BlockSize),
	}
}
