package redact

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net/netip"
	"strconv"
	"strings"
)

// Each stand-in comes from a range that is given to nobody, or carries a check
// of its own, so that it can be told from a real value without the key.
const (
	emailPrefix  = "user_"
	emailDomain  = "@example.com"
	phonePrefix  = "999"  // a country code that is held in reserve
	cardPrefix   = "9999" // no network's
	numberPrefix = "998"
	ibanBank     = "XXXX"
	ipv6Prefix   = "2001:db8:7a9e:" // within the range for documentation
	tagLength    = 14

	anyNumber = "NUMBER" // the type of a stand-in for bare digits, which does not tell its own
)

// standIn returns what replaces a value. Spellings of one value get the same
// digits, and bare digits stay bare, since they may be a number in JSON.
func (r *Redactor) standIn(kind, value string) string {
	bare := digits.all(value)
	spelled := func(layout, number string) string {
		if bare {
			return number
		}
		return fill(layout, number)
	}
	number := digits.only(value)
	switch {
	case strings.HasPrefix(value, kind+"_"): // a stand-in that is given a new key
	case kind == Email:
		return emailPrefix + tag(kind, r.sum(kind, strings.ToLower(value))) + emailDomain
	case kind == Phone && number != "":
		// The last nine digits are the same with a country code and without.
		return spelled("+###-####-####-####", checked(phonePrefix, r.sum(kind, number[max(0, len(number)-9):])))
	case kind == Card && number != "":
		card := fmt.Sprintf("%s%011d", cardPrefix, r.sum(kind, number)%1e11)
		return spelled("####-####-####-####", card+strconv.Itoa((10-luhn(card+"0"))%10))
	case kind == SSN && number != "" && !bare:
		// No area starts with 9, and taxpayer numbers, which do, have groups from 50.
		n := r.sum(kind, number)
		return fill("###-##-####", fmt.Sprintf("9%02d%02d%04d", n%100, n/100%50, n/5000%1e4))
	case kind == IBAN && !bare:
		account := fmt.Sprintf("%s%014d", ibanBank, r.sum(kind, strings.ToUpper(alnum.only(value)))%1e14)
		return fmt.Sprintf("GB%02d%s", 98-mod97("GB00"+account), account)
	case kind == IP && !bare:
		if address, err := netip.ParseAddr(value); err == nil {
			value = address.String()
		}
		n := r.sum(kind, value)
		if strings.Contains(value, ":") {
			return fmt.Sprintf("%s%04x:%04x:%04x:%04x:0001", ipv6Prefix, uint16(n>>48), uint16(n>>32), uint16(n>>16), uint16(n))
		}
		return fmt.Sprintf("%d.%d.%d.%d", 240+n>>24%15, byte(n>>16), byte(n>>8), byte(n))
	case bare:
		return checked(numberPrefix, r.sum(kind, value))
	case kind != Secret:
		value = strings.Join(strings.Fields(string(fold(value))), " ")
	}
	return kind + "_" + tag(kind, r.sum(kind, value))
}

func (r *Redactor) sum(kind, value string) uint64 {
	mac := hmac.New(sha256.New, r.key[:])
	mac.Write([]byte(kind + "\x00" + value))
	return binary.BigEndian.Uint64(mac.Sum(nil))
}

func fill(layout, number string) string {
	out := []byte(layout)
	for i, c := range out {
		if c == '#' {
			out[i], number = number[0], number[1:]
		}
	}
	return string(out)
}

// tag is ten keyed digits and four that check them and the type.
func tag(kind string, sum uint64) string {
	keyed := fmt.Sprintf("%010x", sum>>24)
	return fmt.Sprintf("%s%04x", keyed, uint16(crc32.ChecksumIEEE([]byte(kind+keyed))))
}

// checked makes fifteen digits, which is the most that a double holds exactly.
func checked(prefix string, sum uint64) string {
	keyed := fmt.Sprintf("%s%09d", prefix, sum%1e9)
	return fmt.Sprintf("%s%03d", keyed, crc32.ChecksumIEEE([]byte(keyed))%1000)
}

func isChecked(number string) bool {
	keyed, _ := strconv.ParseUint(number[3:12], 10, 64)
	return number == checked(number[:3], keyed)
}

var (
	lowerHex     = setOf(digitChars + "abcdef")
	labelSet     = setOf(upperChars + digitChars + "_")
	upperSet     = setOf(upperChars)
	standInBytes = setOf("_9X2")
)

// The stand-ins that are made of digits, with '#' for any digit.
var numberLayouts = []struct {
	kind, layout string
	valid        func(number string) bool
}{
	{Card, "9999-####-####-####", luhnValid},
	{Card, "9999############", luhnValid},
	{anyNumber, "998############", isChecked},
	{Phone, "999-####-####-####", isChecked},
	{Phone, "999############", isChecked},
	{SSN, "9##-##-####", func(n string) bool { return n[3] < '5' }},
}

// findStandIns returns the stand-ins in a text, whichever key made them.
func findStandIns(text string) []Finding {
	var found []Finding
	for i, done := 0, 0; i < len(text); i++ {
		if !standInBytes[text[i]] {
			continue
		}
		if f, ok := standInAt(text, i); ok {
			f.Start = max(f.Start, done)
			found = append(found, f)
			i, done = f.End-1, f.End
		}
	}
	return found
}

func standInAt(text string, i int) (Finding, bool) {
	rest := text[i:]
	switch {
	case rest[0] == '_':
		return taggedAt(text, i)
	case rest[0] == 'X':
		const layout = "GB##" + ibanBank + "##############"
		return Finding{IBAN, i - 4, i - 4 + len(layout)}, i >= 4 && fits(text[i-4:], layout)
	case digits.at(text, i-1):
		// A user's pattern can match the end of a longer number.
		const layout = numberPrefix + "############"
		return Finding{anyNumber, i, i + len(layout)}, fits(rest, layout) && isChecked(rest[:len(layout)])
	case strings.HasPrefix(rest, ipv6Prefix):
		const length = len(ipv6Prefix + "0000:0000:0000:0000:0001")
		return Finding{IP, i, i + length}, len(rest) >= length && ipv6Set.all(rest[:length]) && rest[length-5:length] == ":0001"
	case rest[0] == '2':
		address, end := ipv4At(text, i)
		return Finding{IP, i, end}, end > 0 && address[0] >= 240 && address[0] < 255
	default:
		for _, l := range numberLayouts {
			end := i + len(l.layout)
			if fits(rest, l.layout) && (l.kind == anyNumber || !digits.at(text, end)) && l.valid(digits.only(text[i:end])) {
				if l.kind == Phone && rest[3] == '-' {
					return Finding{Phone, i - 1, end}, byteAt(text, i-1) == '+'
				}
				// Bare digits are also found inside decimals and ids.
				return Finding{l.kind, i, end}, l.kind == anyNumber || !inWord(text, i, end)
			}
		}
	}
	return Finding{}, false
}

func taggedAt(text string, underscore int) (Finding, bool) {
	end := underscore + 1 + tagLength
	if end > len(text) {
		return Finding{}, false
	}
	written := text[underscore+1 : end]
	if !lowerHex.all(written) {
		return Finding{}, false
	}
	keyed, _ := strconv.ParseUint(written[:10], 16, 64)
	if strings.HasSuffix(text[:underscore+1], emailPrefix) && strings.HasPrefix(text[end:], emailDomain) {
		return Finding{Email, underscore + 1 - len(emailPrefix), end + len(emailDomain)}, written == tag(Email, keyed<<24)
	}
	for start := labelSet.before(text, underscore, maxLabel); start < underscore; start++ {
		if kind := text[start:underscore]; written == tag(kind, keyed<<24) {
			return Finding{kind, start, end}, true
		}
	}
	return Finding{}, false
}

func fits(text, layout string) bool {
	if len(text) < len(layout) {
		return false
	}
	for i := range len(layout) {
		if layout[i] != text[i] && (layout[i] != '#' || !digits[text[i]]) {
			return false
		}
	}
	return true
}
