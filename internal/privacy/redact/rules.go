package redact

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/coregx/ahocorasick"

	"github.com/tokentape/tokentape/internal/storage/textfile"
)

// Rules are a user's own patterns, word lists and allow-list.
type Rules struct {
	patterns []userPattern
	words    *ahocorasick.Automaton
	entries  []*entry        // of the words, in the automaton's order
	allow    map[string]bool // folded
	domains  []string        // allowed, each with its "@"
}

type userPattern struct {
	*entry
	re *regexp.Regexp
}

const maxLabel = 32

// LoadRules reads a rules file, which docs/redaction.md describes. Its errors
// never quote an entry, since those are what must not get out.
func LoadRules(path string) (*Rules, error) {
	lines, err := textfile.Lines(path)
	if err != nil {
		// Not wrapped: a caller would take it for trouble with its own files.
		return nil, errors.New("rules file: " + err.Error())
	}
	p := rulesParser{
		rules:   Rules{allow: map[string]bool{}},
		listed:  map[string]bool{},
		heading: regexp.MustCompile(`^\[\s*(\pL+)(?:[\s:.]+([^\[\]]*?))?\s*\][,;\s]*$`),
		comment: regexp.MustCompile(`(?:^|\s)#(?:\s.*)?$|^#.*`),
	}
	for i, line := range lines {
		p.line = i + 1
		if err := p.read(line); err != nil {
			return nil, fmt.Errorf("rules file: %s line %d: %w", path, i+1, err)
		}
	}
	if len(p.words)+len(p.rules.patterns)+len(p.rules.allow)+len(p.rules.domains) == 0 {
		return nil, fmt.Errorf("rules file: %s has no rules; add some under [words NAME], [patterns NAME] or [allow]", path)
	}
	if len(p.words) > 0 {
		p.rules.words, err = ahocorasick.NewBuilder().AddStrings(p.words).Build()
	}
	return &p.rules, err
}

type rulesParser struct {
	rules             Rules
	words             []string
	listed            map[string]bool
	heading, comment  *regexp.Regexp
	section, kind     string
	line, sectionLine int
}

func (p *rulesParser) read(line string) error {
	line = strings.TrimSpace(p.comment.ReplaceAllString(strings.TrimSpace(line), ""))
	if m := p.heading.FindStringSubmatch(line); m != nil {
		return p.begin(strings.TrimSuffix(strings.ToLower(m[1]), "s"), m[2])
	}
	if strings.Trim(line, ",;\t ") == "" {
		return nil
	}
	if p.section == "pattern" {
		return p.addPattern(line)
	}
	entry, quoted := listEntry(line)
	phrase := strings.TrimSpace(joinWords([]byte(entry)).text)
	switch {
	case p.section == "":
		return errors.New("a rule needs a heading above it: [words NAME], [patterns NAME] or [allow]")
	case line[0] == '[' || line[len(line)-1] == ']':
		return errors.New("this is not a heading, such as [words NAME]; if it is an entry, put it in quotes")
	case entry == "":
	case !quoted && strings.ContainsAny(strings.TrimRight(line, ",;\t "), ",;\t"):
		return errors.New("give one entry a line; if this is one entry, put it in quotes")
	case p.section == "allow" && entry[0] == '@':
		p.rules.domains = append(p.rules.domains, entry)
	case p.section == "allow":
		p.rules.allow[entry] = true
	case phrase == "":
		return errors.New("a word needs more than hyphens and underscores")
	case !p.listed[phrase]:
		p.listed[phrase] = true
		p.words, p.rules.entries = append(p.words, phrase), append(p.rules.entries, p.entry())
	}
	return nil
}

func (p *rulesParser) entry() *entry {
	return &entry{kind: p.kind, line: p.line, heading: p.sectionLine}
}

// listEntry reads an entry as a list in a program or a spreadsheet would have it.
func listEntry(line string) (entry string, quoted bool) {
	line = strings.TrimRight(line, ",;\t ")
	for _, quotes := range []string{`""`, `''`, "“”"} {
		open, size := utf8.DecodeRuneInString(quotes)
		if inner, ok := strings.CutPrefix(line, string(open)); ok && strings.HasSuffix(inner, quotes[size:]) {
			line, quoted = strings.TrimSuffix(inner, quotes[size:]), true
		}
	}
	return strings.Join(strings.Fields(string(fold(decode(line).text))), " "), quoted
}

func (p *rulesParser) begin(section, name string) error {
	name = strings.ToUpper(strings.Join(strings.FieldsFunc(name, func(r rune) bool { return r == ' ' || r == '-' }), "_"))
	switch {
	case section != "word" && section != "pattern" && section != "allow":
		return errors.New("unknown heading; use [words NAME], [patterns NAME] or [allow]")
	case name != "" && (!labelSet.all(name) || !upperSet[name[0]] || len(name) > maxLabel):
		return fmt.Errorf("a name has up to %d letters, digits and underscores, and starts with a letter", maxLabel)
	}
	p.section, p.kind, p.sectionLine = section, cmp.Or(name, "REDACTED"), p.line
	return nil
}

func (p *rulesParser) addPattern(pattern string) error {
	re, err := regexp.Compile("(?m)" + pattern)
	var invalid *syntax.Error
	switch {
	case errors.As(err, &invalid):
		return fmt.Errorf("the pattern is not in RE2 syntax, which has no look-around or back-references: %s", invalid.Code)
	case err != nil:
		return err
	case re.MatchString(""):
		return errors.New("the pattern matches empty text; use + where it has * or ?")
	}
	p.rules.patterns = append(p.rules.patterns, userPattern{p.entry(), re})
	return nil
}

func (r *Rules) find(found []Finding, text string, lower []byte) []Finding {
	matches := matchLog{text: text}
	for _, p := range r.patterns {
		group := max(0, p.re.SubexpIndex("value"))
		for _, m := range p.re.FindAllStringSubmatchIndex(text, -1) {
			if start, end := m[2*group], m[2*group+1]; end > start {
				found = append(found, matches.note(p.entry, start, end))
			}
		}
	}
	return r.findWords(found, text, lower)
}

func (r *Rules) findWords(found []Finding, text string, lower []byte) []Finding {
	if r.words == nil {
		return found
	}
	joined, matches := joinWords(lower), matchLog{text: text}
	for _, m := range r.words.FindAllOverlapping([]byte(joined.text)) {
		if f := joined.toSource([]Finding{{Start: m.Start, End: m.End}})[0]; wordEdge(text, f.Start) && wordEdge(text, f.End) {
			found = append(found, matches.note(r.entries[m.PatternID], f.Start, f.End))
		}
	}
	return found
}

var betweenWords = setOf(" \t\n\v\f\r_-")

// joinWords puts one space for each run of white space, underscores and hyphens,
// since a phrase may be wrapped, or be part of a name.
func joinWords(text []byte) view {
	out := make([]byte, 0, len(text))
	var marks []mark
	for i := 0; i < len(text); i++ {
		if !betweenWords[text[i]] {
			out = append(out, text[i])
			continue
		}
		first := i
		for i+1 < len(text) && betweenWords[text[i+1]] {
			i++
		}
		out = append(out, ' ')
		if i > first {
			marks = append(marks, mark{view: len(out), source: i + 1})
		}
	}
	return view{string(out), marks}
}

// wordEdge reports whether a word can start or end at i. It can inside names
// such as getAcmeOrder and acme2, and anywhere in a script that has no spaces.
func wordEdge(text string, i int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:i])
	after, _ := utf8.DecodeRuneInString(text[i:])
	inWord := func(r rune) bool { return unicode.IsLetter(r) && !isUnspaced(r) }
	if unicode.IsDigit(before) && unicode.IsDigit(after) {
		return false
	}
	return !inWord(before) || !inWord(after) || unicode.IsLower(before) && unicode.IsUpper(after)
}

// allowed returns the findings that are on the allow-list.
func (r *Rules) allowed(text string, found []Finding) (allowed []Finding) {
	if len(r.allow)+len(r.domains) == 0 {
		return nil
	}
	for _, f := range found {
		value := string(fold(text[f.Start:f.End]))
		if r.allow[value] || f.Type == Email && slices.ContainsFunc(r.domains, func(d string) bool { return strings.HasSuffix(value, d) }) {
			allowed = append(allowed, f)
		}
	}
	return allowed
}
