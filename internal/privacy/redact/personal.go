package redact

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
	"strings"
	"unicode"
	"unicode/utf8"
)

var startsPersonal = setOf(digitChars + "@:")

// findPersonal passes over the text once, and stops only where a value could be.
func findPersonal(found []Finding, text string, lower []byte) []Finding {
	var room [maxGroups]group
	var password Finding // the last one in a URL
	scattered := 0       // the end of the digits that scatteredAt has seen
	for i := nextPersonal(text, 0); i < len(text); {
		c := text[i]
		var f Finding
		next := i + 1
		switch {
		case c == '@':
			// What follows a password is a host, not the rest of an email address.
			if i < password.Start || i > password.End {
				f = emailAt(text, i)
			}
		case c == ':' && strings.HasPrefix(text[i:], "://"):
			if i >= password.End {
				f = urlPasswordAt(text, i)
				password = f
			}
		case c == ':':
			f, next = ipv6At(text, i)
		default:
			if i >= scattered {
				found, scattered = scatteredAt(found, text, lower, i)
			}
			found, next = numbersAt(found, text, lower, i, &room)
		}
		if f.End > f.Start {
			found = append(found, f)
		}
		i = nextPersonal(text, next)
	}
	return found
}

// nextPersonal returns the place of the next byte of startsPersonal, or the text's length.
func nextPersonal(text string, i int) int {
	for ; i+8 <= len(text); i += 8 {
		// Eight bytes at a time, as in fold. The colon follows the digits.
		word := binary.LittleEndian.Uint64([]byte(text[i : i+8]))
		if starts := within(word, '0', ':') | within(word, '@', '@'); starts != 0 {
			return i + bits.TrailingZeros64(starts)/8
		}
	}
	for i < len(text) && !startsPersonal[text[i]] {
		i++
	}
	return i
}

var (
	mailboxSet = setOf(letterChars + digitChars + "._%+-'")
	domainSet  = setOf(letterChars + digitChars + ".-")
)

// inAddress admits the accented letters of a name or domain, but not the
// scripts that run words together, where a sentence would pass for a mailbox.
func inAddress(r rune, ascii *byteSet) bool {
	if r < utf8.RuneSelf {
		return ascii[r]
	}
	return unicode.In(r, unicode.Latin, unicode.Cyrillic, unicode.Greek, unicode.Mn)
}

func emailAt(text string, at int) Finding {
	start, end := at, at+1
	for at-start < 128 {
		r, n := utf8.DecodeLastRuneInString(text[:start])
		if !inAddress(r, &mailboxSet) {
			break
		}
		start -= n
	}
	start = at - len(strings.TrimLeft(text[start:at], "._%+-'"))
	for end-at < 256 {
		r, n := utf8.DecodeRuneInString(text[end:])
		if !inAddress(r, &domainSet) {
			break
		}
		end += n
	}
	// The domain ends with its last label of letters, whatever follows.
	domain := text[at+1 : end]
	for start < at {
		dot := strings.LastIndexByte(domain, '.')
		if dot <= 0 {
			break
		}
		top := domain[dot+1:]
		if i := strings.IndexAny(top, "-"+digitChars); i >= 0 && !strings.HasPrefix(top, "xn--") {
			top = top[:i]
		}
		if len(top) >= 2 {
			if notMail(text[start:at], top) {
				break
			}
			return Finding{Email, start, at + 1 + dot + 1 + len(top)}
		}
		domain = domain[:dot]
	}
	return Finding{}
}

// notMail knows icon@2x.png and git@github.com.
func notMail(mailbox, top string) bool {
	switch top {
	case "png", "jpg", "jpeg", "gif", "svg", "webp":
		return true
	}
	return mailbox == "git"
}

// urlPasswordAt finds the password in scheme://user:password@host, or the token
// that stands there alone.
func urlPasswordAt(text string, colon int) Finding {
	start := colon + len("://")
	authority := text[start:min(len(text), start+512)]
	if end := strings.IndexAny(authority, " \t\r\n\"<>`"); end >= 0 {
		authority = authority[:end]
	}
	// People leave a slash in a password unescaped, so only a port rules one out.
	user := strings.IndexAny(authority, ":/?#")
	first := strings.IndexByte(authority, '@')
	if first < 0 {
		return Finding{}
	}
	host := authority[first:]
	if end := strings.IndexAny(host, "/?#,;"); end >= 0 {
		host = host[:end]
	}
	at := first + strings.LastIndexByte(host, '@')
	if user >= 0 && authority[user] == ':' && authority[0] != '[' {
		if last := passwordEnd(authority, at); last > user {
			password := authority[user+1 : last]
			port := digits.after(password, 0)
			if (port == 0 || strings.IndexByte("/?#", byteAt(password, port)) < 0) && !isPlaceholder(password) {
				return Finding{Secret, start + user + 1, start + last}
			}
		}
	}
	if (user < 0 || user > at) && at >= 16 {
		return Finding{Secret, start, start + at}
	}
	return Finding{}
}

// passwordEnd moves on from an "@" to the last that could end the password.
// One in another URL, in a query's value or in host.org/@name cannot.
func passwordEnd(url string, at int) int {
	for {
		between, _, more := strings.Cut(url[at+1:], "@")
		host, _, _ := strings.Cut(between, "/")
		_, query, _ := strings.Cut(between, "?")
		name, _, assigned := strings.Cut(query, "=")
		if !more || strings.Contains(between, "://") || assigned && len(name) > 1 && nameSet.all(name) ||
			strings.HasSuffix(between, "/") && strings.Contains(host, ".") {
			return at
		}
		at += 1 + len(between)
	}
}

var ipv6Set = setOf(digitChars + "abcdefABCDEF:")

var globalIPv6 = netip.MustParsePrefix("2000::/3")

// isAssigned reports whether an address is in a range that hosts are given.
func isAssigned(address netip.Addr) bool {
	return globalIPv6.Contains(address) || address.IsPrivate() || address.IsLinkLocalUnicast()
}

// ipv6At also returns where to look next.
func ipv6At(text string, colon int) (Finding, int) {
	start, end := ipv6Set.before(text, colon, 4), colon
	if colon-start < 4 {
		return Finding{}, colon + 1 // every routable address starts with four digits
	}
	for ipv6Set.at(text, end) && end-start < 48 {
		end++
	}
	if alnum.at(text, start-1) { // the end of a label, as in "addr:2001:…"
		return Finding{}, colon + 1
	}
	candidate := text[start:end]
	if !strings.HasSuffix(candidate, "::") {
		candidate = strings.TrimSuffix(candidate, ":")
	}
	// Slices such as [2000::2] and names such as Face::Add are addresses to a parser.
	if len(candidate) < 7 || alnum.at(text, start+len(candidate)) || !strings.ContainsAny(candidate, digitChars) ||
		byteAt(text, start-1) == '[' && digits.all(strings.Replace(candidate, "::", "", 1)) {
		return Finding{}, colon + 1
	}
	address, err := netip.ParseAddr(candidate)
	if err != nil || !isAssigned(address) {
		return Finding{}, colon + 1
	}
	return Finding{IP, start, start + len(candidate)}, start + len(candidate)
}

// ipv4At reads a dotted address, and returns an end of zero if there is none.
func ipv4At(text string, start int) (address [4]byte, end int) {
	if byteAt(text, start-1) == '.' && digits.at(text, start-2) {
		return address, 0
	}
	end = start
	for i := range address {
		if i > 0 {
			if byteAt(text, end) != '.' {
				return address, 0
			}
			end++
		}
		n, first := 0, end
		for ; digits.at(text, end) && end-first < 4; end++ {
			n = n*10 + int(text[end]-'0')
		}
		if end == first || end-first > 3 || n > 255 {
			return address, 0
		}
		address[i] = byte(n)
	}
	if byteAt(text, end) == '.' && digits.at(text, end+1) {
		return address, 0
	}
	return address, end
}

// namesAHost leaves out loopback, masks and the like, and what is labelled as a
// version or a section.
func namesAHost(address [4]byte, text string, lower []byte, start int) bool {
	if address[0] == 0 || address[0] == 127 || address[0] == 255 {
		return false
	}
	before := strings.TrimRight(string(lower[max(0, start-12):start]), ` :="'`)
	for _, label := range []string{"version", "section", "§"} {
		if strings.HasSuffix(before, label) {
			return false
		}
	}
	previous := byteAt(text, start-1)
	return previous != 'v' && previous != 'V' && !strings.HasSuffix(text[:start], "==")
}

// The lengths that the standard allows; Norway's is the shortest.
const minIBAN, maxIBAN = 15, 34

// ibanAt returns the end of the IBAN that starts there, or zero.
func ibanAt(text string, start int) int {
	if !letters.at(text, start) || !letters.at(text, start+1) || !digits.at(text, start+3) || alnum.at(text, start-1) {
		return 0
	}
	end := alnum.after(text, start)
	if end-start != 4 {
		if n := end - start; n >= minIBAN && n <= maxIBAN && isIBAN(text[start:end]) {
			return end
		}
		return 0
	}
	longest := 0
	for size := 4; size == 4 && (byteAt(text, end) == ' ' || byteAt(text, end) == '-') && end-start < 2*maxIBAN; {
		size = alnum.after(text, end+1) - end - 1
		if size == 0 || size > 4 {
			break
		}
		end += 1 + size
		if iban := alnum.only(text[start:end]); len(iban) >= minIBAN && len(iban) <= maxIBAN && isIBAN(iban) {
			// A short word may follow a whole IBAN, and pass the check by chance.
			if longest == 0 || !letters.all(text[end-size:end]) {
				longest = end
			}
		}
	}
	return longest
}

// ibanCountries lists the countries by the length of their IBANs.
var ibanCountries = [maxIBAN + 1]string{
	15: "NO", 16: "BE", 18: "DK FI FK FO GL NL SD", 19: "MK SI", 20: "AT BA EE KZ LT LU MN XK", 21: "CH HR LI LV",
	22: "BG BH CR DE GB GE IE ME RS VA", 23: "AE GI IL IQ OM SO TL", 24: "AD CZ ES MD PK RO SA SE SK TN VG",
	25: "LY PT ST", 26: "IS TR", 27: "BI DJ FR GR IT MC MR SM", 28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
	29: "BR EG PS QA UA", 30: "JO KW MU YE", 31: "MT SC", 32: "LC", 33: "RU",
}

// isIBAN takes minIBAN to maxIBAN letters and digits. One hash or id in 97 passes
// the check, so what could be one must have a country and its length too.
func isIBAN(s string) bool {
	upper := strings.ToUpper(s)
	plain := (s == upper || s == strings.ToLower(s)) && !lowerHex.all(s) && len(digits.only(s))*2 > len(s)
	return (plain || strings.Contains(ibanCountries[len(s)], upper[:2])) && mod97(upper) == 1
}

func mod97(iban string) int {
	rest := 0
	for _, c := range iban[4:] + iban[:4] {
		if c <= '9' {
			rest = (rest*10 + int(c-'0')) % 97
		} else {
			rest = (rest*100 + int(c-'A'+10)) % 97
		}
	}
	return rest
}

// luhn is zero for a number whose check digit is right.
func luhn(number string) int {
	sum := 0
	for i := range len(number) {
		d := int(number[len(number)-1-i] - '0')
		if i%2 == 1 {
			d = d*2%10 + d/5
		}
		sum += d
	}
	return sum % 10
}

func luhnValid(number string) bool { return luhn(number) == 0 }
