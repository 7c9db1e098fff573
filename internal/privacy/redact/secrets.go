package redact

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
)

// secretRule is a regular expression that runs only around its keywords.
type secretRule struct {
	id       string
	pattern  string
	keywords []string
	anchored bool                   // a match starts at the keyword
	labelled bool                   // a match is mostly label, so its group is the secret however short
	group    int                    // or zero for the first that matched
	entropy  float64                // bits a character, below which it is an example
	loose    bool                   // no sign of assignment need follow the label closely
	read     func(statement) string // the part of the value that is secret, if any
	accept   func(match, secret string) bool

	// Most rules never see their keyword, so each is compiled on first use.
	once sync.Once
	re   *regexp.Regexp
	gate run
	word bool // but for its delimiter, a match is all one run of the gate's bytes
}

func (r *secretRule) compile() {
	r.once.Do(func() {
		pattern := r.pattern
		if r.anchored {
			pattern = `\A(?:` + pattern + `)`
		}
		// A test compiles every rule, so neither can fail.
		r.re = regexp.MustCompile(pattern)
		tree, _ := syntax.Parse(strings.TrimSuffix(r.pattern, proseDelimiter), syntax.Perl)
		r.gate, r.word = requiredRun(tree), !spanned(tree).set[' ']
	})
}

type secretRules struct {
	all       []*secretRule
	keywords  *keywordIndex
	byKeyword [][]int
	names     []string // by keyword: itself, if it is a word of meanings

	generic        *secretRule
	withoutGeneric bool
}

var loadSecretRules = sync.OnceValues(func() (*secretRules, error) {
	maintained, err := gitleaksRules()
	if err != nil {
		return nil, fmt.Errorf("the built-in secret rules: %w", err)
	}
	s := &secretRules{all: append(ownRules(), maintained...)}
	var keywords []string
	ids := map[string]int{}
	idOf := func(keyword string) int {
		if _, known := ids[keyword]; !known {
			ids[keyword] = len(s.byKeyword)
			s.byKeyword, s.names = append(s.byKeyword, nil), append(s.names, "")
			keywords = append(keywords, keyword)
		}
		return ids[keyword]
	}
	for i, rule := range s.all {
		for _, keyword := range rule.keywords {
			id := idOf(keyword)
			s.byKeyword[id] = append(s.byKeyword[id], i)
		}
		if rule.id == genericRule {
			s.generic = rule
		}
	}
	for _, word := range slices.Sorted(maps.Keys(meanings)) {
		id := idOf(word)
		s.names[id] = word
	}
	s.keywords = newKeywordIndex(keywords)
	return s, nil
})

// How far around a keyword a rule looks. The window grows to hold a whole token.
const (
	windowBefore = 64
	windowAfter  = 256
	labelReach   = 48 // from a label to its value
	maxSecret    = 16 << 10
)

var tokenSet = setOf(letterChars + digitChars + "+/=_.~-")

func (s *secretRules) find(text string, lower []byte) []Finding {
	found := findPrivateKeys(text, len(text))
	var room [256]int32                                        // spares most texts an allocation
	searched := append(room[:0], make([]int32, len(s.all))...) // by rule: a keyword before this has had its window
	labelled := labelledValues{text: text, generic: s.generic}
	for hit := range s.keywords.in(lower) {
		if word := s.names[hit.id]; word != "" {
			found = labelled.at(found, word, hit.start)
		}
		for _, i := range s.byKeyword[hit.id] {
			rule := s.all[i]
			if hit.start < int(searched[i]) || s.withoutGeneric && rule == s.generic {
				continue
			}
			rule.compile()
			var done int
			switch {
			case rule.anchored:
				found, done = rule.findAt(found, text, hit)
			case rule.word && hit.end-hit.start <= len("test_"): // a longer keyword may be the vendor's name, nearby
				found, done = rule.findInWord(found, text, hit)
			default:
				found, done = rule.findAround(found, text, hit)
			}
			searched[i] = int32(done)
		}
	}
	return found
}

func (r *secretRule) findAt(found []Finding, text string, hit hit) ([]Finding, int) {
	if r.labelled && !r.loose && !couldAssign(text, hit.end) || !r.gate.in(text[hit.start:min(len(text), hit.end+labelReach+r.gate.length)]) {
		return found, 0
	}
	window := text[hit.start:min(len(text), hit.start+maxSecret)]
	m := r.re.FindStringSubmatchIndex(window)
	if m == nil {
		return found, 0
	}
	// Only a long match is passed over, since a short one that was refused may hold another.
	return r.judge(found, text, hit.start, m), hit.start + max(0, m[1]-windowAfter)
}

// couldAssign spares the expression the many labels that have no value after them.
func couldAssign(text string, from int) bool {
	near := text[from:min(len(text), from+24)]
	return strings.ContainsAny(near, "=:>,|") || strings.Contains(near, " is ") || strings.Contains(near, " was ")
}

func (r *secretRule) findInWord(found []Finding, text string, hit hit) ([]Finding, int) {
	start, end := r.gate.set.before(text, hit.start, maxSecret), r.gate.set.after(text, hit.start)
	if end-start >= r.gate.length {
		found = r.findAll(found, text, max(0, start-1), min(len(text), end+1))
	}
	return found, end
}

func (r *secretRule) findAll(found []Finding, text string, start, end int) []Finding {
	for _, m := range r.re.FindAllStringSubmatchIndex(text[start:end], -1) {
		found = r.judge(found, text, start, m)
	}
	return found
}

func (r *secretRule) findAround(found []Finding, text string, hit hit) ([]Finding, int) {
	start := tokenSet.before(text, max(0, hit.start-windowBefore), windowAfter)
	end := min(len(text), hit.end+windowAfter)
	if !r.gate.in(text[start:min(len(text), end+r.gate.length)]) {
		return found, 0
	}
	// Twice the reach, so that the keywords in the first half need no window of their own.
	end = tokenSet.after(text, min(len(text), end+windowAfter))
	found = r.findAll(found, text, start, end)
	if end == len(text) {
		return found, end
	}
	return found, end - windowAfter
}

// judge adds the secret of a match, whose indexes count from offset.
func (r *secretRule) judge(found []Finding, text string, offset int, m []int) []Finding {
	start, end := m[0], m[1]
	for g := max(1, r.group); 2*g < len(m); g++ {
		if size := m[2*g+1] - m[2*g]; size > 0 {
			// Some rules use a group only to repeat a part of the secret.
			if r.labelled || 2*size >= end-start {
				start, end = m[2*g], m[2*g+1]
			}
			break
		}
	}
	// A full stop ends the sentence, and a secret needs one stand-in wherever it is.
	secret := strings.TrimRight(text[offset+start:offset+end], ".")
	if r.read != nil {
		secret = r.read(statement{text[:offset+m[0]], text[offset+m[0] : offset+start], text[offset+start : offset+end], text[offset+end:]})
	}
	floor := r.entropy
	if len(secret) >= 24 {
		floor = min(floor, 3) // random hex often has less than 3.5
	}
	if secret == "" || entropy(secret) < floor || r.accept != nil && !r.accept(text[offset+m[0]:offset+m[1]], secret) {
		return found
	}
	return append(found, Finding{Secret, offset + start, offset + start + len(secret)})
}

func entropy(s string) (bits float64) {
	var counts [256]int
	for i := range len(s) {
		counts[s[i]]++
	}
	for _, n := range counts {
		if n > 0 {
			p := float64(n) / float64(len(s))
			bits -= p * math.Log2(p)
		}
	}
	return bits
}
