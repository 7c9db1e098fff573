// Package document holds a report's content apart from its form, and writes it
// as HTML or Markdown. Every string is text: none can become markup.
package document

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tokentape/tokentape/internal/render/chart"
)

// Tone colours a verdict.
type Tone string

// Tones.
const (
	Good    Tone = "good"
	Bad     Tone = "bad"
	Unsure  Tone = "unsure"
	Neutral Tone = "neutral"
)

// Document is a report. Its verdict comes first.
type Document struct {
	Title    string
	Tone     Tone
	Verdict  string
	Reasons  []string
	Figures  []Fact // a few headline numbers
	Sections []Section
}

// ShortenVerdict moves all but its first sentence to the reasons, since a heading must fit a phone.
func (d *Document) ShortenVerdict() {
	if first, rest, more := strings.Cut(d.Verdict, ". "); more {
		d.Verdict, d.Reasons = first+".", append([]string{rest}, d.Reasons...)
	}
}

// Fact is a labelled value.
type Fact struct{ Label, Value string }

// Section is a titled row of blocks.
type Section struct {
	Title  string
	Blocks []Block
}

// Block shows whichever of its fields are set, in this order.
type Block struct {
	Heading string
	Facts   []Fact
	Table   [][]string // the first row is the header
	List    []string
	Code    string
	Charts  []chart.Chart // left out of Markdown
	Bars    []Bar         // likewise
	Note    string
}

// Bar is a whole and its parts, drawn to the scale of its block's longest.
type Bar struct {
	Label, Value string
	Parts        []Part
}

// Part is a piece of a bar. Every bar of a block has the same ones.
type Part struct {
	Name    string
	Color   chart.Color
	Percent float64 // of the block's width
	Value   string  // shown under the pointer
}

// Plain keeps a name from a trace or a server from steering a terminal or
// breaking a line.
func Plain(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// Facts is a list under construction.
type Facts []Fact

// Add appends a fact, unless there is nothing to say.
func (f *Facts) Add(label, format string, args ...any) {
	if value := fmt.Sprintf(format, args...); value != "" {
		*f = append(*f, Fact{label, value})
	}
}

// Labelled puts a word such as "warning" before each of some lines.
func Labelled(label string, lines []string) Block {
	var b Block
	for _, line := range lines {
		b.List = append(b.List, label+": "+line)
	}
	return b
}

// Sentence capitalises one of our own messages and gives it a full stop.
func Sentence(text string) string {
	if text == "" || strings.HasPrefix(text, "--") {
		return text
	}
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + "."
}
