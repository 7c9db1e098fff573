package redact

import (
	"strings"
	"unicode"
)

// labelledValues finds the values that a name labels through markup, which the
// expressions for plain text do not see across.
type labelledValues struct {
	text    string
	generic *secretRule // gitleaks' rule for any key, whose exceptions apply here too
	table   column      // the last that was read
}

// at adds what the word of meanings that starts there labels.
func (l *labelledValues) at(found []Finding, word string, start int) []Finding {
	if end := start + len(word); word == "password" && byteAt(l.text, end) == '=' && alnum.at(l.text, end+1) {
		return found // plain text
	}
	n := nameAround(l.text, word, start)
	if n.meaning == meansNothing {
		return found
	}
	found = l.inColumn(found, n)
	if n.meaning == meansPhone {
		return found // numbers look for their own labels, but not as far as a header
	}
	for _, s := range l.slots(n) {
		if s.end <= s.start {
			continue
		}
		if secret := l.secretIn(s, n); secret != "" {
			return append(found, Finding{Secret, s.start, s.start + len(secret)})
		}
	}
	return found
}

// slots returns the places where the name's value may be, the likeliest first.
func (l *labelledValues) slots(n name) [4]slot {
	text := l.text
	open := tagNameSet.before(text, n.start, maxName) - 1
	bareKey := n.meaning == meansToken && n.word == "key" && n.end-n.start == len("key") // names a name, more often than not
	switch {
	case n.word == "authorization": // whose value starts with a scheme
		return [4]slot{skimmedSlot(text, n)}
	case byteAt(text, open) == '/' && byteAt(text, open-1) == '<', bareKey:
		return [4]slot{}
	case byteAt(text, open) == '<' && text[n.start-1] != ' ':
		return [4]slot{slotOfTag(text, open)}
	}
	var paired, skimmed slot
	if field, sign := namingField(text, n); sign != 0 {
		paired = pairedSlot(text, field, n.end, sign)
	}
	if paired.bond == unrelated {
		paired = inputSlot(text, n.end)
	}
	if n.meaning == meansPassword || n.meaning == meansSecret {
		skimmed = skimmedSlot(text, n)
	}
	return [4]slot{paired, nestedSlot(text, n.end), slotAfter(text, n.start, n.end), skimmed}
}

func (l *labelledValues) inColumn(found []Finding, n name) []Finding {
	if n.meaning == meansToken && n.word == "key" {
		return found
	}
	c := columnUnder(l.text, n, l.table)
	if len(c.cells) > 0 {
		l.table = c
	}
	for _, cell := range c.cells {
		cell = cell.trimmed(l.text)
		value := l.text[cell.start:cell.end]
		s := slot{start: cell.start, end: cell.end, bond: hinted, marked: true}
		if c.ruled && !strings.Contains(value, " ") {
			s.bond = enclosed
		}
		switch {
		case value == "":
		case n.meaning != meansPhone:
			if l.secretIn(s, n) != "" {
				found = append(found, Finding{Secret, cell.start, cell.end})
			}
		case isPhoneCell(value):
			found = append(found, Finding{Phone, cell.start, cell.end})
		}
	}
	return found
}

var phoneCellSet = setOf(digitChars + "+()-./ ")

func isPhoneCell(value string) bool {
	count := len(digits.only(value))
	return phoneCellSet.all(value) && count >= minPhone && count <= maxPhone
}

// secretIn returns the start of a slot's text that is secret, if any is. The
// weaker the name and the bond, the more the value must look the part.
func (l *labelledValues) secretIn(s slot, n name) string {
	written := l.text[n.start:n.end]
	said := statement{label: "secret", value: l.text[s.start:s.end], after: l.text[s.end:]}
	if n.meaning == meansPassword {
		said.label = "password"
	}
	setting := s.sign == "=" && written == strings.ToUpper(written) && letters.at(written, 0)
	if setting {
		said.label = strings.ToUpper(said.label)
	}
	if s.marked {
		said.after = afterMarkup(said.after)
	}
	switch {
	case s.bond == enclosed:
		said.label += `: "`
	case s.sign != "":
		said.label += s.sign
	default:
		said.label += ": "
	}
	if n.meaning == meansToken {
		assigned := s.bond >= stated && (s.marked || setting) && len(said.value) >= minToken
		if !assigned && (n.word != "token" || s.bond == spaced || !isMixed(said.value)) {
			return ""
		}
	}
	secret := readStated(said)
	var is bool
	switch {
	case len(secret) < minStated || isOrdinary(secret) || isNameInCode(secret):
	case n.meaning == meansToken:
		is = looksLikePassword(secret) && l.generic.accept(written+"="+secret, secret)
	case n.meaning == meansPass:
		is = s.bond >= stated && looksLikePassword(secret) && (written != "PASS" || setting) // or it is a test's result
	case s.bond == spaced:
		is = (n.meaning == meansPassword || s.marked) && looksLikePassword(secret) && isMixed(secret)
	case s.bond == hinted:
		is = looksLikePassword(secret) || digits.all(secret) && len(secret) >= minHinted
	default:
		// A sentence with no spaces would pass for one word.
		is = s.bond == enclosed || !strings.ContainsFunc(secret, isUnspaced) || alnum.at(secret, 0)
	}
	if !is {
		return ""
	}
	return secret
}

// afterMarkup returns the text that follows a value and whatever closes it.
func afterMarkup(after string) string {
	after = strings.TrimLeft(after, "*_~")
	if strings.HasPrefix(after, "</") || strings.HasPrefix(after, "<br") {
		return ""
	}
	return after
}

// The least lengths of a value.
const (
	minStated = 4
	minHinted = 6
	minToken  = 8
)

// technicalTerms have a digit, and are found next to the word "password".
var technicalTerms = wordSet("base64 base32 sha256 sha512 sha-256 sha-512 pbkdf2 argon2 argon2id oauth2 aes256 aes-256 uint32 uint64")

// looksLikePassword reports whether a value is neither a word, a number, a path nor code.
func looksLikePassword(value string) bool {
	if len(value) < minHinted || !strings.ContainsFunc(value, unicode.IsLetter) || technicalTerms[strings.ToLower(value)] {
		return false
	}
	if strings.ContainsAny(value, " \t") || strings.Contains(value, "://") || strings.HasSuffix(value, ":") || isUnspacedStart(value) {
		return false
	}
	// A mark at either end may be the sentence's, or a sigil.
	return strings.ContainsAny(value, digitChars) || strings.ContainsAny(value[1:len(value)-1], passwordMarks)
}

// isNameInCode knows Ed25519PrivateKey and SigV4Auth, which stand beside other such names.
func isNameInCode(value string) bool {
	return strings.Contains(value, "PrivateKey") || strings.Contains(value, "PublicKey") || strings.HasSuffix(value, "Auth")
}

func isUnspacedStart(value string) bool { return strings.IndexFunc(value, isUnspaced) == 0 }

func isMixed(value string) bool {
	return len(value) >= minToken && value != strings.ToLower(value) && value != strings.ToUpper(value) && strings.ContainsAny(value, digitChars)
}
