// Package evaluate computes a run's figures and verdicts from its rows.
package evaluate

import (
	"fmt"
	"slices"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/replay/result"
)

// Evidence is what a run saw beside its rows.
type Evidence struct {
	Server    result.Server
	ColdStart *result.ColdStart
	Scores    []result.Score
	Warnings  []string
	Invalid   []string

	// Unfaithful are ways in which the server is known to have got other work than was
	// recorded. Each says what differs, by how much, and whether that is easier or harder.
	Unfaithful []string
	Basis      result.Basis

	// Died is set if the rows are only those that had finished, of Planned if that is known.
	Died    bool
	Planned int
}

// Run computes a run's record. If the table fails, the record is invalid and
// its figures mean nothing.
func Run(contract result.Contract, rows *rowtable.Table, objectives []Objective, seen Evidence) *result.Record {
	block := cachemodel.DefaultBlockSize
	if size := contract.Deployment.BlockSize; size != nil {
		block = *size
	}
	block = max(block, seen.Basis.BlockSize)
	summary, repeats := summarize(rows)
	r := review{&result.Record{
		V:              result.Version,
		InvalidReasons: append([]string{}, seen.Invalid...),
		Warnings:       append([]string{}, seen.Warnings...),
		Contract:       contract,
		Summary:        summary,
		Fidelity:       compareWithRecording(rows, block),
		Server:         seen.Server,
		Spread:         spreads(rows, repeats),
		ColdStart:      seen.ColdStart,
		Scores:         append([]result.Score{}, seen.Scores...),
	}}
	hits, queries := seen.Server.PrefixHits, seen.Server.PrefixQueries
	if hits != nil && queries != nil && contract.Output.Shard == nil && seen.Basis.SetAside == "" {
		r.Fidelity.Cache.Metrics = &result.CacheCounters{HitTokens: int(*hits), QueriedTokens: int(*queries)}
	}
	r.Objectives = Judge(objectives, rows, r.Summary.Duration)
	addGroups(&r.Summary, rows, objectives)
	r.checkEnding()
	r.checkDeath(seen)
	r.checkGenerator()
	r.checkBatching(objectives)
	r.checkGroups()
	r.checkCache(rows, seen.Basis.SetAside)
	r.checkTokens(rows)
	r.checkFaithful(rows, seen)
	r.checkStreams()
	r.attribute(rows)
	if err := rows.Err(); err != nil {
		r.invalidf("its figures are wrong: %v", err)
	}
	r.Valid = len(r.InvalidReasons) == 0
	return r.Record
}

// review adds to a record what makes it invalid, and what its reader should know.
type review struct{ *result.Record }

func (r review) invalidf(format string, args ...any) {
	r.InvalidReasons = append(r.InvalidReasons, fmt.Sprintf(format, args...))
}

func (r review) warnf(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(r.Warnings, warning) {
		r.Warnings = append(r.Warnings, warning)
	}
}

func (r review) checkEnding() {
	s := &r.Summary
	cut := func(reason string) int { return s.Skips[reason] + s.Cancels[reason] }
	earlyEnds := []string{result.ReasonInterrupt, result.ReasonErrorRate, result.ReasonDuration, result.ReasonHopeless, result.ReasonLate}
	r.Partial = slices.ContainsFunc(earlyEnds, r.StoppedBy)
	if cut(result.ReasonHopeless) > 0 {
		r.invalidf("it was stopped early, once it could no longer meet its objectives")
	}
	if s.QueueGrows {
		r.warnf("the wait for a reply kept growing, so the server is overloaded and a longer run would be worse")
	}
	if n := cut(result.ReasonInterrupt); n > 0 {
		r.invalidf("it was interrupted with %d of %d requests unfinished", n, s.Scheduled)
	}
	if cut(result.ReasonErrorRate) > 0 {
		r.invalidf("it was stopped after %s, more than --max-error-rate allows", words.Some(s.Failed, "failure"))
	}
	if n := s.Cancels[result.ReasonDuration]; n > 0 {
		r.invalidf("%s %s still open when --grace ran out, so the slowest are missing from the figures", words.Some(n, "request"), words.Were(n))
	}
	if s.Completed == 0 && cut(result.ReasonLate) == 0 {
		r.invalidf("no request completed")
	} else if s.Failed > 0 {
		r.warnf("%d of %d requests failed (%.1f%%); latencies cover only the %d that completed",
			s.Failed, s.Failed+s.Completed, 100*float64(s.Failed)/float64(s.Failed+s.Completed), s.Completed)
	}
}

func (r review) checkDeath(seen Evidence) {
	if !seen.Died {
		return
	}
	finished := words.Some(r.Summary.Scheduled, "request")
	if seen.Planned > 0 {
		finished = words.Count(r.Summary.Scheduled) + " of " + words.Some(seen.Planned, "request")
	}
	reason := "it was interrupted: its process died with " + finished + " finished, and those that were open, often the slowest, are missing"
	r.Partial, r.Recovered, r.InvalidReasons = true, true, slices.Insert(r.InvalidReasons, 0, reason)
}

func (r review) checkBatching(objectives []Objective) {
	if load := r.Contract.Load; len(objectives) > 0 && (load.Concurrency == 1 || load.MaxConcurrency == 1) {
		r.warnf("requests were sent one at a time, so batching went untested, and the objectives say nothing of the server under load")
	}
}

func (r review) checkGenerator() {
	if n := r.Summary.Skips[result.ReasonOverload]; n > 0 {
		r.invalidf("%s %s not sent because too many were open already; lower the load or set --max-concurrency", words.Some(n, "request"), words.Were(n))
	}
	for _, s := range Shortages(r.Record) {
		lost := r.Summary.Skips[s.reason] + r.Summary.Cancels[s.reason]
		r.invalidf("the load generator ran out of %s, which cost %s; %s", s.What, words.Some(lost, "request"), s.Advice)
	}
	// Without the summary, which has the skips, only the lag can be the cause.
	withoutSkips := result.Record{Contract: r.Contract, Fidelity: r.Fidelity}
	if withoutSkips.GeneratorFellBehind() {
		r.invalidf("the load generator fell behind: its p99 lag is %.0f ms, and the limit is %d ms; give it cores of its own",
			*r.Fidelity.Arrivals.GeneratorLag.P99, result.MaxGeneratorLag)
	}
}

func (r review) checkCache(rows *rowtable.Table, setAside string) {
	if setAside != "" {
		r.warnf("%s, so its cached counts are set aside and the figures go by the expected ones", setAside)
		return
	}
	c, state := &r.Fidelity.Cache, r.Contract.Load.Cache
	if c.ExcessRequests > 0 {
		r.invalidf("%s hit the cache for %d more tokens than --cache %s can explain, so the server was warmer than declared",
			words.Some(c.ExcessRequests, "request"), c.ExcessTokens, state)
	}
	if c.LostRequests > 0 {
		r.warnf("%s missed %d tokens that an unlimited cache would have held: eviction, routing to another replica, or a prefix still being computed",
			words.Some(c.LostRequests, "request"), c.LostTokens)
	}
	if c.Observed == r.Summary.Completed {
		return
	}
	silent := 0
	for row := range rows.Scan(rowtable.WithoutGaps) {
		if row.Result != result.Completed || row.CachedTokens != nil {
			continue
		}
		// Embeddings and scores never say.
		if dialect := api.ByName(row.API); dialect == nil || !dialect.Pools {
			silent++
		}
	}
	if silent == 0 {
		return
	}
	r.warnf("%d of %d replies did not say how much was cached; start vLLM with --enable-prompt-tokens-details (SGLang: --enable-cache-report)",
		silent, r.Summary.Completed)

	// The server's totals can stand in, if they hold no one else's traffic.
	var sent, allowed int
	for row := range rows.Scan(rowtable.WithoutGaps) {
		if row.Status == nil || *row.Status != 200 {
			continue
		}
		if row.AllowedCached == nil {
			return
		}
		sent += row.PlannedPrompt
		allowed += *row.AllowedCached
	}
	m := c.Metrics
	if m == nil || c.ExcessRequests > 0 {
		return
	}
	fromOthers := max(0, m.QueriedTokens-sent)
	if m.HitTokens-fromOthers > allowed {
		r.invalidf("the server counted %d cached tokens and --cache %s can explain %d, so it was warmer than declared", m.HitTokens, state, allowed)
	}
}

// disobeyed excuses a length that is off only because several replies had to
// share the recorded total evenly.
func disobeyed(rows *rowtable.Table) bool {
	for r := range rows.Scan(rowtable.WithoutGaps) {
		if r.Result == result.Completed && !r.Constrained && r.OutputTokens != nil && *r.OutputTokens != r.PlannedOutput {
			return true
		}
	}
	return false
}

func (r review) checkTokens(rows *rowtable.Table) {
	if n := r.Summary.WithoutUsage; n > 0 {
		r.warnf("%d of %d replies had no token counts, and are left out of TPOT and token throughput", n, r.Summary.Completed)
	}
	if f := r.Fidelity.PromptTokens; f.Compared > 0 && *f.Error.P95 > 0.05 {
		r.warnf("prompt lengths are %.0f%% off the recording at p95; in a text trace, stand-ins, salt markers or another tokenizer do that", 100*(*f.Error.P95))
	}
	if f := r.Fidelity.OutputTokens; f.Compared > 0 && *f.ExactShare < 0.99 && r.Contract.Load.OutputLength != "natural" && disobeyed(rows) {
		r.warnf("the target did not keep to the recorded reply lengths: wanted %d tokens, got %d", f.Recorded, f.Replayed)
	}
}
