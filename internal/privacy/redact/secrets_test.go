package redact

import (
	"math/rand/v2"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"testing"
)

// sample writes a random printable text that an expression matches.
func sample(re *syntax.Regexp, random *rand.Rand) string {
	times := 1
	switch re.Op {
	case syntax.OpLiteral:
		return string(re.Rune)
	case syntax.OpCharClass:
		for range 1000 {
			c := rune(' ' + random.IntN(95))
			for i := 0; i < len(re.Rune); i += 2 {
				if re.Rune[i] <= c && c <= re.Rune[i+1] {
					return string(c)
				}
			}
		}
		return string(re.Rune[0])
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return "."
	case syntax.OpAlternate:
		return sample(re.Sub[random.IntN(len(re.Sub))], random)
	case syntax.OpStar, syntax.OpQuest:
		times = random.IntN(2)
	case syntax.OpPlus:
		times = 1 + random.IntN(20)
	case syntax.OpRepeat:
		if times = re.Min + random.IntN(20); re.Max >= 0 {
			times = min(times, re.Max)
		}
	}
	var b strings.Builder
	for range times {
		for _, sub := range re.Sub {
			b.WriteString(sample(sub, random))
		}
	}
	return b.String()
}

// Windows, gates and changed delimiters must lose nothing that the published
// expression finds in the whole text.
func TestEveryPublishedRuleStillFindsItsSecrets(t *testing.T) {
	published, err := readGitleaks()
	rules, _ := loadSecretRules()
	if err != nil || len(published) < 200 {
		t.Fatalf("%d rules, %v", len(published), err)
	}
	random, padding := rand.New(rand.NewPCG(1, 1)), strings.Repeat("and so on ", 8)
	for _, g := range published {
		re := regexp.MustCompile(g.Regex)
		tree, _ := syntax.Parse(g.Regex, syntax.Perl)
		adapted := rules.all[slices.IndexFunc(rules.all, func(r *secretRule) bool { return r.id == g.ID })]
		tried := 0
		for attempt := 0; attempt < 100 && tried < 3; attempt++ {
			text := sample(tree, random)
			if !slices.ContainsFunc(g.Keywords, func(k string) bool { return strings.Contains(strings.ToLower(text), k) }) {
				text = g.Keywords[0] + " " + text
			}
			text = padding + text + " " + padding
			m := re.FindStringSubmatchIndex(text)
			if m == nil {
				continue
			}
			for _, want := range adapted.judge(nil, text, 0, m) {
				tried++
				if found := merge(rules.find(text, fold(text))); len(outside(want, found)) > 0 {
					t.Errorf("%s: found %q, want %q", g.ID, bracket(text, found), text[want.Start:want.End])
				}
			}
		}
		if tried == 0 {
			t.Errorf("%s: no sample is a secret", g.ID)
		}
	}
	for _, rule := range rules.all {
		rule.compile()
	}
}
