package api

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

var (
	credentialFields    = fieldNames(func(f *field) bool { return f.effect == credential })
	removedWhenReplayed = fieldNames(func(f *field) bool { return f.removed == whenReplayed })
	removedWhenForced   = fieldNames(func(f *field) bool { return f.removed == whenForced })
	removedWhenGreedy   = fieldNames(func(f *field) bool { return f.removed == whenGreedy })
)

// Fields are changes to a body's top level: a JSON value to set, or "" to remove.
type Fields map[string]string

// Apply returns the body with the changes made. Every other member keeps its
// bytes and its place, so big integers and key order survive.
func (f Fields) Apply(body []byte) []byte {
	out := Object{buf: make([]byte, 0, len(body)+128)}
	for name, value := range jsonscan.Members(gjson.ParseBytes(body)) {
		if _, changed := f[name]; !changed {
			out.Raw(name, value.Raw)
		}
	}
	names := make([]string, 0, len(f))
	for name, value := range f {
		if value != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		out.Raw(name, f[name])
	}
	return out.Bytes()
}

func (f Fields) drop(names ...string) {
	for _, name := range names {
		f[name] = ""
	}
}

// SetModel names the model.
func (f Fields) SetModel(model string) { f["model"] = string(appendString(nil, model)) }

// SetCacheSalt keeps the request's cache entries apart from other salts'.
func (f Fields) SetCacheSalt(salt string) { f["cache_salt"] = string(appendString(nil, salt)) }

// DropCacheSalt removes the salt, for servers that would refuse it.
func (f Fields) DropCacheSalt() { f.drop("cache_salt", "extra_key") }

// SetStream chooses between a stream that ends with token counts and one reply.
func (f Fields) SetStream(stream bool) {
	f["stream"], f["stream_options"] = "", ""
	if stream {
		f["stream"], f["stream_options"] = "true", `{"include_usage":true}`
	}
}

// DropCredentials removes the keys that gateways accept in the body.
func (f Fields) DropCredentials() { f.drop(credentialFields...) }

// DropToolCredentials removes from a body's tools the keys for the servers that they call.
func (f Fields) DropToolCredentials(body []byte) {
	var tools []string
	var found bool
	for tool := range jsonscan.Items(gjson.GetBytes(body, "tools")) {
		if !tool.Get("authorization").Exists() && !tool.Get("headers").Exists() {
			tools = append(tools, tool.Raw)
			continue
		}
		without := Fields{"authorization": "", "headers": ""}.Apply([]byte(tool.Raw))
		tools = append(tools, string(without))
		found = true
	}
	if found {
		f["tools"] = "[" + strings.Join(tools, ",") + "]"
	}
}

// DropRouting removes what could make a server or gateway contact a host of the
// trace's choosing, and the ids that replay sends as headers of its own.
func (f Fields) DropRouting() { f.drop(removedWhenReplayed...) }

// Forcing is how far a server lets a client dictate a reply's length.
type Forcing int

// Each level includes those before it.
const (
	ForceLimit     Forcing = iota // max_tokens only
	ForceIgnoreEOS                // the model cannot stop early
	ForceMinTokens                // nor emit invisible end tokens instead of text
)

// SetOutput asks for replies of exactly this many tokens.
func (f Fields) SetOutput(tokens int, level Forcing) {
	f.drop(removedWhenForced...)
	f["max_tokens"] = strconv.Itoa(tokens)
	if level >= ForceIgnoreEOS {
		f["ignore_eos"] = "true"
	}
	if level >= ForceMinTokens {
		f["min_tokens"] = f["max_tokens"]
	}
}

// Edit gives one text of a parsed body a new value.
type Edit struct {
	At    Text
	Value string
}

// Splice returns the body that the texts were parsed from, with the edits made.
func Splice(body []byte, edits []Edit) []byte {
	slices.SortFunc(edits, func(a, b Edit) int { return cmp.Compare(a.At.start, b.At.start) })
	out, done := make([]byte, 0, len(body)+64), 0
	for _, e := range edits {
		if e.At.Editable() && e.At.start >= done {
			out = appendString(append(out, body[done:e.At.start]...), e.Value)
			done = e.At.end
		}
	}
	return append(out, body[done:]...)
}
