package redact

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const someRules = `# Ours
[words customer]
Acme Corp  # the big one
"Müller, Schmidt"
tom
北京银行

[patterns EMPLOYEE]
\bE\d{6}\b
badge #(?P<value>\d+)

[allow]
help@example.org
@example.net
10.0.0.1
`

func TestRules(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(someRules)
	for name, file := range map[string]string{
		"plain": someRules, "Windows": "\uFEFF" + strings.ReplaceAll(someRules, "\n", " \r\n\r\n  "), "UTF-16": utf16,
	} {
		r := newRedactor(t, file)
		for _, want := range []string{
			"«ACME\ncorp», «MÜLLER, Schmidt» and get«Tom»Id, not tomato or atom", "在«北京银行»开户", `C:\\«tom»\\x and C:«\tom»`, `a\n«Tom»`,
			"a  --  «acme_corp», «Acme-Corp»_id, «Acme \r\n\t Corp»  «tom», not Acme, Corp",
			"«E123456» has badge #«42»", "Help@example.org, x@example.net, «x@notexample.net», 10.0.0.1, «10.0.0.10»",
		} {
			text := unmark.Replace(want)
			if got := bracket(text, r.Find(text)); got != want {
				t.Errorf("%s: got %q, want %q", name, got, want)
			}
		}
		if a, b := r.Text("Acme Corp"), r.Text("ACME CORP"); a != b || !strings.HasPrefix(a, "CUSTOMER_") {
			t.Errorf("%s: %s and %s", name, a, b)
		}
	}
}

func TestRulesThatNeverMatchAreNamedByLine(t *testing.T) {
	r := newRedactor(t, "[words]\nInitech #big one\n[words]\ntom\nann\nuser\n[patterns]\n^E\\d{6}$\n/E\\d+/\nE\\d{6}")
	counts := map[string]int{}
	r.Counting(counts).Text("Initech: Tom is E123456, tom is a@example.org")
	got := r.rules.Unmatched()
	want := []string{"line 1: no word of this list", "line 3: 2 of this list's 3 words never matched (line 5, 6)", "line 8: the pattern", "line 9: the pattern"}
	if len(got) != len(want) || counts["REDACTED"] != 3 || counts[Email] != 1 {
		t.Fatalf("got %q and %v", got, counts)
	}
	for i := range want {
		if !strings.Contains(got[i], want[i]) || strings.Contains(strings.ToLower(got[i]), "initech") {
			t.Errorf("got %q, want %q", got[i], want[i])
		}
	}
}

func TestTheExampleFileIsValid(t *testing.T) {
	if rules, err := LoadRules("../../../testdata/redact/rules.txt"); err != nil || len(rules.entries) != 3 || len(rules.patterns) != 2 {
		t.Errorf("got %+v, %v", rules, err)
	}
}

func TestRulesErrorsNameTheLineAndNoEntry(t *testing.T) {
	for file, want := range map[string]string{
		"Hidden":                      "line 1: a rule needs a heading",
		"[words]\n\n[alow]":           "line 3: unknown heading",
		"[words]\nx\n[allow\nHidden":  "line 3: this is not a heading",
		"[words 1st]":                 "line 1: a name has",
		"[words]\nHidden, Other":      "line 2: give one entry a line",
		"[words]\nHidden\xfc":         "line 2: this is not UTF-8",
		"[patterns]\n(?<=Hidden)x":    "line 2: the pattern is not in RE2 syntax",
		"[patterns]\n(Hidden)?":       "line 2: the pattern matches empty text",
		"# nothing\n[words]\n[allow]": "has no rules",
	} {
		_, err := LoadRules(rulesFile(t, file))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "Hidden") {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}
