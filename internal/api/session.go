package api

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

// SessionHeader is the header that vLLM and llm-d route sessions by.
const SessionHeader = "X-Session-Id"

// Ids that name one conversation, most specific first. A user id is not among
// them: one user has many conversations.
var sessionHeaders = []string{
	SessionHeader, "X-Dynamo-Session-Id", claudeSession, "Session-Id", "Session_id",
	"X-Session-Affinity", "X-Litellm-Session-Id", "X-Litellm-Trace-Id",
}

const claudeSession = "X-Claude-Code-Session-Id"

// HeaderSession returns the conversation that a request's headers name, and the
// one that spawned it. The operator's own header, if any, comes first.
func HeaderSession(h http.Header, operators string) (session, parent string) {
	if id := h.Get(operators); id != "" {
		return id, ""
	}
	if root, agent := h.Get(claudeSession), h.Get("X-Claude-Code-Agent-Id"); root != "" && agent != "" {
		if spawner := h.Get("X-Claude-Code-Parent-Agent-Id"); spawner != "" {
			return root + "/" + agent, root + "/" + spawner
		}
		return root + "/" + agent, root
	}
	for _, name := range sessionHeaders {
		if id := h.Get(name); id != "" {
			return id, h.Get("X-Dynamo-Parent-Session-Id")
		}
	}
	return "", ""
}

var sessionFields = fieldNames(func(f *field) bool { return f.effect == namesSession })

// BodySession returns the session id in a body, if it has one.
func BodySession(body []byte) string {
	var p parser
	for name, value := range jsonscan.Named(gjson.Parse(jsonscan.View(body)), sessionFields...) {
		findField(name, inAll).record.read(&p, value)
	}
	return strings.Clone(p.bestSession())
}

func readSession(p *parser, value gjson.Result)  { p.session = str(value) }
func readMetadata(p *parser, value gjson.Result) { p.metadataSession = str(value.Get("session_id")) }

func (p *parser) bestSession() string { return cmp.Or(p.session, p.metadataSession) }

// Opening hashes a request up to its first user message, which every turn of a
// conversation repeats. A body that is not understood is hashed whole.
func (a *API) Opening(body []byte) uint64 {
	r, err := a.Parse(body)
	if err != nil {
		return xxhash.Sum64(body)
	}
	h := xxhash.New()
	for _, m := range r.Messages {
		for _, p := range m.Parts {
			_, _ = h.WriteString(p.Text.Value) // a hash never fails
		}
		if m.Role == RoleUser || m.Role == RolePrompt {
			break
		}
	}
	return h.Sum64()
}
