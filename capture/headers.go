package capture

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

var (
	headerName = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")
	credential = regexp.MustCompile(`(?i)auth|cookie|key|token|secret|passw|credential|signature|jwt|bearer`)
)

// checkHeaderName vets the header that the operator chose for a purpose. Its
// errors do not repeat a malformed name, which may be a header with its value.
func checkHeaderName(purpose, name string) error {
	switch {
	case name == "":
	case !headerName.MatchString(name):
		return fmt.Errorf("the %s header is not a header name; give the name alone, like X-My-Header", purpose)
	case purpose == "session" && strings.Contains(strings.ToLower(name), "session"):
		// X-Session-Key and the like are ids, and only their pseudonyms are stored.
	case credential.MatchString(name):
		return fmt.Errorf("%s may hold a credential, so it cannot be the %s header; choose another", name, purpose)
	}
	return nil
}

var hopByHop = []string{
	"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Upgrade",
}

// dropHopByHop removes the headers that concern one connection only. With
// upgrade set, it leaves those of a WebSocket handshake.
func dropHopByHop(h http.Header, upgrade bool) {
	for _, name := range append(listed(h, "Connection"), hopByHop...) {
		h.Del(name)
	}
	if upgrade {
		h.Set("Connection", "Upgrade")
		h.Set("Upgrade", "websocket")
	}
}

func isWebSocket(h http.Header) bool {
	return slices.Contains(listed(h, "Connection"), "upgrade") && slices.Contains(listed(h, "Upgrade"), "websocket")
}

// listed returns the items of a comma-separated header, in lower case.
func listed(h http.Header, name string) []string {
	var items []string
	for _, value := range h.Values(name) {
		for item := range strings.SplitSeq(value, ",") {
			item = strings.TrimSpace(item)
			if item != "" {
				items = append(items, strings.ToLower(item))
			}
		}
	}
	return items
}

// contentEncoding is empty for a body that is not compressed.
func contentEncoding(h http.Header) string {
	codings := slices.DeleteFunc(listed(h, "Content-Encoding"), func(c string) bool { return c == "identity" })
	return strings.Join(codings, ",")
}

// isSigned reports whether a header vouches for the body's exact bytes.
func isSigned(h http.Header) bool {
	return hasAny(h, "Content-Digest", "Repr-Digest", "Digest", "Content-Md5", "Signature", "X-Amz-Content-Sha256") ||
		strings.HasPrefix(h.Get("Authorization"), "AWS4-")
}

func hasAny(h http.Header, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return len(h[name]) > 0 })
}

// suppressDefaults keeps net/http from inventing the headers that h lacks.
func suppressDefaults(h http.Header, names ...string) {
	for _, name := range names {
		if _, present := h[name]; !present {
			h[name] = nil
		}
	}
}
