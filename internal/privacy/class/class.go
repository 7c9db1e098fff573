// Package class says who sent a request without keeping anything that the sender
// wrote: by a keyed pseudonym, or by a name from a fixed list.
package class

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api/jsonscan"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/sanitize"
)

// What a class can be taken from.
const (
	FromKey   = "api-key"
	FromUser  = "user"
	FromAgent = "user-agent"
)

// Other is the class of a sender who cannot be given one of their own.
const Other = "other"

var nameForm = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,32}$`)

// IsName reports whether a text can be stored as a class.
func IsName(text string) bool { return nameForm.MatchString(text) }

// Pseudonyms makes the classes of keys and users.
type Pseudonyms struct{ keyed *sanitize.Sanitizer }

// NewPseudonyms gives the same classes wherever the key is the same.
func NewPseudonyms(key sanitize.Key) (Pseudonyms, error) {
	keyed, err := sanitize.New(key, trace.ModeShape)
	return Pseudonyms{keyed}, err
}

const pseudonymDigits = 12

var prefixes = map[string]string{FromKey: "key-", FromUser: "user-"}

// Of returns the class of an API key or a user's id, or nothing for an empty one.
func (p Pseudonyms) Of(from, value string) string {
	if value = strings.TrimSpace(value); from == FromKey {
		value = withoutScheme(value)
	}
	if value == "" {
		return ""
	}
	digest := p.keyed.Record(&format.Record{Session: "class " + from + " " + value}).Session
	return prefixes[from] + digest[:pseudonymDigits]
}

// withoutScheme makes a key the same in Authorization as in X-Api-Key.
func withoutScheme(credential string) string {
	if scheme, key, _ := strings.Cut(credential, " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(key)
	}
	return credential
}

var notAKey = regexp.MustCompile(`[\s"']|^[A-Z][A-Z0-9]*_[A-Z0-9_]*=.`)

// IsBareKey reports whether a line holds a key and nothing else, apart from its scheme.
func IsBareKey(line string) bool { return !notAKey.MatchString(withoutScheme(strings.TrimSpace(line))) }

// UserOf returns the id by which a request's body names its user.
func UserOf(body []byte) string {
	text := jsonscan.View(body)
	if !jsonscan.Valid(text) {
		return ""
	}
	fields := map[string]gjson.Result{}
	for name, value := range jsonscan.Named(gjson.Parse(text), "user", "safety_identifier", "metadata") {
		fields[name] = value
	}
	return cmp.Or(idIn(fields["user"]), idIn(fields["safety_identifier"]), withoutSession(idIn(fields["metadata"].Get("user_id"))))
}

func idIn(value gjson.Result) string {
	if value.Type == gjson.Number {
		return value.Raw
	}
	return value.Str
}

// withoutSession keeps a client that adds its session to the user's id from making a class of each.
func withoutSession(id string) string {
	if gjson.Get(id, "session_id").Exists() {
		return cmp.Or(gjson.Get(id, "account_uuid").Str, gjson.Get(id, "device_id").Str)
	}
	user, _, _ := strings.Cut(id, "_session_")
	return user
}
