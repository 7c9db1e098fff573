package table

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/render/words"
)

// Markdown is a table of rows that have been judged.
func Markdown(rows []*Row) string {
	var b strings.Builder
	b.WriteString("| Measure | tokentape | Peers | Ratio | Target | Verdict |\n|---|---|---|---|---|---|\n")
	for _, r := range rows {
		var peers, ratios, targets []string
		for _, f := range r.Peers {
			peers = append(peers, f.Program+": "+f.text(r.Unit))
		}
		for _, t := range r.Targets {
			if t.Ratio != nil {
				ratios = append(ratios, t.ratioText(r))
			}
			targets = append(targets, t.text(r))
		}
		joint := ", and "
		if r.Either {
			joint = ", or "
		}
		cells := []string{
			r.Name, r.Ours.text(r.Unit), strings.Join(peers, "<br>"), strings.Join(ratios, "<br>"), strings.Join(targets, joint), string(r.Verdict),
		}
		for _, cell := range cells {
			b.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
		}
		b.WriteString("|\n")
	}
	return b.String()
}

// Number keeps three significant digits, and all of the whole part.
func Number(v float64) string {
	if math.Abs(v) >= 100 {
		return words.Count(int(math.Round(v)))
	}
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", v), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func quantity(v float64, unit string) string {
	if unit == "" || unit == "%" || unit == "×" {
		return Number(v) + unit
	}
	return Number(v) + " " + unit
}

func (f *Figure) text(unit string) string {
	if f.Median == nil {
		return cmp.Or(f.Missing, NotRun)
	}
	text := quantity(*f.Median, unit)
	if f.Over {
		text = "over " + text
	}
	if f.Note != "" {
		text += " (" + f.Note + ")"
	}
	return text
}

func (t Target) ratioText(r *Row) string {
	text := Number(*t.Ratio) + "× " + t.Best
	if r.Of(t.Best).Over {
		return "under " + text
	}
	return text
}

func (t Target) text(r *Row) string {
	var text string
	switch {
	case t.AtLeast:
		text = "≥ " + quantity(t.Limit, r.Unit)
	case len(t.Of) == 0:
		text = "≤ " + quantity(t.Limit, r.Unit)
	case len(t.Of) == 1:
		text = "≤ " + Number(t.Limit) + "× " + t.Of[0]
	default:
		text = "≤ " + Number(t.Limit) + "× the best peer"
	}
	if t.Verdict != r.Verdict {
		text += " (" + string(t.Verdict) + ")"
	}
	return text
}
