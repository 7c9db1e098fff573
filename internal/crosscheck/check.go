package crosscheck

import (
	"cmp"

	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/replay/result"
)

// Run is what a check must know of the run that a request belongs to.
type Run struct {
	plan.Options
	BlockSize       int  // the target's
	Scaled          bool // the lengths were, which moves the end of every prefix a little
	OneAtATime      bool
	RecordedHistory bool // replies were not to be swapped for fresh ones
}

// Reasons why a difference in hits may be no fault of the replay.
const (
	doubtNoHits    = "the recorded server had no hit at all: either it had no prefix cache, or something that the trace lacks made every prompt differ"
	doubtScattered = "the recorded server missed each prefix a few times: either it was several replicas, or something that the trace lacks kept its clients apart"
	doubtBlock     = "the recorded hits are too alike to tell a cache of large blocks from prompts that parted early"
	doubtModel     = "the text was recorded for another model, or under an alias; another tokenizer would count it differently, and so do the stand-ins of a redacted trace"
)

// Check adds a request to the basis of its run's verdict.
func (c *Recording) Check(basis *result.Basis, run Run, r *plan.Request, row *result.Row) {
	if row.Result != result.Completed {
		return
	}
	basis.MarkerTokens += r.MarkerTokens()
	if r.Text && row.Model != r.Model {
		basis.PromptDoubt = cmp.Or(basis.PromptDoubt, doubtModel)
	}
	prompt := *cmp.Or(row.PromptTokens, &row.PlannedPrompt)
	p, hits := c.of(r.Index), cmp.Or(row.CachedTokens, row.ExpectedCached)
	switch {
	case p != nil && hits != nil && row.RecordedCached != nil && row.RecordedPrompt != nil && !row.Clipped && r.Prompts == 1:
		basis.CheckedTokens += prompt
	case r.Literal() || r.API.Pools:
		basis.LiteralTokens += prompt
		return
	case p == nil && c.counts.Usable():
		return // the part that was studied stands for the rest
	default:
		basis.UncheckedTokens += prompt
		basis.Unchecked = cmp.Or(c.counts.Why(), "most requests lack a cached count, in the trace or from the target")
		if r.Prompts > 1 {
			basis.Unchecked = "the cached count of a list of prompts may cover only one of them"
		}
		return
	}

	m := match{Run: run, precedent: p, request: r, row: row, hits: *hits, recorded: *row.RecordedCached, longer: prompt - *row.RecordedPrompt}
	sure, doubtful, doubt := m.surplus()
	if sure+doubtful == 0 {
		sure = m.shortfall()
	}
	basis.UnexplainedTokens += sure
	if doubtful != 0 {
		basis.DoubtfulTokens += doubtful
		basis.Doubt = cmp.Or(basis.Doubt, doubt)
	}
}

// match sets a replayed request beside its recording.
type match struct {
	Run
	*precedent
	request        *plan.Request
	row            *result.Row
	hits, recorded int
	longer         int // tokens by which its prompt grew; they can stand anywhere in it
}

func (m match) blocks(tokens int) int { return max(0, tokens) / m.BlockSize * m.BlockSize }

// unlimited is the hit on so many matching tokens, as the run's own expectation would put it.
func (m match) unlimited(tokens int) int {
	return cachemodel.Hit(tokens, m.row.PlannedPrompt, m.BlockSize)
}

func (m match) rounding() int {
	if m.Scaled {
		return m.BlockSize
	}
	return 0
}

// surplus is the hits that the real request could not have had on the target.
func (m match) surplus() (sure, doubtful int, doubt string) {
	held, hits := m.sent+m.reply, m.hits
	switch expected := m.row.ExpectedCached; {
	case m.Cache == plan.CacheHot:
		return 0, 0, ""
	case expected != nil && *expected > m.unlimited(held+min(m.reply, templateSlack)):
		return 0, 0, "" // a primer or a copy put more there on purpose
	case expected == nil && (m.Cache != plan.CacheCold || m.request.Copy > 0 || !m.OneAtATime):
		hits = min(hits, m.blocks(held)) // or may have
	case expected != nil && !m.OneAtATime:
		hits = min(hits, *expected) // a later request may have overtaken it
	}
	lost := max(0, held-max(m.sure, m.recorded))
	beyond := func(block int) int {
		return max(0, hits-m.blocks(m.recorded+lost+max(block, 1)-1+max(0, m.longer)+m.rounding()))
	}
	likely, most := m.request.RecordedBlock()
	switch {
	case likely == 0:
		return 0, beyond(cachemodel.DefaultBlockSize), doubtNoHits
	case m.scattered:
		return 0, beyond(likely), doubtScattered
	case beyond(most) == 0:
		return 0, beyond(likely), doubtBlock
	case m.unlimited(held) > m.recorded+lost+most+templateSlack:
		return beyond(likely), 0, "" // no size of block accounts for it
	}
	return beyond(most), beyond(likely) - beyond(most), doubtBlock
}

// shortfall is the hits, as a negative number, that the real request would have had and
// its replay cannot. Those that the target merely lost are the target's own result.
func (m match) shortfall() int {
	held, possible := m.sent+m.reply, m.sent+m.reply
	if expected := m.row.ExpectedCached; expected != nil {
		if *expected < m.unlimited(m.sent) {
			return 0 // the run left out what would have put it there
		}
		possible = *expected
	}
	due := m.recorded - max(0, min(m.recorded, m.prior)-held)
	if m.RecordedHistory || m.row.Overlapped == nil || *m.row.Overlapped {
		due -= min(m.reply, max(0, due-m.sent)) // no fresh reply was to be had
	}
	due = m.blocks(due + min(0, m.longer) - m.rounding())
	return min(0, max(m.hits, possible)-due)
}
