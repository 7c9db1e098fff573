package redact

import (
	"bytes"
	"slices"
	"strings"
)

// group is a run of digits.
type group struct{ start, end int }

func (g group) size() int { return g.end - g.start }

// number is one or more groups of digits, with what people put between them.
type number struct {
	text   string
	lower  []byte
	groups []group
}

func (n number) start() int      { return n.groups[0].start }
func (n number) end() int        { return n.groups[len(n.groups)-1].end }
func (n number) written() string { return n.text[n.start():n.end()] }

func (n number) count() (count int) {
	for _, g := range n.groups {
		count += g.size()
	}
	return count
}

func (n number) sized(sizes ...int) bool {
	return slices.EqualFunc(n.groups, sizes, func(g group, size int) bool { return g.size() == size })
}

func (n number) part(from, to int) number { return number{n.text, n.lower, n.groups[from:to]} }

const maxGroups = 16

// numbersAt looks at the digits that start at i, and returns where to look next.
func numbersAt(found []Finding, text string, lower []byte, i int, room *[maxGroups]group) ([]Finding, int) {
	if end := ibanAt(text, i-2); end > 0 {
		return append(found, Finding{IBAN, i - 2, end}), end
	}
	if end := digits.after(text, i); end-i < 7 && separator(text, end) == 0 {
		return found, end
	}
	groups := room[:0]
	for at := i; len(groups) < maxGroups && digits.at(text, at); {
		if address, end := ipv4At(text, at); end > 0 && byteAt(text, at-1) != '+' {
			if at > i {
				break
			}
			if namesAHost(address, text, lower, at) {
				found = append(found, Finding{IP, at, end})
			}
			return found, end
		}
		end := digits.after(text, at)
		groups = append(groups, group{at, end})
		at = end + separator(text, end)
	}
	n := number{text, lower, groups}
	if n.count() < 7 {
		return found, n.end()
	}

	return n.search(found, true), n.end()
}

// search tries every part that has spaces around it, longest first: numbers
// stand next to each other, as a card does to its expiry date. Cards of the usual
// lengths go first, or a phone number before one would take its first group.
func (n number) search(found []Finding, whole bool) []Finding {
	for _, cardsOnly := range [...]bool{true, false} {
		if cardsOnly && n.count() < 15 {
			continue
		}
		for from := range n.groups {
			if before := byteAt(n.text, n.groups[from].start-1); from > 0 && before != ' ' && before != '(' {
				continue
			}
			for to := len(n.groups); to > from; to-- {
				part := n.part(from, to)
				if count := part.count(); to < len(n.groups) && n.text[part.end()] != ' ' || cardsOnly && count != 15 && count != 16 {
					continue
				}
				f := part.classify(whole && to-from == len(n.groups))
				if f.End == 0 || cardsOnly && f.Type != Card {
					continue
				}
				if cardsOnly {
					found = n.part(0, from).search(found, true)
				}
				return n.part(to, len(n.groups)).search(append(found, f), cardsOnly)
			}
		}
	}
	return found
}

// separator returns the length of what joins two groups at i, or zero.
func separator(text string, i int) int {
	if c := byteAt(text, i); c != ' ' && c != '-' && c != '.' && c != '(' && c != ')' && c != '/' {
		return 0
	}
	for _, s := range [...]string{" ", "-", ".", "/", ")", ") ", ")-", "(", " (", "-(", " - "} {
		if strings.HasPrefix(text[i:], s) && digits.at(text, i+len(s)) {
			if end := digits.after(text, i+len(s)); s[len(s)-1] != '(' || byteAt(text, end) == ')' {
				return len(s)
			}
		}
	}
	return 0
}

// inWord reports whether digits belong to something longer: a name, a hash, a
// UUID or a decimal.
func inWord(text string, start, end int) bool {
	before, after := byteAt(text, start-1), byteAt(text, end)
	extension := after == 'x' && digits.at(text, end+1) // a phone number's
	switch {
	case alnum[before], alnum[after] && !extension:
		return true
	case before == '.' && digits.at(text, start-2), after == '.' && digits.at(text, end+1):
		return true
	case before == '-' && endsInHex(text, start-1), after == '-' && lowerHex.after(text, end+1)-end > 4:
		return true
	}
	return false
}

func endsInHex(text string, end int) bool {
	start := lowerHex.before(text, end, 4)
	return end-start == 4 && (byteAt(text, start-1) == '-' || lowerHex.at(text, start-1))
}

func (n number) classify(whole bool) Finding {
	start, end, count := n.start(), n.end(), n.count()
	switch {
	case count < 7 || count > 19 || inWord(n.text, start, end):
	case n.isCard(count):
		return Finding{Card, start, end}
	case n.isSSN():
		return Finding{SSN, start, end}
	case n.isPhone(count, whole):
		if byteAt(n.text, start-1) == '+' {
			start--
		}
		if byteAt(n.text, start-1) == '(' && n.text[n.groups[0].end:min(end, n.groups[0].end+1)] == ")" {
			start--
		}
		if byteAt(n.text, end) == 'x' { // an extension
			end = digits.after(n.text, end+1)
		}
		return Finding{Phone, start, end}
	}
	return Finding{}
}

var (
	cardWords = strings.Fields("card cards cc pan visa mastercard amex maestro credit debit")
	ssnWords  = strings.Fields("ssn ssns ss social itin tin taxpayer")
	// The nouns, and the verbs for using one, in the languages that write in Latin letters.
	phoneWords = strings.Fields(`phone phones telephone tel ph mobile mob cell cellphone fax landline hotline
		whatsapp sms msisdn call calls calling called dial ring text texted contact reach
		telefon telefono teléfono téléphone telefone telefoon handy móvil celular cellulare portable`)
	// These label a phone number in an address book, but much else in prose.
	weakPhoneWords = strings.Fields("number home office work desk direct")
)

func (n number) isCard(count int) bool {
	if count < 12 || byteAt(n.text, n.start()-1) == '+' {
		return false
	}
	if len(n.groups) > 1 {
		last := len(n.groups) - 1
		odd := func(g group) bool { return g.size() < 4 || g.size() > 8 }
		if n.groups[0].size() < 4 || slices.ContainsFunc(n.groups[:last], odd) || strings.ContainsAny(n.written(), "()/") ||
			last < 2 && strings.Contains(n.written(), ".") {
			return false
		}
	}
	card := digits.only(n.written())
	if !luhnValid(card) || strings.Count(card, card[:1]) == count {
		return false
	}
	// Banks' numbers start with 2 to 6, airlines' with 1 and a few national schemes' with 8.
	// That spares timestamps, one in ten of which passes the check.
	issued := card[0] >= '2' && card[0] <= '6' || card[0] == '1' && count == 15 || card[0] == '8' && count == 16
	return issued || n.near(cardWords, 48, 0)
}

func (n number) isSSN() bool {
	if n.sized(3, 2, 4) && strings.Count(n.written(), "-") == 2 {
		return byteAt(n.text, n.start()-1) != '+'
	}
	return (n.sized(9) || n.sized(3, 2, 4)) && n.near(ssnWords, 40, 0)
}

func (n number) isPhone(count int, whole bool) bool {
	if count > 15 || n.isDate() {
		return false
	}
	written, start := n.written(), n.start()
	dots := strings.Count(written, ".")
	switch {
	case dots == 1 && len(n.groups) == 2 && !n.sized(3, 4) && (byteAt(n.text, start-1) != '+' || n.groups[0].size() > 3 || count < 11),
		dots > 0 && dots < len(n.groups)-2:
		return false // decimals, or a row of them
	case byteAt(n.text, start-1) == '+' && !alnum.at(n.text, start-2):
		return count >= 8 && written[0] != '0' && (len(n.groups) > 1 || count >= 10)
	case len(n.groups) == 2 && written[0] != '0' && strings.Contains(written, "/"):
		return false // a fraction
	case len(n.groups) == 2 && n.isYear(0) && byteAt(n.text, start-1) == '-':
		return false // CVE-2022-32149
	case len(n.groups) == 1:
		return n.near(phoneWords, 32, 0)
	}

	area := n.groups[0].size()
	bracketed := byteAt(n.text, start-1) == '(' && written[area] == ')' || strings.Contains(written, "(") && strings.Contains(written, ")")
	switch {
	case n.sized(3, 3, 4), n.sized(1, 3, 3, 4) && written[0] == '1':
		// North America. With only spaces, it could be three cells of a table.
		if whole || strings.ContainsAny(written, "-.)") {
			return !strings.Contains(written, "/") || strings.Contains(written, "-")
		}
	case !whole && !n.near(phoneWords, 16, 0), len(n.groups) > 7:
		return false
	case bracketed && count >= 8 && n.groups[len(n.groups)-1].size() > 1:
		return true
	case written[0] == '0' && area > 1 && count >= 9 && !n.hasSingleDigit() && strings.Trim(written, "01 ") != "":
		return true // a trunk prefix, or 00 and a country code
	}
	return n.near(phoneWords, 48, 16) || count >= 8 && n.near(weakPhoneWords, 16, 12) && !n.isYears()
}

func (n number) hasSingleDigit() bool {
	return slices.ContainsFunc(n.groups[2:], func(g group) bool { return g.size() == 1 })
}

func (n number) isYear(i int) bool {
	century := n.text[n.groups[i].start:n.groups[i].end]
	return len(century) == 4 && (century[:2] == "19" || century[:2] == "20")
}

func (n number) isYears() bool { return len(n.groups) == 2 && n.isYear(0) && n.isYear(1) }

// isDate reports whether the number starts with a date, in either order.
func (n number) isDate() bool {
	if len(n.groups) < 3 {
		return n.isYears()
	}
	upTo31 := func(i int) bool {
		g := n.groups[i]
		return g.size() == 1 || g.size() == 2 && n.text[g.start:g.end] <= "31"
	}
	return upTo31(1) && (n.isYear(0) && upTo31(2) || upTo31(0) && n.isYear(2))
}

// near reports whether one of the words is within so many bytes of the number.
// Words inside names such as homePhone and phone_number count.
func (n number) near(words []string, before, after int) bool {
	return n.hasWord(words, max(0, n.start()-before), n.start()) ||
		n.hasWord(words, n.end(), min(len(n.text), n.end()+after))
}

func (n number) hasWord(words []string, from, to int) bool {
	boundary := func(i int) bool {
		return !letters.at(n.text, i-1) || !letters.at(n.text, i) || upperSet[n.text[i]] && !upperSet[n.text[i-1]]
	}
	for i := from; i < to; i++ {
		if !letters[n.text[i]] || !boundary(i) {
			continue
		}
		for _, w := range words {
			// In "tool_call_id" and "call_123" it is no verb.
			if n.lower[i] == w[0] && bytes.HasPrefix(n.lower[i:], []byte(w)) && boundary(i+len(w)) &&
				(!isVerb(w) || byteAt(n.text, i+len(w)) == ' ' || byteAt(n.text, i+len(w)) == ':') {
				return true
			}
		}
	}
	return false
}

func isVerb(word string) bool { return word == "call" || word == "calls" || word == "text" }
