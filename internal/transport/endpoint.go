// Package transport is how capture and replay reach a server: its address, a
// connection pool that suits vLLM, limits on silence, and errors that are safe
// to print.
package transport

import (
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// Endpoint is a server's base address.
type Endpoint struct{ base url.URL }

// ParseEndpoint accepts a URL with or without /v1 or a trailing slash. Its
// errors never repeat the URL, which can hold a password.
func ParseEndpoint(raw string) (*Endpoint, error) {
	raw = strings.TrimSpace(raw)
	if raw != "" && !strings.Contains(raw, "://") {
		raw = "http://" + raw
	}
	u, err := url.Parse(raw)
	if err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, errors.New("not an http or https URL; write it like http://127.0.0.1:8000")
	}
	if u.Port() != "" {
		if port, err := strconv.ParseUint(u.Port(), 10, 16); err != nil || port == 0 {
			return nil, errors.New("the URL's port must be between 1 and 65535")
		}
	}
	u.Path, u.RawPath = strings.TrimRight(u.Path, "/"), strings.TrimRight(u.RawPath, "/")
	for _, suffix := range []string{"/v1/chat/completions", "/v1/completions", "/v1"} {
		u.Path, u.RawPath = strings.TrimSuffix(u.Path, suffix), strings.TrimSuffix(u.RawPath, suffix)
	}
	u.Fragment = ""
	return &Endpoint{base: *u}, nil
}

// String gives the address without its password and query.
func (e *Endpoint) String() string {
	return (&url.URL{Scheme: e.base.Scheme, Host: e.base.Host, Path: e.base.Path}).String()
}

// Aim points a request, whose URL holds a path and a query, at the server.
func (e *Endpoint) Aim(r *http.Request) {
	u := &url.URL{Scheme: e.base.Scheme, Host: e.base.Host, Path: e.base.Path + r.URL.Path}
	u.RawQuery, u.ForceQuery = r.URL.RawQuery, r.URL.ForceQuery
	u.RawPath = e.base.EscapedPath() + r.URL.EscapedPath()
	if e.base.RawQuery != "" {
		u.RawQuery = strings.TrimSuffix(e.base.RawQuery+"&"+r.URL.RawQuery, "&")
	}
	r.URL, r.Host = u, e.base.Host
	if user := e.base.User; user != nil && r.Header.Get("Authorization") == "" {
		password, _ := user.Password()
		r.SetBasicAuth(user.Username(), password)
	}
}
