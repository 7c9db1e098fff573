package redact

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A bond is how firmly what lies between a name and a value ties them.
type bond int

const (
	unrelated bond = iota
	spaced         // a space and nothing else
	hinted         // a dash, a new line, the end of emphasis
	stated         // a sign of assignment, or the next cell of a row
	enclosed       // the value has quotes or an element to itself
)

// A slot is the place of the value that a name labels.
type slot struct {
	start, end int
	bond       bond
	sign       string // as readStated expects it after a label
	marked     bool   // more lies between the two than the rules for plain text allow
}

const (
	maxTag   = 256
	maxGap   = 512 // between a name and its value
	maxValue = 256

	cdataStart = "<![CDATA["
	cdataEnd   = "]]>"
)

var (
	spaceSet    = setOf(" \t")
	emphasisSet = setOf("*_~")
	quoteSet    = setOf("\"'`")
	tagNameSet  = setOf(letterChars + digitChars + "_.:-")
)

// tagAt returns the name and the end of the XML, HTML or BBCode tag that starts
// at i. The name of a closing tag starts with its slash.
func tagAt(text string, i int) (tag string, end int) {
	open, first := byteAt(text, i), i+1
	if byteAt(text, first) == '/' {
		first++
	}
	if open != '<' && open != '[' || !letters.at(text, first) {
		return "", 0
	}
	text = text[:min(len(text), i+maxTag)]
	last := tagNameSet.after(text, first)
	if open == '[' {
		if byteAt(text, last) != ']' || last-first > 1 && text[first:last] != "code" {
			return "", 0
		}
		return text[i+1 : last], last + 1
	}
	length := strings.IndexAny(text[last:], "<>")
	if length < 0 || text[last+length] != '>' || length > 0 && !blankSet[text[last]] && text[last] != '/' {
		return "", 0
	}
	return strings.ToLower(text[i+1 : last]), last + length + 1
}

// A gapReader walks from the end of a name to the start of its value: over what
// closes the name, a sign, and what opens the value.
type gapReader struct {
	text string
	at   int
	slot

	quotedName bool
	inRow      bool   // the value ends at a bar
	listed     bool   // the sign is a comma, so the value must be quoted too
	lines      int    // that were crossed with no markup to explain it
	block      bool   // the value's lines are set apart by YAML or by a fence
	tag        string // the last that was opened
}

// slotAfter finds the value that follows a name, if any does.
func slotAfter(text string, start, end int) slot {
	g := gapReader{text: text[:min(len(text), end+maxGap+maxValue)], at: end}
	g.closeName(start)
	g.readSign(start, end)
	if g.bond == unrelated {
		return slot{}
	}
	g.openValue()
	return g.readValue()
}

// contentSlot finds the text of the element whose opening tag ends at i.
func contentSlot(text string, i int) slot {
	g := gapReader{text: text[:min(len(text), i+maxGap+maxValue)], at: i, tag: "value", slot: slot{bond: hinted, marked: true}}
	if strings.HasPrefix(text[blankSet.after(g.text, i):], "</") {
		return slot{}
	}
	g.openValue()
	if s := g.readValue(); s.bond == enclosed {
		return s
	}
	return slot{} // <password> may stand for one, in a line of usage
}

func (g *gapReader) rest() string { return g.text[g.at:] }

func (g *gapReader) skipMarkup(to int) {
	g.at, g.marked, g.bond = to, true, max(g.bond, hinted)
}

func (g *gapReader) closeName(start int) {
	before := g.text[max(0, start-24):start]
	for {
		c, next := byteAt(g.text, g.at), spaceSet.after(g.text, g.at)
		r, size := utf8.DecodeRuneInString(g.rest())
		tag, tagEnd := tagAt(g.text, next)
		bracket := strings.IndexByte(")]}", c)
		switch {
		case (c == '"' || c == '\'') && !g.quotedName:
			g.at, g.quotedName = g.at+1, true
		case emphasisSet[c] || c == '`':
			g.skipMarkup(g.at + 1)
		case bracket >= 0 && strings.IndexByte(before, "([{"[bracket]) >= 0:
			g.at, g.marked = g.at+1, true
		case r >= utf8.RuneSelf && unicode.Is(unicode.Pe, r):
			g.skipMarkup(g.at + size)
		case strings.HasPrefix(tag, "/"):
			g.skipMarkup(tagEnd)
		case byteAt(g.text, next) == '(' && remarkEnd(g.text, next) > 0:
			g.at, g.marked = remarkEnd(g.text, next), true
		default:
			return
		}
	}
}

// remarkEnd passes over the brackets in "Password (staging): x".
func remarkEnd(text string, open int) int {
	length := strings.IndexAny(text[open+1:min(len(text), open+32)], "()\n")
	end := open + 1 + length + 1
	if length < 0 || text[end-1] != ')' || byteAt(text, emphasisSet.after(text, end)) != ':' {
		return 0
	}
	return end
}

var (
	assignments = []string{":=", "=>", ":", "="}
	copulas     = []string{"is", "was", "ist", "lautet", "est", "es", "é"}
	pointerSet  = setOf("-=>.")
)

func (g *gapReader) readSign(start, end int) {
	from := g.at
	g.at = spaceSet.after(g.text, from)
	if byteAt(g.text, from) == '+' { // a space, in a form
		g.at, g.marked = from+1, true
	}
	rest := g.rest()
	r, size := utf8.DecodeRuneInString(rest)
	for _, sign := range assignments {
		if strings.HasPrefix(rest, sign) {
			g.at += len(sign)
			g.bond, g.sign = stated, g.text[from:spaceSet.after(g.text, g.at)]
			return
		}
	}
	for _, word := range copulas {
		if g.at > from && strings.HasPrefix(rest, word) && strings.IndexByte(" :+\n", byteAt(rest, len(word))) >= 0 {
			g.at += len(word)
			g.at += len(g.rest()) - len(strings.TrimLeft(g.rest(), ":+"))
			g.bond, g.sign = stated, " is "
			return
		}
	}
	switch pointer := pointerSet.after(g.text, g.at); {
	case r == '|' || r == '│':
		g.skipMarkup(g.at + size)
		g.inRow = true
		if line := rowAround(g.text, start); strings.HasPrefix(strings.TrimSpace(g.text[line.start:line.end]), string(r)) && !headsTable(g.text, line) {
			g.bond = stated
		}
	case r == ',' && g.quotedName:
		g.skipMarkup(g.at + 1)
		g.listed = true
	case pointer > g.at && (g.at > from || pointer-g.at > 1) && (spaceSet.at(g.text, pointer) || pointer-g.at > 2):
		g.skipMarkup(pointer)
	case r >= utf8.RuneSelf && (unicode.IsSymbol(r) || unicode.Is(unicode.Po, r) && r != '。' && r != '、'):
		g.skipMarkup(g.at + size)
	case isUnspaced(r):
		g.skipUnspacedWords()
	case r == '\n' || r == '\r':
		if line := lineAround(g.text, start); len(strings.Fields(g.text[line.start:start])) <= 2 {
			g.skipMarkup(g.at) // a heading
		}
	case g.text[end-1] >= utf8.RuneSelf, strings.Contains(g.text[from:g.at], "\t"):
		g.skipMarkup(g.at)
	case g.at > from && !g.quotedName:
		g.bond = max(g.bond, spaced)
	}
}

// skipUnspacedWords passes over "is" or "has been changed to" in Chinese, Japanese or Korean.
func (g *gapReader) skipUnspacedWords() {
	const maxLetters = 6
	for range maxLetters {
		if r, size := utf8.DecodeRuneInString(g.rest()); isUnspaced(r) {
			g.skipMarkup(g.at + size)
		}
	}
	if c := byteAt(g.text, g.at); c == ':' || c == '=' {
		g.at, g.bond = g.at+1, stated
	}
}

func (g *gapReader) openValue() {
	for limit := g.at + maxGap; g.at < min(limit, len(g.text)); {
		c, rest := g.text[g.at], g.rest()
		r, size := utf8.DecodeRuneInString(rest)
		tag, tagEnd := tagAt(g.text, g.at)
		switch {
		case c == '\n':
			g.at, g.marked, g.lines = g.at+1, true, g.lines+1
		case blankSet[c]:
			g.at++
		case c == '+' && g.sign != "" && !spaceSet.at(g.text, g.at-1):
			g.at, g.marked = g.at+1, true
		case strings.HasPrefix(rest, cdataStart):
			g.skipMarkup(g.at + len(cdataStart))
			g.tag = cdataStart
			return
		case tag == "/tr", tag == "/li":
			g.bond = unrelated
			return
		case tag != "":
			g.skipMarkup(tagEnd)
			g.tag, g.lines = tag, 0
			if tag == "td" || tag == "dd" {
				g.bond = max(g.bond, stated)
			}
		case strings.HasPrefix(rest, "```") && letters.all(strings.TrimSpace(g.text[g.at+3:lineEnd(g.text, g.at)])),
			(c == '|' || c == '>') && g.sign != "" && strings.Trim(g.text[g.at+1:lineEnd(g.text, g.at)], "+- \r") == "":
			g.skipMarkup(lineEnd(g.text, g.at))
			g.block = true
		case strings.HasPrefix(rest, "```"):
			g.skipMarkup(g.at + 2)
		case c == '|' && !g.inRow && g.sign != "" && g.lines == 0:
			g.skipMarkup(g.at + 1)
			g.inRow = true
		case emphasisSet[c] && g.isEmphasis(), c == '>' && g.lines > 0, r >= utf8.RuneSelf && unicode.Is(unicode.Ps, r):
			g.skipMarkup(g.at + size)
		case quoteSet[c] && blankSet.at(g.text, g.at+1) && !g.quotedName && byteAt(g.text, g.at-1) == ':':
			g.at, g.marked, g.bond, g.quotedName = g.at+1, true, hinted, true // it closes "Password:"
		default:
			return
		}
	}
}

// isEmphasis tells **value** and the end of **Password:** from *pointer.
func (g *gapReader) isEmphasis() bool {
	end := emphasisSet.after(g.text, g.at)
	return !blankSet.at(g.text, g.at-1) && g.text[g.at-1] != '=' || blankSet.at(g.text, end) && g.lines > 0 ||
		strings.IndexByte(g.text[end:lineEnd(g.text, end)], g.text[g.at]) >= 0
}

// valueTags hold a value and nothing else.
var valueTags = []string{"value", "string", cdataStart}

func (g *gapReader) readValue() slot {
	if g.lines > 0 && !g.block && g.tag == "" {
		g.bond = min(g.bond, hinted)
	}
	if g.bond == unrelated || g.lines > 3 || g.at >= len(g.text) {
		return slot{}
	}
	rest := g.text[g.at:min(len(g.text), g.at+maxValue)]
	switch {
	case slices.Contains(valueTags, g.tag):
		if length := contentLength(rest, g.tag == cdataStart); length > 0 {
			return g.take(len(strings.TrimRight(rest[:length], " \t\r\n")), enclosed)
		}
	case quoteSet[rest[0]]:
		length := strings.IndexAny(rest[1:], rest[:1]+"\n")
		if length < 0 || rest[1+length] == '\n' || g.lines > 0 && byteAt(rest, length+2) == ':' {
			return slot{}
		}
		if g.at++; g.bond == stated {
			return g.take(length, enclosed)
		}
		return g.take(length, g.bond)
	case g.listed:
		return slot{}
	}
	length := g.wordLength(rest)
	if after := g.text[g.at+length : lineEnd(g.text, g.at+length)]; g.lines > 0 && g.tag == "" && strings.Trim(after, " \t\r*_~`\"',.}") != "" {
		return slot{} // a new sentence or statement
	}
	return g.take(length, g.bond)
}

// contentLength measures an element's text, or is zero if the element is not closed after it.
func contentLength(text string, cdata bool) int {
	if cdata {
		return max(0, strings.Index(text, cdataEnd))
	}
	return max(0, strings.Index(text[:lineEndAfterText(text)], "</"))
}

// lineEndAfterText is the end of the first line, with the closing tag if that begins the next.
func lineEndAfterText(text string) int {
	return min(len(text), blankSet.after(text, lineEnd(text, 0))+len("</"))
}

var endsWordSet = setOf(" \t\r\n\"'`<>\\")

func (g *gapReader) wordLength(text string) int {
	length := 0
	for length < len(text) && !endsWordSet[text[length]] && (text[length] != '|' || !g.inRow) {
		length++
	}
	word := cutAtUnspacedText(text[:length])
	if !g.marked {
		return len(word)
	}
	word, _, _ = strings.Cut(word, "[/")
	// Emphasis may close before the sentence's punctuation.
	if bare := strings.TrimRight(word, ".,;"); emphasisSet.at(bare, len(bare)-1) && emphasisSet.at(g.text, g.at-1) {
		return len(strings.TrimRight(bare, "*_~"))
	}
	return len(word)
}

func (g *gapReader) take(length int, b bond) slot {
	g.start, g.end, g.bond = g.at, g.at+length, b
	return g.slot
}
