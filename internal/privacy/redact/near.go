package redact

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"
)

// The words that say what a number is.
var (
	cardWords = wordListOf("card cards cc pan visa mastercard amex maestro credit debit 卡 カード 카드 карт")
	ssnWords  = wordListOf("ssn ssns ss social itin tin taxpayer")
	// The nouns, and the verbs for using one.
	phoneWords = wordListOf(`phone phones telephone tel ph mobile mob cell cellphone fax landline hotline
		whatsapp sms msisdn call calls calling called dial ring text texted contact reach
		telefon telefono teléfono téléphone telefone telefoon handy móvil celular cellulare portable
		电话 電話 手机 手機 致电 拨打 联系 聯絡 传真 携帯 連絡 전화 휴대폰 핸드폰 연락처 телефон هاتف फ़ोन फोन โทร ☎ 📞 📱`)
	// These label a phone number in an address book, but much else in prose.
	weakPhoneWords = wordListOf("number home office work desk direct")
)

// A wordList has its words by their first byte.
type wordList [256][]string

func wordListOf(words string) *wordList {
	var list wordList
	for word := range strings.FieldsSeq(words) {
		list[word[0]] = append(list[word[0]], word)
	}
	return &list
}

func (l *wordList) has(word string) bool { return slices.Contains(l[byteAt(word, 0)], word) }

// near reports whether one of the words is within so many characters of the number.
// Words inside names such as homePhone and phone_number count.
func (n number) near(words *wordList, before, after int) bool {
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
		case c < utf8.RuneSelf:
			i--
		default:
			_, size := utf8.DecodeLastRuneInString(text[:i])
			i -= size
		}
	}
	return i
}

func (n number) hasWord(words *wordList, from, to int) bool {
	for i := from; i < to; i++ {
		if likely := words[n.lower[i]]; likely != nil && n.isBoundary(i) && slices.ContainsFunc(likely, func(word string) bool { return n.isWordAt(word, i) }) {
			return true
		}
	}
	return false
}

func (n number) isWordAt(word string, i int) bool {
	if !bytes.HasPrefix(n.lower[i:], []byte(word)) || !n.isBoundary(i+len(word)) {
		return false
	}
	// In "tool_call_id" and "call_123" it is no verb.
	next := byteAt(n.text, i+len(word))
	return word != "call" && word != "calls" && word != "text" || next == ' ' || next == ':'
}

func (n number) isBoundary(i int) bool {
	return !letters.at(n.text, i-1) || !letters.at(n.text, i) || upperSet[n.text[i]] && !upperSet[n.text[i-1]]
}

// startWithLabel is where card4111111111111111 or tel4155550132 starts, and for
// any other number where its digits do. A stand-in must not touch a letter.
func (n number) startWithLabel() int {
	start := letters.before(n.text, n.start(), maxName)
	word := string(n.lower[start:n.start()])
	if cardWords.has(word) || phoneWords.has(word) && len(word) > len("ph") {
		return start
	}
	return n.start()
}
