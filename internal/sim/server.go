package sim

import (
	"crypto/subtle"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
)

// The wire format follows this release of vLLM.
const (
	version     = "0.32.0+simulated"
	fingerprint = "vllm-" + version
)

// Server is the simulator's HTTP handler. Close it to stop its engine.
type Server struct {
	cfg      Config
	engine   *engine
	routes   map[string]route
	store    responseStore
	stop     chan struct{}
	stopOnce sync.Once
	stepping sync.WaitGroup
}

type route struct {
	method string
	serve  http.HandlerFunc
}

// New starts a simulator.
func New(cfg Config) *Server {
	cfg = cfg.withDefaults()
	m := newMetrics(cfg)
	s := &Server{cfg: cfg, engine: newEngine(cfg, m), stop: make(chan struct{})}
	s.routes = map[string]route{
		"/v1/chat/completions": {http.MethodPost, s.infer(chatDialect)},
		"/v1/completions":      {http.MethodPost, s.infer(textDialect)},
		"/v1/responses":        {http.MethodPost, s.infer(responsesDialect)},
		"/v1/messages":         {http.MethodPost, s.infer(messagesDialect)},
		"/v1/embeddings":       {http.MethodPost, s.pool("embd-", (*exchange).embeddings)},
		"/v1/models":           {http.MethodGet, s.models},
		"/tokenize":            {http.MethodPost, s.tokenize},
		"/version":             {http.MethodGet, s.version},
		"/health":              {http.MethodGet, s.health},
		"/metrics":             {http.MethodGet, m.handler.ServeHTTP},
	}
	for _, path := range []string{"/rerank", "/v1/rerank", "/v2/rerank"} {
		s.routes[path] = route{http.MethodPost, s.pool("score-", (*exchange).rerank)}
	}
	for _, path := range []string{"/score", "/v1/score"} {
		s.routes[path] = route{http.MethodPost, s.pool("score-", (*exchange).score)}
	}
	if !cfg.NoReset {
		s.routes["/reset_prefix_cache"] = route{http.MethodPost, s.reset}
	}
	s.stepping.Go(func() { s.engine.run(s.stop) })
	return s
}

// Close stops the engine. Open and later inference requests end with an error.
func (s *Server) Close() {
	s.stopOnce.Do(func() { close(s.stop) })
	s.stepping.Wait()
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Tokentape-Simulated", "true")
	switch route, found := s.routes[r.URL.Path]; {
	case !s.authorized(r):
		writeJSON(w, http.StatusUnauthorized, object{"error", "Unauthorized"})
	case !found:
		writeJSON(w, http.StatusNotFound, object{"detail", "Not Found"})
	case r.Method != route.method:
		w.Header().Set("Allow", route.method)
		writeJSON(w, http.StatusMethodNotAllowed, object{"detail", "Method Not Allowed"})
	default:
		route.serve(w, r)
	}
}

func (s *Server) authorized(r *http.Request) bool {
	if s.cfg.APIKey == "" || !strings.HasPrefix(r.URL.Path, "/v1") && !strings.HasPrefix(r.URL.Path, "/v2") {
		return true
	}
	scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare([]byte(key), []byte(s.cfg.APIKey)) == 1
}

func (s *Server) version(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, object{"version", version})
}

func (s *Server) health(w http.ResponseWriter, _ *http.Request) {
	select {
	case <-s.stop:
		w.WriteHeader(http.StatusServiceUnavailable)
	default:
	}
}

func (s *Server) models(w http.ResponseWriter, _ *http.Request) {
	now := int(time.Now().Unix())
	permission := object{"id", newID("modelperm-"), "object", "model_permission", "created", now,
		"allow_create_engine", false, "allow_sampling", true, "allow_logprobs", true, "allow_search_indices", false,
		"allow_view", true, "allow_fine_tuning", false, "organization", "*", "group", nil, "is_blocking", false}
	card := func(name string, parent, length any) object {
		return object{"id", name, "object", "model", "created", now, "owned_by", "vllm", "root", name,
			"parent", parent, "max_model_len", length, "permission", []object{permission}}
	}
	cards := []object{card(s.cfg.Model, nil, s.cfg.MaxModelLen)}
	for _, name := range s.cfg.Adapters {
		cards = append(cards, card(name, s.cfg.Model, nil))
	}
	writeJSON(w, http.StatusOK, object{"object", "list", "data", cards})
}

func (s *Server) reset(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, object{"success", s.cfg.FakeReset || s.engine.resetCache()})
}

func (s *Server) tokenize(w http.ResponseWriter, r *http.Request) {
	req, err := s.readRequest(w, r)
	var tokens []token
	if err == nil {
		if prompt := req.json.Get("prompt"); prompt.Type == gjson.String {
			tokens = appendText([]token{}, prompt.Str)
		} else {
			tokens, err = req.chatPrompt(s.cfg)
		}
	}
	if err != nil {
		err.write(w)
		return
	}
	writeJSON(w, http.StatusOK, object{"count", len(tokens), "max_model_len", s.cfg.MaxModelLen, "tokens", tokens, "token_strs", nil})
}
