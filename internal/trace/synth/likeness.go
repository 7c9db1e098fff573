package synth

import (
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"

	"github.com/tokentape/tokentape/internal/base/stats"
)

// Likeness says how close a synthetic trace came to its source.
type Likeness struct {
	Source    Figures `json:"source"`
	Synthetic Figures `json:"synthetic"`
	// Classes has the source's name for each of the synthetic trace's.
	Classes        map[string]string `json:"classes"`
	NotCarriedOver []string          `json:"not_carried_over"`
	Warnings       []string          `json:"warnings"`
}

// Figures describe one trace. What it cannot tell is nil.
type Figures struct {
	Requests     int                `json:"requests"`
	Sessions     int                `json:"sessions"`
	RequestRate  *float64           `json:"request_rate"`
	PromptTokens stats.Distribution `json:"prompt_tokens"`
	OutputTokens stats.Distribution `json:"output_tokens"`
	PrefixReuse  *float64           `json:"prefix_reuse"`
}

type tally struct {
	prompts, replies stats.Counts
	sessions, tokens int
	held, told       int // tokens
	last             float64
}

func (t *tally) add(at float64, prompt, reply, held int, told, opens bool) {
	t.prompts.Add(float32(prompt))
	t.replies.Add(float32(reply))
	t.last, t.tokens = at, t.tokens+prompt
	if told {
		t.held, t.told = t.held+held, t.told+prompt
	}
	if opens {
		t.sessions++
	}
}

func (t *tally) figures(timed bool) Figures {
	f := Figures{
		Requests: t.prompts.Len(), Sessions: t.sessions, PrefixReuse: stats.Ratio(t.held, t.told),
		PromptTokens: t.prompts.Describe(), OutputTokens: t.replies.Describe(),
	}
	if timed {
		f.RequestRate = stats.Ratio(float64(f.Requests-1), t.last)
	}
	return f
}

// Beyond these, the difference is worth a warning.
const (
	farLength = 0.05
	farRate   = 0.1
	farReuse  = 0.03
)

// fewSessions are too few for one of them to get lost among the others.
const fewSessions = 20

func (m *Model) likeness(made *tally) *Likeness {
	l := &Likeness{
		Source: m.source.figures(m.timed), Synthetic: made.figures(m.timed), Classes: map[string]string{}, Warnings: []string{},
		NotCarriedOver: []string{"text", "ids", "dates", "the names of models and classes", "latencies", "failures", "sampling settings"},
	}
	for i, name := range m.classes {
		l.Classes[className(i+1)] = name
	}
	for _, k := range m.kinds {
		if k.body {
			l.NotCarriedOver = append(l.NotCarriedOver, "tools, images and reply formats (their tokens become plain text)")
			break
		}
	}
	warn := func(holds bool, format string, args ...any) {
		if holds {
			l.Warnings = append(l.Warnings, fmt.Sprintf(format, args...))
		}
	}
	warn(m.leftOut > 0, "%d of the source's requests are left out: embeddings, scores, lists of prompts, and those that a replay skips", m.leftOut)
	warn(!m.timed, "the source has no times, so neither has this trace; replay it with --rate or --concurrency")
	warn(l.Source.Sessions < fewSessions, "the source has fewer than %d sessions, so the outline of each can still be recognised", fewSessions)
	warn(l.Synthetic.Requests < m.Len() && m.Rate() > 0 && len(m.starts) < m.Len(),
		"sessions that would outlast this shorter trace are hurried, so a cache that evicts may hit more than on the source")
	var far []string
	for _, row := range l.rows() {
		if row.limit > 0 && math.Abs(row.change()) > row.limit {
			far = append(far, strings.ToLower(row.name))
		}
	}
	warn(len(far) > 0, "this trace is not close to its source in %s; that happens where it or its source has few sessions", strings.Join(far, ", "))
	return l
}

type row struct {
	name, layout      string
	source, synthetic *float64
	limit             float64
	share             bool
}

func (r row) change() float64 {
	switch {
	case r.source == nil || r.synthetic == nil:
		return 0
	case r.share:
		return *r.synthetic - *r.source
	}
	return *r.synthetic / *r.source - 1
}

func (r row) cell(v *float64) string {
	switch {
	case v == nil:
		return "unknown"
	case r.share:
		return fmt.Sprintf(r.layout, *v*100)
	}
	return fmt.Sprintf(r.layout, *v)
}

func (l *Likeness) rows() []row {
	a, b := l.Source, l.Synthetic
	return []row{
		{"Requests a second", "%.3g", a.RequestRate, b.RequestRate, farRate, false},
		{"Requests a session", "%.2f", stats.Ratio(a.Requests, a.Sessions), stats.Ratio(b.Requests, b.Sessions), 0, false},
		{"Prompt tokens p50", "%.0f", a.PromptTokens.P50, b.PromptTokens.P50, farLength, false},
		{"Prompt tokens p95", "%.0f", a.PromptTokens.P95, b.PromptTokens.P95, farLength, false},
		{"Output tokens p50", "%.0f", a.OutputTokens.P50, b.OutputTokens.P50, farLength, false},
		{"Output tokens p95", "%.0f", a.OutputTokens.P95, b.OutputTokens.P95, farLength, false},
		{"Prefix reuse", "%.1f%%", a.PrefixReuse, b.PrefixReuse, farReuse, true},
	}
}

// maxNamed is how many classes the text names; JSON has all.
const maxNamed = 10

// Text writes it for people, without the warnings.
func (l *Likeness) Text(w io.Writer) error {
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\tsource\tsynthetic\tchange\nRequests\t%d\t%d\t-\n", l.Source.Requests, l.Synthetic.Requests)
	for _, r := range l.rows() {
		change := fmt.Sprintf("%+.1f%%", 100*r.change())
		if r.source == nil || r.synthetic == nil {
			change = "-"
		} else if r.share {
			change = fmt.Sprintf("%+.1f points", 100*r.change())
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", r.name, r.cell(r.source), r.cell(r.synthetic), change)
	}
	table.Flush()
	b.WriteByte('\n')
	for n := 1; n <= min(maxNamed, len(l.Classes)); n++ {
		fmt.Fprintf(&b, "%s stands for %q.\n", className(n), l.Classes[className(n)])
	}
	fmt.Fprintf(&b, "Not carried over: %s.\n", strings.Join(l.NotCarriedOver, ", "))
	_, err := io.WriteString(w, b.String())
	return err
}
