package capture

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/transport"
)

const (
	maxModels    = 1024 // that are remembered
	maxModelName = 256
	maxListing   = 8 << 20

	listingTimeout = 30 * time.Second
	listingWait    = 2 * time.Second // for which records wait in the queue

	// After a listing that lacks the name, the pause doubles from one to the other.
	minListingPause, maxListingPause = time.Second, 5 * time.Minute

	listingAgent = "tokentape-capture"
)

// servedModels knows which names are the upstream's own, and not a client's text.
// A reply does not show that, since SGLang and others answer to any name and
// repeat it. Only the recorder's worker uses it, until close.
type servedModels struct {
	upstream *transport.Endpoint
	pool     *http.Transport // its own, so that no client's request waits for it
	notices  *notices

	listed  map[string]bool   // by the upstream or the operator; true once a reply has named it too
	aliases map[string]string // the model that last served each other name
	sole    string            // the upstream's only model, if it gives that to every name

	pending chan listing // nil unless the upstream is being asked
	next    time.Time    // before which it is not asked again
	pause   time.Duration

	ctx    context.Context
	cancel context.CancelFunc
}

// A listing is the answer to one request for /v1/models.
type listing struct {
	wanted string
	names  []string
	sole   string
	err    error
}

func newServedModels(cfg Config, upstream *transport.Endpoint, notices *notices) *servedModels {
	s := &servedModels{upstream: upstream, pool: transport.NewPoolTrusting(cfg.UpstreamRoots), notices: notices, listed: map[string]bool{}}
	s.aliases = map[string]string{}
	s.pool.DisableKeepAlives = true
	s.ctx, s.cancel = context.WithCancel(context.Background())
	for _, name := range cfg.Models {
		s.listed[name] = false
	}
	return s
}

// close ends a request for the listing, if one is open.
func (s *servedModels) close() { s.cancel() }

// readable returns the name asked for if the upstream serves it, and else nothing.
func (s *servedModels) readable(asked, answered string, sender credentials) string {
	if asked == "" || len(asked) > maxModelName {
		return ""
	}
	if asked == answered && s.lists(asked, sender) {
		s.listed[asked] = true
	}
	if !s.listed[asked] {
		return ""
	}
	return asked
}

func (s *servedModels) lists(name string, sender credentials) bool {
	if _, known := s.listed[name]; known {
		return true
	}
	select {
	case late := <-s.pending:
		s.learn(late)
	default:
	}
	if _, known := s.listed[name]; !known && s.pending == nil && time.Now().After(s.next) {
		s.ask(name, sender)
	}
	_, known := s.listed[name]
	return known
}

func (s *servedModels) ask(wanted string, sender credentials) {
	answer := make(chan listing, 1)
	s.pending = answer
	go func() {
		models, err := s.fetch(sender)
		answer <- listing{wanted, namesOf(models), soleOf(models), err}
	}()
	select {
	case l := <-answer:
		s.learn(l)
	case <-time.After(listingWait):
		s.notices.warnHourly("the upstream is slow to list its models; until it has, their names are stored as pseudonyms")
	}
}

func (s *servedModels) learn(l listing) {
	s.pending = nil
	if l.err == nil {
		s.sole = l.sole
	}
	for _, name := range l.names {
		if _, known := s.listed[name]; !known && (len(s.listed) < maxModels || name == l.wanted && len(s.listed) < 2*maxModels) {
			s.listed[name] = false
		}
	}
	if _, known := s.listed[l.wanted]; known {
		s.pause = 0
		return
	}
	s.pause = min(max(2*s.pause, minListingPause), maxListingPause)
	s.next = time.Now().Add(s.pause)
	if l.err != nil {
		s.notices.warnOnce("cannot read the upstream's /v1/models, so model names are stored as pseudonyms; name those to keep with --model", "cause", l.err)
	} else if s.sole == "" {
		s.notices.warnOnce("the upstream answers to a model name that it does not list, which is stored as a pseudonym; to keep it, name it with --model")
	}
}

// fetch has errors that quote nothing of the reply.
func (s *servedModels) fetch(sender credentials) (models []gjson.Result, err error) {
	ctx, cancel := context.WithTimeout(s.ctx, listingTimeout)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, "/v1/models", nil)
	if err != nil {
		return nil, err
	}
	r.Header.Set("User-Agent", listingAgent)
	sender.addTo(r.Header)
	s.upstream.Aim(r)
	resp, err := s.pool.RoundTrip(r) // which follows no redirect
	if err != nil {
		return nil, errors.New(transport.Cause(err))
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("HTTP %d", resp.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxListing))
	if err != nil {
		return nil, errors.New(transport.Cause(err))
	}
	if models = gjson.GetBytes(body, "data.#(id)#").Array(); len(models) == 0 {
		return nil, errors.New("it names no model")
	}
	return models, nil
}

func namesOf(models []gjson.Result) (names []string) {
	for _, model := range models {
		name := strings.Clone(model.Get("id").Str)
		names = append(names, name, strings.TrimSuffix(name, ":latest")) // Ollama's tag may be left out
	}
	return names
}

// soleOf returns the only model of an engine that takes no notice of a request's.
func soleOf(models []gjson.Result) string {
	if len(models) != 1 {
		return ""
	}
	if owner := models[0].Get("owned_by").Str; owner != "sglang" && owner != "llamacpp" {
		return ""
	}
	return strings.Clone(models[0].Get("id").Str)
}

// credentials are the values of a request's credentialHeaders. A server with a
// key wants it for its listing too, and the proxy has none of its own.
type credentials [len(credentialHeaders)]string

var credentialHeaders = [...]string{"Authorization", "X-Api-Key", "Api-Key"}

func credentialsOf(h http.Header) (c credentials) {
	for i, name := range credentialHeaders {
		if values := h[name]; len(values) > 0 {
			c[i] = values[0]
		}
	}
	return c
}

func (c credentials) addTo(h http.Header) {
	for i, name := range credentialHeaders {
		if c[i] != "" {
			h.Set(name, c[i])
		}
	}
}

func (c credentials) size() (n int) {
	for _, value := range c {
		n += len(value)
	}
	return n
}
