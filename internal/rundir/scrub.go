package rundir

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/privacy/redact"
)

// Redacted stands where a secret was taken out.
const Redacted = "REDACTED"

const (
	quoted   = `"(?:\\.|[^"\\])*"|'[^']*'`
	word     = `(?:` + quoted + `|\\.|\S)+` // as a shell reads it
	between  = `(?:\s*\n\s*- |[\s,\\]+)`    // two arguments, in a shell, JSON or YAML
	argument = `(?:"[^-](?:\\.|[^"\\])*"|'[^-][^']*'|["']?[^-\s"',\\])(?:\\.|[^\s,]|,[^\s"'])*`
	toValue  = `(?:=|\\?["']?` + between + `)`
)

// Each of these keeps its first group and loses the rest.
var secretForms = []*regexp.Regexp{
	regexp.MustCompile(`(://[^\s?]*\?)\S+`),
	// A header's value runs to its closing quote, whatever the header is called.
	regexp.MustCompile(`((?:^|\W)(?:-[a-zA-Z]{0,4}H|--(?:proxy-)?headers?)` + toValue + `?\\?"[\w-]+\s*[:=]\s*)(?:\\[^"]|[^"\\\n])+`),
	regexp.MustCompile(`((?:^|\W)(?:-[a-zA-Z]{0,4}H|--(?:proxy-)?headers?)` + toValue + `?'[\w-]+\s*[:=]\s*)[^'\n]+`),
	regexp.MustCompile(`((?:^|\W)(?:-[a-zA-Z]{0,4}H|--(?:proxy-)?headers?)` + toValue + `?[\w-]+[:=] ?)[^\s/]\S*`),
	regexp.MustCompile(`(?i)((?:authorization|cookie)\\?["']?\s*[=:]\s*\\?["']?)[^"'\n]+`),
	regexp.MustCompile(`(\s-[a-zA-Z]{0,4}b\s+\\?["'][\w.-]+=)[^"'\n]+`), // curl's cookies
	regexp.MustCompile(`(\s-[a-zA-Z]{0,4}b\s+[\w.-]+=)\S+`),
	regexp.MustCompile(`(?i)(\bbearer\s+)` + word),
	// Keys that announce themselves.
	regexp.MustCompile(`()\b(?:hf_[A-Za-z0-9]{20,}|(?:sk|nvapi)-[\w-]{16,}|gh[pousr]_\w{20,})`),
}

var (
	urlUser = regexp.MustCompile(`://[^/\s]*@`)
	// A login is name:password after a flag. Docker's -u 1000:1000 is none.
	login = regexp.MustCompile(`((?:^|[^\w-])(?:-[a-zA-Z]{0,4}[uU]|-a|--(?:proxy-)?user)` + toValue + `|(?:^|\s)-u)` +
		`(?:("[^\s":]*:)(?:\\.|[^"\\])+|('[^\s':]*:)[^']+|([^\s"':]*:)` + word + `)`)
	dockerUser = regexp.MustCompile(`[\s="']\d+:\d+$`)

	// These find a name, and the expressions after them its value.
	assignment = regexp.MustCompile(`([\w.-]+)\\?["']?\s*[=:]\s*`)
	flag       = regexp.MustCompile(`(?:^|[^\w-])(--?[\w.-]+)\\?["']?` + between)
	oneValue   = regexp.MustCompile(`^(?:\[[^\]]*\]|\\".*?\\"|(?:` + quoted + `)\B|(?:(?i:basic|bearer|token) )?` + word + `)`)
	// vLLM's --api-key takes several.
	arguments = regexp.MustCompile(`^(?:-[^-\s]\S{2,}|` + argument + `)(?:` + between + argument + `)*`)
)

// Scrub takes out of a label the credentials that a pasted command or URL can
// hold. A label is read by people only, so in doubt it loses too much.
func Scrub(label string) string {
	label = urlUser.ReplaceAllString(label, "://"+Redacted+"@")
	for _, form := range secretForms {
		label = form.ReplaceAllString(label, "${1}"+Redacted)
	}
	label = login.ReplaceAllStringFunc(label, func(match string) string {
		if dockerUser.MatchString(match) {
			return match
		}
		return login.ReplaceAllString(match, "${1}${2}${3}${4}"+Redacted)
	})
	label = scrubNamed(scrubNamed(label, flag, arguments), assignment, oneValue)
	found, err := redact.Credentials(label)
	if err != nil {
		return Redacted
	}
	for _, f := range slices.Backward(found) {
		label = label[:f.Start] + Redacted + label[f.End:]
	}
	return label
}

// ScrubLabel is Scrub for a label whose name may say that all of it is secret.
func ScrubLabel(name, value string) string {
	if isSecret(strings.TrimSpace(name), value) {
		return Redacted
	}
	return Scrub(value)
}

// scrubNamed takes out each value that follows the name of a secret.
func scrubNamed(text string, names, values *regexp.Regexp) string {
	var out strings.Builder
	for {
		m := names.FindStringSubmatchIndex(text)
		if m == nil {
			return out.String() + text
		}
		name, rest := text[m[2]:m[3]], text[m[1]:]
		out.WriteString(text[:m[1]])
		value := values.FindString(rest)
		if value != "" && !strings.HasPrefix(value, Redacted) && isSecret(name, value) {
			out.WriteString(Redacted)
			rest = rest[len(value):]
		}
		text = rest
	}
}

var (
	nameWord = regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`)
	// A word of a name, as in DB_PASS and PGPASSWORD.
	passwordWord = regexp.MustCompile(`^(?:.*(?:passw(?:or)?ds?|passphrase|passcode|secrets?|pwd)|(?:db|pg|ssh|store|key|require|admin|root)pass|pw)$`)
	keyWord      = regexp.MustCompile(`^(?:.*(?:keys?|token|credentials?|auth|authorization|cookies?)|tokens|pass|creds?|pat|jwt|pin|sas|sig|signature|dsn)$`)
	// A name that ends in one of these is about a secret, or about another kind of token.
	describingWords = strings.Fields("file path dir config details method type mode backend parser template")
	amount          = regexp.MustCompile(`(?i)^["']?(?:-?[\d.]{1,9}[kmg]?|true|false|none|null|auto)(?:$|[\s"',}\]])`)
)

// isSecret reports whether a name says that its value is a credential.
func isSecret(name, value string) bool {
	words := nameWord.FindAllString(name, -1)
	for i := range words {
		words[i] = strings.ToLower(words[i])
	}
	if len(words) == 0 || slices.Contains(describingWords, words[len(words)-1]) {
		return false
	}
	last := words[len(words)-1]
	if slices.ContainsFunc(words, passwordWord.MatchString) || keyWord.MatchString(last) && last != "tokens" {
		return true
	}
	// Not --long-prefill-token-threshold 2048.
	return slices.ContainsFunc(words, keyWord.MatchString) && !IsAmount(value)
}

// IsAmount reports whether a value is a short number or a switch, such as a count of tokens is.
func IsAmount(value string) bool { return amount.MatchString(value) }
