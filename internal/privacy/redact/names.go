package redact

import "strings"

// A meaning is what a name says of its value.
type meaning int

const (
	meansNothing  meaning = iota
	meansPassword         // any value, even a word
	meansSecret           // any value but a word
	meansPass             // short for password, but a word in its own right
	meansToken            // a credential or, as often, something else
	meansPhone
)

var meanings = func() map[string]meaning {
	byWord := map[string]meaning{}
	for m, words := range map[meaning]string{
		meansPassword: "password passwd passphrase passcode",
		meansSecret: `pwd secret apikey authorization passwort kennwort wachtwoord contraseña senha hasło пароль
			密码 密碼 口令 密钥 秘钥 金鑰 令牌 パスワード 暗証番号 トークン 비밀번호 암호`,
		meansPass:  "pass passe pw",
		meansToken: "token key auth credential credentials",
		meansPhone: "phone mobile 电话 手机 電話",
	} {
		for word := range strings.FieldsSeq(words) {
			byWord[word] = m
		}
	}
	return byWord
}()

// qualifiers may follow the word that gives a name its meaning, as in PASSWORD_PROD.
// Most others change it, as in password_file.
var qualifiers = wordSet(`prod production live dev test staging old new current confirm confirmation again
	admin root db backup primary secondary value plain text base number no`)

// credentialKinds make a secret of the key or token that follows them.
var credentialKinds = strings.Fields("api secret access auth refresh session private master client bearer")

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

var identifierSet = setOf(letterChars + digitChars + "_.-")

const maxName = 64

// A name is an identifier or a word that may say what the value after it is.
type name struct {
	start, end int
	word       string // the one that gives the meaning, in lower case
	meaning    meaning
}

// nameAround reads the name that holds a word of meanings.
func nameAround(text string, word string, start int) name {
	n := name{word: word, meaning: meanings[word]}
	end, qualified := skipQualifiers(text, start+len(word))
	if !letters.at(word, len(word)-1) {
		end, qualified = start+len(word), true // a value may follow at once
	}
	n.start, n.end = identifierSet.before(text, start, maxName), end
	for n.start < start && !alnum[text[n.start]] {
		n.start++
	}
	startsWord := !letters.at(text, start-1) || upperSet[text[start]] && !upperSet[text[start-1]]
	switch {
	case !qualified:
		n.meaning = meansNothing
	case n.meaning == meansToken && endsWithAny(strings.TrimRight(text[max(0, start-10):start], " _-"), credentialKinds):
		n.meaning = meansSecret
	case (n.meaning == meansToken || n.meaning == meansPass) && !startsWord:
		n.meaning = meansNothing // monkey, bypass
	case n.meaning == meansPass && n.start < start && text[start-1:start+len(word)] == "_PASS":
		n.meaning = meansPassword
	}
	return n
}

// skipQualifiers returns the end of a name, unless more than qualifiers and digits lead there.
func skipQualifiers(text string, end int) (int, bool) {
	for limit := end + maxName; end < limit; {
		next := end
		if c := byteAt(text, end); (c == '_' || c == '-') && alnum.at(text, end+1) {
			next++
		}
		switch {
		case digits.at(text, next):
			end = digits.after(text, next)
		case letters.at(text, next):
			if end = letters.after(text, next); !qualifiers[strings.ToLower(text[next:end])] {
				return end, false
			}
		default:
			return end, true
		}
	}
	return end, false
}

func endsWithAny(text string, words []string) bool {
	for _, word := range words {
		if len(text) >= len(word) && strings.EqualFold(text[len(text)-len(word):], word) {
			return true
		}
	}
	return false
}

func startsWithFold(text, word string) bool {
	return len(text) >= len(word) && strings.EqualFold(text[:len(word)], word)
}
