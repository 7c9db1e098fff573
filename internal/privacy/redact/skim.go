package redact

import "strings"

// fillers stand between a name and its value in code and in markup: types, the
// prefixes of strings, and fields that only wrap a value.
var fillers = wordSet("str string secretstr optional b r u s v type value default basic bearer token is was")

// prepositions begin a remark on whose password it is.
var prepositions = wordSet("for to of on at")

// layoutTags, unlike a document's own elements, say nothing of what they hold.
var layoutTags = wordSet("p div br pre samp td th dt dd label")

var (
	skippedSet  = setOf(" \t\r\b\f!\"#&'()*+,-./:;<=>@[\\]^_`{|}~")
	skimEndsSet = setOf(" \t\r\n\"'`<>\\")
)

const (
	maxSkimmedWords = 6
	maxSkimmedLines = 2
)

// A skimmer passes over whatever is no word, for the markup that a gapReader
// does not know. So the value that it finds must look like a password.
type skimmer struct {
	text         string
	at           int
	signed       bool // a sign of assignment was passed, and no end of a field since
	inRemark     bool
	lines, words int
}

// skimmedSlot finds the first word after a name that is neither markup nor a filler.
func skimmedSlot(text string, n name) slot {
	s := skimmer{text: text[:min(len(text), n.end+maxGap)], at: n.end}
	for ; s.words <= maxSkimmedWords && s.skipMarks(); s.words++ {
		word := s.text[s.at:letters.after(s.text, s.at)]
		next, lower := byteAt(s.text, s.at+len(word)), strings.ToLower(word)
		command := word != "" && (next == '{' || next == ' ' && strings.IndexByte(`\!&`, s.text[s.at-1]) >= 0) // LaTeX's, RTF's or YAML's
		switch {
		case lower == "is", lower == "was":
			s.signed, s.inRemark = true, false
		case s.inRemark:
			word = s.text[s.at:remarkSet.after(s.text, s.at)]
		case s.words == 0 && next == ' ' && prepositions[lower]:
			s.inRemark = true
		case !command && (!fillers[lower] || !skimEndsSet[next] && strings.IndexByte(":=[]", next) < 0):
			return s.value()
		}
		s.at += len(word)
	}
	return slot{}
}

var remarkSet = setOf(letterChars + digitChars + "_.@-")

// skipMarks reports whether a word follows that may still belong to the name.
func (s *skimmer) skipMarks() bool {
	for s.at < len(s.text) && s.lines <= maxSkimmedLines {
		c, rest := s.text[s.at], s.text[s.at:]
		if tag, end := tagAt(s.text, s.at); tag != "" {
			if bare := strings.TrimPrefix(tag, "/"); inlineTags[bare] || layoutTags[bare] {
				s.at = end
				continue
			}
		}
		switch {
		case strings.HasPrefix(rest, "<!--") && strings.Contains(rest, "-->"):
			s.at += strings.Index(rest, "-->") + len("--")
		case c == '\n':
			s.lines, s.inRemark = s.lines+1, false
		case c == '.' && blankSet.at(rest, 1), c == '/' && alnum.at(rest, 1), !skippedSet[c]:
			return alnum[c] // and not the end of a sentence, or a path
		case c == ':', c == '=', strings.HasPrefix(rest, "<-"):
			s.signed, s.inRemark = true, false
		case (c == ',' || c == ';') && strings.TrimSpace(rest[1:lineEnd(rest, 0)]) == "":
			return false // an item of a list, or a statement
		case c == ',', c == ';':
			s.signed, s.inRemark = false, false
		}
		s.at++
	}
	return false
}

func (s *skimmer) value() slot {
	end := s.at
	for end < len(s.text) && !skimEndsSet[s.text[end]] {
		end++
	}
	word, _, _ := strings.Cut(s.text[s.at:end], "](")
	word = strings.TrimRight(word, ")]}|*_~=,.;")
	after := strings.TrimLeft(s.text[end:lineEnd(s.text, end)], "\"' \t")
	before := s.text[s.at-1]
	switch {
	case strings.ContainsAny(word, "=([{") || strings.IndexAny(after, ":=") == 0, // the next field, or code
		strings.IndexByte("._-*&@", before) >= 0 && !emphasisSet.at(s.text, s.at+len(word)), // a member, a flag or a pointer
		s.lines > 0 && (alnum.at(after, 0) || byteAt(after, 0) == '{'):
		return slot{}
	case s.lines == 0 && s.signed && (quoteSet[before] || before == '>' || emphasisSet[before]):
		return slot{start: s.at, end: s.at + len(word), bond: hinted, marked: true}
	}
	return slot{start: s.at, end: s.at + len(word), bond: spaced, marked: true}
}
