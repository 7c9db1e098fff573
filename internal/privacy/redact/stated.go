package redact

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// statement is a labelled value and the text around it. The label runs up to
// the value, so it ends with the opening quote if there is one.
type statement struct{ before, label, value, after string }

const passwordMarks = digitChars + "!@#$%^*"

func (s statement) quoted() bool { return strings.ContainsAny(s.label[len(s.label)-1:], "\"'`") }

// secret is the value without what surrounds it, or nothing for a placeholder.
func (s statement) secret() string {
	// A full stop ends the sentence, and a secret needs one stand-in wherever it is.
	value := strings.TrimRight(s.value, ".")
	if !s.quoted() {
		value = trimUnquoted(value)
	} else if value != strings.TrimSpace(value) || strings.IndexAny(value, ",)+") == 0 {
		return "" // in "password=" + x + "&", the quotes are around code
	}
	expansion := strings.HasPrefix(value, "$(") || strings.HasPrefix(value, "{{") || strings.HasPrefix(value, "${")
	if isPlaceholder(value) || value == "!!str" || !s.quoted() && (len(value) < minStated || expansion) {
		return ""
	}
	return value
}

// trimUnquoted leaves out what follows a value with no space between them.
func trimUnquoted(value string) string {
	value = cutAtNextField(cutAtUnspacedText(value))
	for {
		value = strings.TrimRight(value, ".,;")
		if !endsInStrayBracket(value) {
			return value
		}
		value = value[:len(value)-1]
	}
}

// cutAtNextField leaves out the next field of a query, a connection string or an object, or a call.
func cutAtNextField(value string) string {
	for i := minStated; i < len(value); i++ {
		if strings.IndexByte("&;,", value[i]) < 0 {
			continue
		}
		end := nameSet.after(value, i+1)
		assigned := byteAt(value, end) == '=' || value[i] == ',' && byteAt(value, end) == ':'
		called := value[end:] == "("
		if end > i+1 && (assigned || called) {
			return value[:i]
		}
	}
	return value
}

// cutAtUnspacedText ends a value where a sentence in Chinese or Japanese goes
// on. A word or two of that script between letters or digits are part of it.
func cutAtUnspacedText(value string) string {
	const shortRun = len("密码")
	for i, r := range value {
		if r < utf8.RuneSelf || i < minStated || value[i-1] >= utf8.RuneSelf {
			continue
		}
		resumes := strings.ContainsAny(value[i:min(len(value), i+shortRun+1)], letterChars+digitChars)
		if r >= '、' && unicode.IsPunct(r) || isUnspaced(r) && !resumes {
			return value[:i]
		}
	}
	return value
}

// endsInStrayBracket reports whether the value closes a bracket that was opened before it.
func endsInStrayBracket(value string) bool {
	i := strings.IndexByte(")]}", byteAt(value, len(value)-1))
	return i >= 0 && strings.Count(value, "([{"[i:i+1]) < strings.Count(value, ")]}"[i:i+1])
}

// readStated tells "password: hunter2" from "password: required" and from code.
func readStated(s statement) string {
	secret := s.secret()
	if secret == "" || s.quoted() || s.isUnquotedSecret(secret) {
		return secret
	}
	return ""
}

func (s statement) isUnquotedSecret(secret string) bool {
	startsLikeCode := strings.ContainsAny(secret[:1], "=*&/")
	opensBracket := strings.ContainsAny(secret[len(secret)-1:], "([{")
	switch {
	case startsLikeCode || opensBracket:
		return false
	case s.isSetting():
		return true
	case !s.isSpoken() && isExpression(secret, strings.HasSuffix(s.label, "= ")):
		return false
	case strings.ContainsAny(secret, passwordMarks):
		return true
	}
	// Only a password may be a plain word.
	return startsWithFold(s.label, "pass") && !s.isVariable(secret) && s.isLoneWord(secret)
}

func (s statement) sign() string { return strings.TrimRight(s.label, " \t") }

func (s statement) isSpoken() bool {
	return strings.HasSuffix(s.sign(), "is") || strings.HasSuffix(s.sign(), "was") || strings.HasSuffix(s.sign(), " is:")
}

// isSetting knows a line of an environment file, which has no spaces, and any value.
func (s statement) isSetting() bool {
	return strings.HasSuffix(s.label, "=") && s.label == strings.ToUpper(s.label) && !strings.Contains(s.label, " ")
}

// isVariable reports whether a word stands where code has one: in a declaration, or as an argument or a field.
func (s statement) isVariable(word string) bool {
	tail := s.value[len(word):]
	inList := strings.ContainsAny(tail, ")}") || tail == "," && !strings.HasPrefix(s.after, " ")
	return strings.HasSuffix(s.sign(), ":=") || inList && !s.isSpoken()
}

var (
	pathSet    = setOf(letterChars + digitChars + "_.:$-")
	sizedTypes = strings.Fields("string varchar nvarchar char character text binary varbinary bytes unicode")
)

// isExpression tells get(x), args[1] and varchar(64) from Summer(2024) and Xy(9)k2.
func isExpression(value string, assigned bool) bool {
	open := strings.IndexAny(value, "([{")
	if open < 0 || !pathSet.all(value[:open]) {
		return false
	}
	if end := strings.LastIndexAny(value, ")]}"); end > open && end+1 < len(value) && value[end+1] != '.' {
		return open == 0 && value[0] != '(' // []byte
	}
	name, inner := value[:open], strings.TrimRight(value[open+1:], ")]}")
	number := inner != "" && digits.at(inner, 0) && alnum.all(inner) && (value[open] == '(' || len(inner) > 2)
	return assigned || !number || !alnum.all(name) || slices.Contains(sizedTypes, strings.ToLower(name))
}

// readFlag takes the argument after a flag such as --api-key.
func readFlag(s statement) string {
	flag := s.before[pathSet.before(s.before, len(s.before), 48):] + s.label
	secret := s.secret()
	switch {
	case secret == "", secret[0] == '-', flag[0] != '-', strings.Contains(flag, "-no-"), strings.Contains(flag, "-ask-"):
	case strings.Contains(flag, "token") && (digits.all(secret) || secret[0] == '<' || secret[0] == '['): // a count, or a tokenizer's
	case s.quoted():
		return secret
	case strings.Contains(s.label, ","), secret[0] == '/', secret[0] == '[':
	case strings.ContainsAny(secret, passwordMarks), s.isLoneWord(secret), strings.HasSuffix(s.label, "=") && !isOrdinary(secret):
		return secret
	}
	return ""
}

var portsSet = setOf(digitChars + ":.")

// readShortFlag takes the argument of a known program's password flag, but not
// the ports of a container that is named after the program.
func readShortFlag(s statement) string {
	secret := s.secret()
	if strings.HasPrefix(secret, "-") || strings.Contains(secret, ":") && portsSet.all(secret) {
		return ""
	}
	return secret
}

// isLoneWord reports whether a value of letters ends its clause, and is not
// what a sentence or a program would have there.
func (s statement) isLoneWord(word string) bool {
	if strings.ContainsFunc(word, func(r rune) bool { return !unicode.IsLetter(r) && !strings.ContainsRune("-,;()", r) }) || isOrdinary(word) {
		return false
	}
	rest := strings.TrimLeft(s.after, " \t")
	next := strings.ToLower(rest[:letters.after(rest, 0)])
	punctuated := len(word) < len(s.value)
	code := byteAt(rest, 0) == '=' || byteAt(s.after, 0) == '<'
	return punctuated || next == "" && !code || slices.Contains(clauseStarts, next)
}

var clauseStarts = strings.Fields("and but so or please thanks if can could for on i it")

func isOrdinary(word string) bool {
	lower := strings.ToLower(word)
	ends := func(suffix string) bool { return len(lower) > len(suffix)+2 && strings.HasSuffix(lower, suffix) }
	variable := slices.ContainsFunc([]string{"Password", "Pass", "Pwd", "Hash", "Str"}, func(s string) bool { return strings.HasSuffix(word, s) })
	return variable || ordinaryWords[lower] ||
		word == lower && slices.ContainsFunc([]string{"ed", "ing", "able", "ible", "ally", "sensitive"}, ends)
}

// ordinaryWords are said of passwords, or stand for one in code and manuals.
var ordinaryWords = wordSet(`
	wrong right correct incorrect valid invalid good fine okay weak weaker strong stronger short shorter long longer
	simple complex easy hard safe unsafe secure insecure empty blank null none true false unset absent present
	lost gone forgotten known unknown hidden shown given taken stolen broken written chosen sent kept reset read
	optional mandatory necessary important sensitive insensitive private public confidential secret temporary permanent
	unique random different same similar identical equal common default current active inactive ready over done
	here there below above elsewhere somewhere inside what that this these which where when with without from also only
	still just always never often already again either both more less very really probably definitely currently
	mine yours ours theirs your their something nothing anything everything enough better best worse useless obsolete
	clear plain plaintext cleartext numeric alphanumeric lowercase uppercase case stale compulsory sufficient incomplete
	string text bytes boolean bool object number integer char varchar secretstr undefined self
	password passwd passphrase pass token key apikey value input data hash name field file path
	flag flags option options argument parameter switch instead prompt`)
