// Package explain says, from a trace alone, why prompt tokens were not cached and
// what happened in its slow periods.
package explain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/replay/result"
)

// Options are what the user knows and the trace may not.
type Options struct {
	// Requests are the indexes of those to explain, or nil for all. The others still fill the cache.
	Requests []int
	// Served are those, likewise, that went to the same servers. Incidents are sought among
	// them, since the cause of one class's or one minute's slowness may lie outside it.
	Served      []int
	BlockSize   int
	CacheTokens int // of each replica
	// Replay begins each incident's command: the program, the traces and how to read them.
	Replay string
}

// What the cached tokens rest on.
const (
	Recorded = "recorded" // the server's counts
	Modelled = "modelled" // the trace has none, so a model of the cache stands in
)

// Result is what "tokentape explain --json" prints.
type Result struct {
	// Requests are those that the server took in, and whose prompts are counted.
	Requests     int `json:"requests"`
	PromptTokens int `json:"prompt_tokens"`
	// PromptsEstimated is set if the trace has no counts of prompt tokens.
	PromptsEstimated bool   `json:"prompts_estimated"`
	Basis            string `json:"basis"`
	Causes           Causes `json:"causes"`

	Classes   []Class    `json:"classes"` // the one with the most uncached tokens first
	Findings  []Finding  `json:"findings"`
	Incidents []Incident `json:"incidents"`
	// IncidentsSought is false if the trace has too few latencies or no times.
	IncidentsSought bool     `json:"incidents_sought"`
	Warnings        []string `json:"warnings"`
}

// Class is the prompt tokens of one.
type Class struct {
	Name         string `json:"name"`
	Requests     int    `json:"requests"`
	PromptTokens int    `json:"prompt_tokens"`
	Causes       Causes `json:"causes"`
}

// Causes divide prompt tokens. Each token has exactly one.
type Causes struct {
	Cached       int `json:"cached"`
	New          int `json:"new"`
	Changed      int `json:"changed"`
	TooShort     int `json:"too_short"`
	InFlight     int `json:"in_flight"`
	Evicted      int `json:"evicted"`
	OtherReplica int `json:"other_replica"`
	Unexplained  int `json:"unexplained"`
}

func (c *Causes) each() [8]*int {
	return [...]*int{&c.Cached, &c.New, &c.Changed, &c.TooShort, &c.InFlight, &c.Evicted, &c.OtherReplica, &c.Unexplained}
}

func (c Class) uncached() int { return c.PromptTokens - c.Causes.Cached }

func account(ctx context.Context, w *workload.Workload, o Options) (*ledger, error) {
	regular := findRegularTexts(w)
	l := newLedger(w, o, regular, len(w.Sources) > 1 && w.Recording().Usable())
	err := l.run(ctx)
	if err == nil && l.sourcesShareACache() {
		l = newLedger(w, o, regular, false)
		err = l.run(ctx)
	}
	return l, err
}

// Explain accounts for a workload's prompt tokens, and finds its incidents.
func Explain(ctx context.Context, w *workload.Workload, o Options) (*Result, error) {
	l, err := account(ctx, w, o)
	if err != nil {
		return nil, err
	}
	l.settleEvictions()

	r := &Result{PromptsEstimated: l.estimated, Basis: Recorded, Classes: []Class{}, Findings: l.findings.list(l.classes)}
	if l.modelled {
		r.Basis = Modelled
	}
	for name, c := range l.classes {
		c.Name = cmp.Or(name, result.Unnamed)
		r.Classes, r.Requests, r.PromptTokens = append(r.Classes, *c), r.Requests+c.Requests, r.PromptTokens+c.PromptTokens
		for i, tokens := range c.Causes.each() {
			*r.Causes.each()[i] += *tokens
		}
	}
	slices.SortFunc(r.Classes, func(a, b Class) int {
		return cmp.Or(cmp.Compare(b.uncached(), a.uncached()), cmp.Compare(a.Name, b.Name))
	})
	r.Warnings = append(w.Warnings(), l.warnings(r)...)
	r.addIncidents(w, o, l.modelledHits)
	if r.Warnings == nil {
		r.Warnings = []string{}
	}
	return r, nil
}

// A doubt is a reason why some tokens have no better cause. Its text takes their number.
type doubt string

const (
	doubtLengthsOnly doubt = "the trace has only the lengths of some prompts, so it cannot tell what they shared: %s unexplained"
	doubtNoPrompt    doubt = "lists of prompts, embeddings, scores and requests without a body are not taken apart: %s unexplained"
	doubtNoCount     doubt = "some requests did not say how much was cached, so what they repeat has no known fate: %s unexplained"
	doubtSkips       doubt = "some requests ask for their prompt's log probabilities, which no cache serves: %s unexplained"
	doubtNoReplica   doubt = "some requests do not name their replica, though others do: %s unexplained"
	doubtNoHits      doubt = "the server reported no hit at all, so %s unexplained: its prefix cache may be off; if it is very small, or its blocks are large, pass --cache-tokens or --block-size"
	doubtNoPattern   doubt = "%s unexplained: they were missed though sent before, and not for their age; " +
		"a restart does that, or a router that spreads sessions over replicas, which capture --replica-header shows"
)

// minorShare of the prompt tokens is worth no warning about misses.
const minorShare = 0.01

func (l *ledger) warnings(r *Result) (warnings []string) {
	add := func(when bool, format string, args ...any) {
		if when {
			warnings = append(warnings, fmt.Sprintf(format, args...))
		}
	}
	size := "an unlimited cache"
	if l.CacheTokens > 0 {
		size = "a cache of " + words.Some(l.CacheTokens, "token")
	}
	add(l.modelled && l.told, "%s, so every hit and miss here is modelled, for %s, and none is measured; "+
		"start vLLM with --enable-prompt-tokens-details, or pass --cache-tokens to model another size", l.w.Recording().Why(), size)
	add(l.estimated, "the trace has no counts of prompt tokens, so all tokens here are estimated from the text")
	add(l.uncounted > 0, "%s without a count of prompt tokens %s left out", words.Some(l.uncounted, "request"), words.Were(l.uncounted))
	add(l.roleless > 0, "%s block ids and no roles or lengths of texts, so the trace cannot tell changed tokens from new ones there, nor which client is at fault",
		words.Some(l.roleless, "request")+map[bool]string{true: " has", false: " have"}[l.roleless == 1])
	for _, d := range slices.Sorted(maps.Keys(l.doubts)) {
		minor := d == doubtNoPattern && *stats.Ratio(l.doubts[d], max(1, r.PromptTokens)) < minorShare
		add(l.doubts[d] > 0 && !minor, string(d), words.Count(l.doubts[d])+" tokens are")
	}
	return warnings
}
