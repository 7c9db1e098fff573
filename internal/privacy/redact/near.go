package redact

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"
)

// The words that say what a number is.
var (
	cardWords = strings.Fields("card cards cc pan visa mastercard amex maestro credit debit 卡 カード 카드 карт")
	ssnWords  = strings.Fields("ssn ssns ss social itin tin taxpayer")
	// The nouns, and the verbs for using one.
	phoneWords = strings.Fields(`phone phones telephone tel ph mobile mob cell cellphone fax landline hotline
		whatsapp sms msisdn call calls calling called dial ring text texted contact reach
		telefon telefono teléfono téléphone telefone telefoon handy móvil celular cellulare portable
		电话 電話 手机 手機 致电 拨打 联系 聯絡 传真 携帯 連絡 전화 휴대폰 핸드폰 연락처 телефон هاتف फ़ोन फोन โทร ☎ 📞 📱`)
	// These label a phone number in an address book, but much else in prose.
	weakPhoneWords = strings.Fields("number home office work desk direct")
)

// near reports whether one of the words is within so many characters of the number.
// Words inside names such as homePhone and phone_number count.
func (n number) near(words []string, before, after int) bool {
	return n.hasWord(words, labelStart(n.text, n.start(), before), n.start()) ||
		n.hasWord(words, n.end(), min(len(n.text), n.end()+after))
}

// labelStart goes back from i by so many characters. Tags and indentation take
// no room on the page, so they count as one.
func labelStart(text string, i, reach int) int {
	for limit := max(0, i-maxTag); reach > 0 && i > limit; reach-- {
		switch c := text[i-1]; {
		case c == '>':
			i = min(i-1, markupBefore(text, i))
		case blankSet[c]:
			i = blankSet.before(text, i, maxTag)
		default:
			_, size := utf8.DecodeLastRuneInString(text[:i])
			i -= size
		}
	}
	return i
}

func (n number) hasWord(words []string, from, to int) bool {
	for i := from; i < to; i++ {
		startsWord := letters[n.text[i]] && n.isBoundary(i) || n.text[i] >= utf8.RuneSelf && utf8.RuneStart(n.text[i])
		if startsWord && slices.ContainsFunc(words, func(word string) bool { return n.isWordAt(word, i) }) {
			return true
		}
	}
	return false
}

func (n number) isWordAt(word string, i int) bool {
	if n.lower[i] != word[0] || !bytes.HasPrefix(n.lower[i:], []byte(word)) || !n.isBoundary(i+len(word)) {
		return false
	}
	// In "tool_call_id" and "call_123" it is no verb.
	next := byteAt(n.text, i+len(word))
	return word != "call" && word != "calls" && word != "text" || next == ' ' || next == ':'
}

func (n number) isBoundary(i int) bool {
	return !letters.at(n.text, i-1) || !letters.at(n.text, i) || upperSet[n.text[i]] && !upperSet[n.text[i-1]]
}
