package redact

import (
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/zricethezav/gitleaks/v8/config"
)

type gitleaksRule struct {
	ID          string
	Regex       string
	Path        string
	SecretGroup int
	Entropy     float64
	Keywords    []string
	Allowlists  []struct {
		RegexTarget string
		Regexes     []string
		Stopwords   []string
	}
}

// How gitleaks' generated rules begin and end.
const (
	anyLabelStart = `[\w.-]{0,50}?`
	codeDelimiter = `(?:[\x60'"\s;]|\\[nr]|$)`
	genericRule   = "generic-api-key"
)

// In prose and URLs, any punctuation can follow a secret.
const proseDelimiter = `(?:[^\w-]|$)`

func readGitleaks() ([]gitleaksRule, error) {
	var file struct{ Rules []gitleaksRule }
	err := toml.Unmarshal([]byte(config.DefaultConfig), &file)
	// A rule for files of one name has nothing to go by here. Private keys are
	// found with or without their last line, which gitleaks needs.
	return slices.DeleteFunc(file.Rules, func(g gitleaksRule) bool { return g.Path != "" || g.ID == "private-key" }), err
}

// gitleaksRules adapts rules that were written for source code. Their exceptions
// for well-known examples are left out: a miss costs more here than a false alarm.
func gitleaksRules() ([]*secretRule, error) {
	published, err := readGitleaks()
	rules := make([]*secretRule, len(published))
	for i, g := range published {
		r := &secretRule{
			id: g.ID, keywords: g.Keywords, group: g.SecretGroup, entropy: g.Entropy,
			pattern:  strings.ReplaceAll(g.Regex, anyLabelStart, ""),
			labelled: strings.Contains(g.Regex, anyLabelStart) || strings.HasPrefix(g.ID, "curl-"),
		}
		r.accept = func(_, secret string) bool { return !nameSet.all(secret) || !strings.Contains(secret, ".") } // s.someLongFieldName
		delimiter := proseDelimiter
		if g.ID == genericRule {
			r.anchored, r.accept, delimiter = true, genericExceptions(g), `(?:[\x60'"\s;&,)}<\\]|$)`
		}
		r.pattern = strings.ReplaceAll(r.pattern, codeDelimiter, delimiter)
		rules[i] = r
	}
	return rules, err
}

var nameSet = setOf(letterChars + "_.-")

// genericExceptions keeps the rule for any "key = value" away from ordinary code.
func genericExceptions(g gitleaksRule) func(match, secret string) bool {
	var stopwords []string
	var innocent []*regexp.Regexp
	for _, list := range g.Allowlists {
		stopwords = append(stopwords, list.Stopwords...)
		if list.RegexTarget == "match" {
			for _, pattern := range list.Regexes {
				innocent = append(innocent, regexp.MustCompile(pattern))
			}
		}
	}
	return func(match, secret string) bool {
		if nameSet.all(secret) {
			return false
		}
		// A long random value spells a short word now and then.
		if len(secret) < 24 || len(digits.only(secret)) < 4 || strings.Contains(secret, ".") {
			lower := strings.ToLower(secret)
			if slices.ContainsFunc(stopwords, func(w string) bool { return strings.Contains(lower, w) }) {
				return false
			}
		}
		label := match[:strings.LastIndex(match, secret)]
		return !slices.ContainsFunc(innocent, func(re *regexp.Regexp) bool { return re.MatchString(label) })
	}
}
