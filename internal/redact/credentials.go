package redact

import "strings"

// ownRules cover what turns up in conversations more than in repositories.
func ownRules() []*secretRule {
	const (
		label    = `(?i:pass(?:word|wd|phrase|code)|pwd|secret(?:[_ -]?(?:access[_ -]?)?key)?|api[_ -]?key|(?:access|auth|refresh|session|api)[_ -]?token)`
		assigned = `["']?[ \t]*(?::=|=>|[:=]|[ \t](?:is|was):?[ \t])[ \t]*`
		value    = `(?:"([^"\n]{4,256})"|'([^'\n]{4,256})'|\x60([^\x60\n]{4,256})\x60|([^\s"'\x60,;<>\\]{4,256}))`
	)
	return []*secretRule{
		{
			id: "bearer", keywords: []string{"bearer "}, anchored: true,
			pattern: `(?i:bearer) +([\w.~+/-]{8,}=*)`, accept: func(_, s string) bool { return looksRandom(s) },
		},
		{
			id: "authorization", keywords: []string{"authorization"}, anchored: true, labelled: true,
			pattern: `(?i:authorization["']?[ \t]*[:=,][ \t]*["']?(?:basic|bearer|token|apikey) +)([\w.~+/-]{6,}=*)`,
			accept:  func(_, s string) bool { return !isPlaceholder(s) },
		},
		{
			id: "inference-key", keywords: []string{"sk-", "gsk_", "xai-", "nvapi-"},
			pattern: `\b((?:sk-|gsk_|xai-|nvapi-)[\w-]{20,})`, entropy: 3, accept: func(_, s string) bool { return looksRandom(s) },
		},
		{
			id: "stated", keywords: []string{"passw", "passphrase", "passcode", "pwd", "secret", "api", "access", "auth", "refresh", "session"},
			anchored: true, labelled: true, pattern: label + assigned + value, trim: trimStated, accept: isStated,
		},
		{
			id: "cookie", keywords: []string{"cookie:"}, anchored: true, labelled: true,
			pattern: `(?i:cookie): ?((?:[\w.-]+=[^\s;"'\\]*; ?)*[\w.-]+=[^\s;"'\\]{16,})`,
		},
	}
}

// looksRandom tells a token from a word or a variable's name.
func looksRandom(s string) bool {
	if isPlaceholder(s) {
		return false
	}
	capitals := len(upperSet.only(s))
	return strings.ContainsAny(s, digitChars) || len(s) >= 20 && capitals*4 > len(s) && capitals*4 < 3*len(s)
}

// trimStated leaves out the rest of a query, and a bracket that was opened earlier.
func trimStated(secret string) string {
	if value, rest, more := strings.Cut(secret, "&"); more && strings.Contains(rest, "=") && len(value) >= 4 {
		secret = value
	}
	if !strings.ContainsAny(secret, "([{") {
		secret = strings.TrimRight(secret, ")]}")
	}
	return secret
}

// isStated tells "password: hunter2" from "password: required" and from code.
func isStated(match, secret string) bool {
	if isPlaceholder(secret) {
		return false
	}
	if quoted := strings.IndexByte("\"'`", match[len(match)-1]) >= 0; quoted {
		// In "password=" + x + "&", the quotes are around code.
		return secret == strings.TrimSpace(secret) && !strings.ContainsAny(secret[:1], ",)+")
	}
	if strings.ContainsAny(secret, "([{") || strings.ContainsAny(secret[:1], "=*&/") {
		return false
	}
	// A setting in an environment file or a URL has no spaces, and any value.
	label := match[:strings.LastIndex(match, secret)]
	setting := strings.HasSuffix(label, "=") && label == strings.ToUpper(label) && !strings.Contains(label, " ")
	return setting || strings.ContainsAny(secret, digitChars+"!@#$%^*")
}

// isPlaceholder knows $TOKEN, {{key}}, <password>, YOUR_KEY and ****.
func isPlaceholder(s string) bool {
	if s == "" {
		return true
	}
	last := s[len(s)-1]
	variable := func(s string) bool { return labelSet.all(s) && !strings.ContainsAny(s, digitChars) }
	return strings.Trim(s, "*xX.") == "" || s == "%s" || s == "%v" ||
		s[0] == '<' && last == '>' || strings.ContainsAny(s[:1], "{$") && last == '}' ||
		s[0] == '$' && (variable(s[1:]) || nameSet.all(s[1:]) && s == strings.ToLower(s)) ||
		variable(s) && strings.Contains(s, "_")
}

const (
	pemBegin = "-----BEGIN "
	pemEnd   = "-----END "
	pemRule  = "-----"
)

// findPrivateKeys finds the keys that begin before limit, even those that were
// pasted only in part.
func findPrivateKeys(text string, limit int) (found []Finding) {
	for at := 0; ; {
		begin := strings.Index(text[at:max(at, limit)], pemBegin)
		if begin < 0 {
			return found
		}
		at += begin
		length := pemLength(text[at:])
		if length > 0 {
			found = append(found, Finding{Secret, at, at + length})
		}
		at += max(length, len(pemBegin))
	}
}

var base64Set = setOf(letterChars + digitChars + "+/=")

// pemLength measures the private key that starts the text, or returns zero.
func pemLength(text string) int {
	title, _, closed := strings.Cut(text[len(pemBegin):min(len(text), 80)], pemRule)
	if !closed || !strings.Contains(title, "PRIVATE KEY") {
		return 0
	}
	header := len(pemBegin) + len(title) + len(pemRule)
	body := text[header:min(len(text), maxSecret)]
	// The key ends with its last long run of base64, or at the closing line soon after.
	// What lies between the runs may be headers, indentation or a program's quotes.
	const longRun, maxBetween = 20, 128
	end := 0
	for i := 0; i < len(body) && i-end < maxBetween && !strings.HasPrefix(body[i:], pemBegin); i++ {
		if closing := pemEnd + title + pemRule; body[i] == '-' && strings.HasPrefix(body[i:], closing) {
			if end == 0 && len(base64Set.only(body[:i])) < 8 {
				return 0
			}
			return header + i + len(closing)
		}
		if run := base64Set.after(body, i); run > i {
			if run-i >= longRun {
				end = run
			}
			i = run - 1
		}
	}
	if end == 0 {
		return 0
	}
	return header + end
}
