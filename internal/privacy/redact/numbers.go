package redact

import (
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

// How many digits each kind has.
const (
	minPhone, maxPhone = 7, 15
	minCard, maxCard   = 12, 19
)

// numbersAt looks at the digits that start at i, and returns where to look next.
func numbersAt(found []Finding, text string, lower []byte, i int, room *[maxGroups]group) ([]Finding, int) {
	if end := ibanAt(text, i-2); end > 0 {
		return append(found, Finding{IBAN, i - 2, end}), end
	}
	if end := digits.after(text, i); end-i < minPhone && separator(text, end) == 0 {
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
	if n.count() < minPhone || n.sized(4, 2, 2) && n.isDate() {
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
			before := byteAt(n.text, n.groups[from].start-1)
			if from > 0 && before != ' ' && before != '(' && before != '/' {
				continue
			}
			for to := len(n.groups); to > from; to-- {
				part := n.part(from, to)
				if count := part.count(); cardsOnly && count != 15 && count != 16 {
					continue
				}
				touches := from > 0 && before == '/' || to < len(n.groups) && n.text[part.end()] != ' '
				if touches && !part.standsApart(cardsOnly) {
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

// standsApart reports whether a part is a number of its own although no space
// sets it off, as in 4111111111111111-123 and 415-555-0132/415-555-0133.
func (n number) standsApart(asCard bool) bool {
	if asCard && len(n.groups) == 1 {
		return true
	}
	after := byteAt(n.text, n.end())
	formed := n.isPrintedLikeACard() || n.isNorthAmerican()
	return formed && after != '-' && after != '.' && !strings.Contains(n.written(), "/")
}

var separators = [...]string{" ", "-", ".", "/", ")", ") ", ")-", "(", " (", "-(", " - "}

// separator returns the length of what joins two groups at i, or zero.
func separator(text string, i int) int {
	if c := byteAt(text, i); c != ' ' && c != '-' && c != '.' && c != '(' && c != ')' && c != '/' {
		return 0
	}
	for _, s := range separators {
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
	start, end, count := n.startWithLabel(), n.end(), n.count()
	switch {
	case count < minPhone || count > maxCard || inWord(n.text, start, end):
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

func (n number) hasPlus() bool { return byteAt(n.text, n.start()-1) == '+' }

func (n number) isCard(count int) bool {
	if count < minCard || n.hasPlus() {
		return false
	}
	card := digits.only(n.written())
	if !luhnValid(card) || strings.Count(card, card[:1]) == count {
		return false
	}
	if !n.isGroupedLikeACard() {
		return (count == 15 || count == 16) && isIssued(card) && n.near(cardWords, 24, 0)
	}
	return isIssued(card) || n.near(cardWords, labelReach, 0)
}

// isIssued knows that banks' numbers start with 2 to 6, airlines' with 1 and a few
// national schemes' with 8. That spares timestamps, one in ten of which passes the check.
func isIssued(card string) bool {
	return card[0] >= '2' && card[0] <= '6' || card[0] == '1' && len(card) == 15 || card[0] == '8' && len(card) == 16
}

func (n number) isGroupedLikeACard() bool {
	last := len(n.groups) - 1
	oddGroup := slices.ContainsFunc(n.groups[:last], func(g group) bool { return g.size() < 4 || g.size() > 8 })
	decimal := last == 1 && strings.Contains(n.written(), ".")
	return !oddGroup && !decimal && !strings.ContainsAny(n.written(), "()/")
}

func (n number) isSSN() bool {
	if n.sized(3, 2, 4) && strings.Count(n.written(), "-") == 2 {
		return !n.hasPlus()
	}
	return (n.sized(9) || n.sized(3, 2, 4)) && n.near(ssnWords, 40, 0)
}

// isPhone is told whether the number is whole, or part of a longer row of groups.
func (n number) isPhone(count int, whole bool) bool {
	written := n.written()
	switch {
	case count > maxPhone, n.isDate(), n.isDecimal():
		return false
	case n.hasPlus() && !alnum.at(n.text, n.start()-2):
		return count >= 8 && written[0] != '0' && (len(n.groups) > 1 || count >= 10)
	case n.isFraction(), n.isYearAndSerial():
		return false
	case len(n.groups) == 1:
		return n.near(phoneWords, 32, 0)
	case n.isNorthAmerican():
		// With only spaces, it could be three cells of a table.
		if whole || strings.ContainsAny(written, "-.)") {
			return !strings.Contains(written, "/") || strings.Contains(written, "-")
		}
	case len(n.groups) > 7:
		return whole && count >= 10 && n.near(phoneWords, 16, 0) // digit by digit
	case !whole && !n.near(phoneWords, 16, 0):
		return false
	case n.isBracketed() && count >= 8 && n.groups[len(n.groups)-1].size() > 1, n.hasTrunkPrefix():
		return true
	}
	return n.near(phoneWords, labelReach, 16) || count >= 8 && n.near(weakPhoneWords, 16, 12) && !n.isYears()
}

// isDecimal knows one decimal and a row of them, but not 555.0132 or +44.2079460958.
func (n number) isDecimal() bool {
	dots := strings.Count(n.written(), ".")
	if dots != 1 || len(n.groups) != 2 {
		return dots > 0 && dots < len(n.groups)-2
	}
	afterCountryCode := n.hasPlus() && n.groups[0].size() <= 3 && n.count() >= 11
	return !n.sized(3, 4) && !afterCountryCode
}

func (n number) isFraction() bool {
	return len(n.groups) == 2 && n.text[n.start()] != '0' && strings.Contains(n.written(), "/")
}

// isYearAndSerial knows CVE-2022-32149.
func (n number) isYearAndSerial() bool {
	return len(n.groups) == 2 && n.isYear(0) && byteAt(n.text, n.start()-1) == '-'
}

func (n number) isNorthAmerican() bool {
	return n.sized(3, 3, 4) || n.sized(1, 3, 3, 4) && n.text[n.start()] == '1'
}

// isBracketed reports whether one of the groups, an area code, is in brackets.
func (n number) isBracketed() bool {
	first := byteAt(n.text, n.start()-1) == '(' && byteAt(n.text, n.groups[0].end) == ')'
	return first || strings.Contains(n.written(), "(") && strings.Contains(n.written(), ")")
}

// hasTrunkPrefix knows a leading 0, or 00 and a country code, but not a row of bits.
func (n number) hasTrunkPrefix() bool {
	bits := strings.Trim(n.written(), "01 ") == ""
	return n.text[n.start()] == '0' && n.groups[0].size() > 1 && n.count() >= 9 && !n.hasSingleDigit() && !bits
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
