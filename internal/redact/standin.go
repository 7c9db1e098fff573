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
	case kind == Email:
		return emailPrefix + tag(r.sum(kind, strings.ToLower(value))) + emailDomain
	case kind == Phone && number != "":
		// The last nine digits are the same with a country code and without.
		return spelled("+###-###-###-####", fmt.Sprintf("%s%010d", phonePrefix, r.sum(kind, number[max(0, len(number)-9):])%1e10))
	case kind == Card && number != "":
		card := fmt.Sprintf("%s%011d", cardPrefix, r.sum(kind, number)%1e11)
		return spelled("####-####-####-####", card+strconv.Itoa((10-luhn(card+"0"))%10))
	case kind == SSN && number != "":
		// No area starts with 9, and taxpayer numbers, which do, have groups from 50.
		n := r.sum(kind, number)
		return spelled("###-##-####", fmt.Sprintf("9%02d%02d%04d", n%100, n/100%50, n/5000%1e4))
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
		// Fifteen digits are exact in a double.
		number = fmt.Sprintf("%s%09d", numberPrefix, r.sum(kind, value)%1e9)
		return number + numberCheck(number)
	case kind != Secret:
		value = string(fold(value))
	}
	return kind + "_" + tag(r.sum(kind, value))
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

func tag(sum uint64) string {
	keyed := fmt.Sprintf("%010x", sum>>24)
	return keyed + tagCheck(keyed)
}

func tagCheck(s string) string    { return fmt.Sprintf("%04x", uint16(crc32.ChecksumIEEE([]byte(s)))) }
func numberCheck(s string) string { return fmt.Sprintf("%03d", crc32.ChecksumIEEE([]byte(s))%1000) }

var (
	lowerHex  = setOf(digitChars + "abcdef")
	labelSet  = setOf(upperChars + digitChars + "_")
	upperSet  = setOf(upperChars)
	standMark = setOf("_9X2")
)

// The stand-ins that are made of digits, with '#' for any digit.
var numberLayouts = []struct {
	kind, layout string
	valid        func(number string) bool
}{
	{Card, "9999-####-####-####", luhnValid},
	{Card, "9999############", luhnValid},
	{"NUMBER", "998############", func(n string) bool { return n[12:] == numberCheck(n[:12]) }},
	{Phone, "999-###-###-####", nil},
	{Phone, "999##########", nil},
	{SSN, "9##-##-####", func(n string) bool { return n[3] < '5' }},
	{SSN, "9########", func(n string) bool { return n[3] < '5' }},
}

// findStandIns returns the stand-ins in a text, whichever key made them.
func findStandIns(text string) []Finding {
	var found []Finding
	for i, done := 0, 0; i < len(text); i++ {
		if !standMark[text[i]] {
			continue
		}
		if f, ok := standInAt(text, i); ok {
			f.Start = max(f.Start, done)
			found, i, done = append(found, f), f.End-1, f.End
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
	case strings.HasPrefix(rest, ipv6Prefix):
		const length = len(ipv6Prefix + "0000:0000:0000:0000:0001")
		return Finding{IP, i, i + length}, len(rest) >= length && ipv6Set.all(rest[:length]) && rest[length-5:length] == ":0001"
	case rest[0] == '2':
		address, end := ipv4At(text, i)
		return Finding{IP, i, end}, end > 0 && address[0] >= 240 && address[0] < 255
	default:
		for _, l := range numberLayouts {
			end := i + len(l.layout)
			if fits(rest, l.layout) && !digits.at(text, end) && (l.valid == nil || l.valid(digits.only(text[i:end]))) {
				if l.kind == Phone && rest[3] == '-' {
					return Finding{Phone, i - 1, end}, byteAt(text, i-1) == '+'
				}
				// Bare digits are also found inside decimals and ids.
				return Finding{l.kind, i, end}, l.kind == "NUMBER" || !inWord(text, i, end)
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
	if t := text[underscore+1 : end]; !lowerHex.all(t) || t[10:] != tagCheck(t[:10]) {
		return Finding{}, false
	}
	if strings.HasSuffix(text[:underscore+1], emailPrefix) && strings.HasPrefix(text[end:], emailDomain) {
		return Finding{Email, underscore + 1 - len(emailPrefix), end + len(emailDomain)}, true
	}
	start := labelSet.before(text, underscore, maxLabel)
	for start < underscore && !upperSet[text[start]] {
		start++
	}
	return Finding{text[start:underscore], start, end}, start < underscore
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
