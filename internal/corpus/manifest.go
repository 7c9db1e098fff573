package corpus

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/internal/render/words"
)

// Manifest says how a corpus was drawn and how well it covers its source.
type Manifest struct {
	V   int    `json:"v"`
	Out string `json:"out"`
	// Hash is the corpus's content hash, as inspect and a run's contract give it.
	Hash        string `json:"hash"`
	Requests    int    `json:"requests"`
	WithoutText int    `json:"without_text"`

	Rules   Rules   `json:"rules"`
	LeftOut LeftOut `json:"left_out"`
	// Boundaries gives the id of each boundary case's example.
	Boundaries map[string]string `json:"boundaries"`

	SourceHash string   `json:"source_hash"`
	Source     Coverage `json:"source"` // the requests that were neither excluded nor unusable
	Corpus     Coverage `json:"corpus"`
	Warnings   []string `json:"warnings"`
}

// Rules are the selection's settings.
type Rules struct {
	Size             int     `json:"size"`
	Seed             uint64  `json:"seed"`
	SessionCap       int     `json:"session_cap"`
	Similarity       float64 `json:"similarity"`
	LongPromptTokens int     `json:"long_prompt_tokens"`
	ExcludedTexts    int     `json:"excluded_texts"`
}

// LeftOut counts the requests that were never up for sampling.
type LeftOut struct {
	Excluded       int `json:"excluded"`
	CannotReplay   int `json:"cannot_replay"`
	WithoutHistory int `json:"without_history"` // it continues a response that is not in the trace
	Duplicates     int `json:"duplicates"`
	NearDuplicates int `json:"near_duplicates"`
}

// Coverage describes a set of requests. Shares are by API, model, class and boundary case.
type Coverage struct {
	Requests int                `json:"requests"`
	Sessions int                `json:"sessions"`
	Prompt   stats.Distribution `json:"prompt_tokens"`
	Output   stats.Distribution `json:"output_tokens"`
	Shares   map[string]float64 `json:"shares"`
}

func cover(candidates []*candidate) Coverage {
	counts, sessions := map[string]int{}, map[int32]bool{}
	var prompt, output stats.Sample
	for _, c := range candidates {
		sessions[c.session] = true
		if prompt = append(prompt, float64(c.prompt)); c.recorded >= 0 {
			output = append(output, float64(c.recorded))
		}
		for _, kind := range [][2]string{{"api ", c.api}, {"model ", c.model}, {"class ", c.class}} {
			if kind[1] != "" {
				counts[kind[0]+kind[1]]++
			}
		}
		for _, name := range c.cases {
			if name != caseLongestPrompt && name != caseLongestReply {
				counts[name]++
			}
		}
	}
	shares := map[string]float64{}
	for name, n := range counts {
		shares[name] = float64(n) / float64(len(candidates))
	}
	return Coverage{len(candidates), len(sessions), prompt.Describe(), output.Describe(), shares}
}

func (m *Manifest) describe(sourceHash, hash string, all, chosen []*candidate) {
	m.SourceHash, m.Hash, m.Requests, m.Source, m.Corpus = sourceHash, hash, len(chosen), cover(all), cover(chosen)
	for _, c := range chosen {
		if !c.text {
			m.WithoutText++
		}
	}
	m.Warnings = append([]string{}, m.Warnings...)
	if m.WithoutText > 0 {
		m.Warnings = append(m.Warnings, fmt.Sprintf("%d of the %d records have no text, so they test load and not answers", m.WithoutText, m.Requests))
	}
	if n := m.LeftOut.WithoutHistory; n > 0 {
		m.Warnings = append(m.Warnings, fmt.Sprintf("%s %s left out for continuing a response that is not in the trace", words.Some(n, "request"), words.Were(n)))
	}
	if m.Requests < m.Rules.Size {
		m.Warnings = append(m.Warnings, fmt.Sprintf("only %d requests are left of the %d asked for, without duplicates and with at most %d from a session; see --max-session-share",
			m.Requests, m.Rules.Size, m.Rules.SessionCap))
	}
}

// Text writes the manifest for a terminal.
func Text(w io.Writer, m *Manifest) error {
	var facts document.Facts
	facts.Add("Corpus", "%s from %s, %s without text", words.Some(m.Requests, "request"), words.Some(m.Corpus.Sessions, "session"), words.Count(m.WithoutText))
	facts.Add("Source", "%s in %s", words.Some(m.Source.Requests, "request"), words.Some(m.Source.Sessions, "session"))
	out := m.LeftOut
	facts.Add("Left out", "%s, %s, %s excluded, %s that cannot be replayed",
		words.Some(out.Duplicates, "duplicate"), words.Some(out.NearDuplicates, "near-duplicate"), words.Count(out.Excluded), words.Count(out.CannotReplay))
	facts.Add("Always in", "%s", strings.Join(slices.Sorted(maps.Keys(m.Boundaries)), ", "))

	rows := [][]string{{"", "source", "corpus"}}
	both := func(name string, of func(Coverage) *float64, write func(*float64) string) {
		rows = append(rows, []string{name, write(of(m.Source)), write(of(m.Corpus))})
	}
	both("Prompt tokens, p50", func(c Coverage) *float64 { return c.Prompt.P50 }, words.Number)
	both("Prompt tokens, p95", func(c Coverage) *float64 { return c.Prompt.P95 }, words.Number)
	both("Output tokens, p50", func(c Coverage) *float64 { return c.Output.P50 }, words.Number)
	for _, name := range slices.Sorted(maps.Keys(m.Source.Shares)) {
		both(name, func(c Coverage) *float64 { return new(c.Shares[name]) }, words.Percent)
	}
	return document.Text(w, document.Block{Facts: facts}, document.Block{Table: rows}, document.Labelled("warning", m.Warnings),
		document.Block{Note: "Wrote " + m.Out + " and its manifest."})
}
