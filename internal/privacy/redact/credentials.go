package redact

import "strings"

// ownRules cover what turns up in conversations more than in repositories.
func ownRules() []*secretRule {
	const (
		label    = `(?i:pass(?:word|wd|phrase|code)|pwd|secret(?:[_ -]?(?:access[_ -]?)?key)?|api[_ -]?key|(?:access|auth|refresh|session|api)[_ -]?token)`
		assigned = `["']?[ \t]*(?::=|=>|[:=]|[ \t](?:is|was):?[ \t])[ \t]*`
		quoted   = `"([^"\n]{4,256})"|'([^'\n]{4,256})'|\x60([^\x60\n]{4,256})\x60`
		value    = `(?:` + quoted + `|([^\s"'\x60,;<>\\][^\s"'\x60<>\\]{3,255}))`
		// A flag's value follows in a shell, on a continued line, or in a list in JSON or YAML.
		nextArgument = `(?:=|[ \t]+|[ \t]*\\\r?\n[ \t]*|["']?\r?\n[ \t]*- +|["'],\s*)`
		arguments    = `(?:(?:[ \t]|\\\r?\n)+[^\s|;&]+){0,16}?(?:[ \t]|\\\r?\n)+`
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
			anchored: true, labelled: true, pattern: label + assigned + value, read: readStated,
		},
		{
			id: "stated-for", keywords: []string{"password for ", "password to ", "password of ", "password on ", "password at ", "passphrase for "},
			anchored: true, labelled: true, loose: true, read: readStated,
			pattern: `(?i:pass(?:word|phrase) \w+)(?: \S*[^\s.,;?!]){1,6}?(?: (?:is|was):?|:)[ \t]+` + value,
		},
		{
			id: "flag", keywords: []string{"-pass", "-pwd", "-token", "_token", "-secret", "-api", "-access", "-master", "-requirepass"},
			anchored: true, labelled: true, loose: true, read: readFlag,
			pattern: `[_-](?i:pass(?:word|wd|phrase)?|requirepass|pwd|token|secret|(?:api|access|secret|master)[_-]?key)` + nextArgument + value,
		},
		{
			id: "short-flag", keywords: []string{"mysql", "mariadb", "sshpass", "redis-cli", "mongo", "docker login", "podman login"},
			anchored: true, labelled: true, loose: true, read: readShortFlag,
			pattern: `(?:(?:mysql|mariadb)[a-z-]{0,10}` + arguments + `-p|sshpass +-p *|redis-cli` + arguments + `-a +|` +
				`(?:mongo[a-z]{0,7}|docker login|podman login)` + arguments + `-p +)` + value,
		},
		{
			id: "cookie", keywords: []string{"cookie"}, anchored: true, labelled: true,
			pattern: `(?i:cookies?)(?:["']\]?[ \t]*[:=,]|[ \t]*[:=]|[ \t])[ \t]*\[?["']?` + cookies,
			accept:  func(_, s string) bool { return holdsCookie(s) },
		},
		{
			id: "curl-cookie", keywords: []string{"curl"}, anchored: true, labelled: true,
			pattern: `curl` + arguments + `-[a-zA-Z]{0,4}b +["']?` + cookies,
			accept:  func(_, s string) bool { return holdsCookie(s) },
		},
	}
}

const cookies = `((?:[\w.-]+=[^\s;"'\\]*; ?)*[\w.-]+=[^\s;"'\\]+)`

// looksRandom tells a token from a word or a variable's name.
func looksRandom(s string) bool {
	if isPlaceholder(s) {
		return false
	}
	capitals := len(upperSet.only(s))
	return strings.ContainsAny(s, digitChars) || len(s) >= 20 && capitals*4 > len(s) && capitals*4 < 3*len(s)
}

// holdsCookie tells a header with a session in it from "name=value" and "theme=dark".
func holdsCookie(header string) bool {
	for pair := range strings.SplitSeq(header, ";") {
		_, value, _ := strings.Cut(pair, "=")
		if !isPlaceholder(value) && (len(value) >= 6 || len(value) >= 4 && strings.ContainsAny(value, digitChars)) {
			return true
		}
	}
	return false
}

// isPlaceholder knows $TOKEN, {{key}}, <password>, YOUR_KEY and ****.
func isPlaceholder(s string) bool {
	if s == "" {
		return true
	}
	last := s[len(s)-1]
	variable := func(s string) bool { return labelSet.all(s) && !strings.ContainsAny(s, digitChars) }
	switch {
	case strings.Trim(s, "*xX.") == "", s == "%s", s == "%v":
		return true
	case s[0] == '<' && last == '>', strings.ContainsAny(s[:1], "{$") && last == '}':
		return true
	case s[0] == '$':
		return variable(s[1:]) || nameSet.all(s[1:]) && s == strings.ToLower(s)
	default:
		return variable(s) && strings.Contains(s, "_")
	}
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
	end = cutLineEnd(body, end)
	if end == 0 {
		return 0
	}
	return header + end
}

var blankSet = setOf(" \t\r\n")

// cutLineEnd takes in the short line at which a key was cut off, but not the
// first word of a sentence after it.
func cutLineEnd(body string, end int) int {
	start := blankSet.after(body, end)
	stop := base64Set.after(body, start)
	if start == end || stop == start || byteAt(body, end-1) == '=' || end == 0 && byteAt(body, stop) == '-' {
		return end
	}
	line := body[start:stop]
	word := letters.all(line) && line[1:] == strings.ToLower(line[1:])
	alone := end > 0 && strings.Count(body[end:start], "\n") == 1 && (byteAt(body, stop) != ' ' || !letters.at(body, stop+1))
	if byteAt(body, stop) != '_' && (alone || !word && (end > 0 || len(line) >= 8)) {
		return stop
	}
	return end
}
