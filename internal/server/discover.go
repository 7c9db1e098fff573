package server

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/transport"
)

// Engines, as they name themselves in /v1/models.
const (
	VLLM     = "vllm"
	SGLang   = "sglang"
	LlamaCpp = "llamacpp"
	TensorRT = "tensorrt_llm"
)

// Info is what a server tells about itself. Zero values are unknown.
type Info struct {
	Engine    string
	Version   string
	Simulated bool
	Models    []Model
	BlockSize int
	Slots     int  // llama.cpp's
	NoListing bool // /v1/models is a 404: a wrong URL, or a gateway that hides it
	Router    bool // llama.cpp's, whose pages are each about one model
	// Unanswered are the pages that stayed busy or broken, so that what they tell is unknown.
	Unanswered []string
}

// Model is one that a server offers.
type Model struct {
	Name    string `json:"name"`
	Context int    `json:"context_length"` // prompt plus output, in tokens
}

// Discover asks a server what it is, without running any inference. It fails
// only if nothing answers or the key is refused, since gateways hide most pages.
func (c *Client) Discover(ctx context.Context) (*Info, error) {
	listing, err := c.insist(ctx, http.MethodGet, "/v1/models")
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, c.unreachable(transport.Cause(err))
	case listing.status == http.StatusUnauthorized:
		return nil, c.unauthorized(listing.status)
	}
	info := &Info{Simulated: listing.header.Get("X-Tokentape-Simulated") == "true"}
	info.NoListing = listing.status == http.StatusNotFound
	if passing(listing.status) {
		info.Unanswered = []string{"/v1/models"}
		return info, nil
	}
	if listing.status == http.StatusOK {
		for _, m := range gjson.GetBytes(listing.body, "data").Array() {
			// An adapter lists no length; it has its base model's, which comes first.
			context := int(m.Get("max_model_len").Int())
			if context == 0 && m.Get("parent").Str != "" && len(info.Models) > 0 {
				context = info.Models[0].Context
			}
			info.Models = append(info.Models, Model{Name: m.Get("id").Str, Context: context})
			if owner := m.Get("owned_by").Str; owner == VLLM || owner == SGLang || owner == LlamaCpp || owner == TensorRT {
				info.Engine = owner
			}
		}
	}

	c.engine = info.Engine
	c.readSettings(ctx, info, listing.body)
	return info, nil
}

// readSettings reads the pages on which each engine tells about itself.
func (c *Client) readSettings(ctx context.Context, info *Info, listing []byte) {
	get := func(path string) gjson.Result {
		p, err := c.insist(ctx, http.MethodGet, path)
		if passing(p.status) {
			route, _, _ := strings.Cut(path, "?")
			info.Unanswered = append(info.Unanswered, route)
		}
		if err != nil || p.status != http.StatusOK {
			return gjson.Result{}
		}
		return gjson.ParseBytes(p.body)
	}
	switch info.Engine {
	case LlamaCpp:
		props := get("/props")
		info.Version, info.Slots = props.Get("build_info").Str, int(props.Get("total_slots").Int())
		info.BlockSize, info.Router = 1, props.Get("role").Str == "router"
		for i, listed := range gjson.GetBytes(listing, "data").Array() {
			m, own := &info.Models[i], props
			if info.Router && listed.Get("status.value").Str == "loaded" {
				own = get(about("/props", m.Name))
			}
			m.Context = cmp.Or(m.Context, int(own.Get("default_generation_settings.n_ctx").Int()))
		}
	case SGLang:
		settings := get("/server_info")
		if !settings.Exists() {
			settings = get("/get_server_info") // its name in older releases
		}
		info.Version, info.BlockSize = settings.Get("version").Str, int(settings.Get("page_size").Int())
	default:
		info.Version = get("/version").Get("version").Str
	}
}

// metricsPath is that of the Prometheus page. TensorRT-LLM's /metrics is a queue of JSON, which reading empties.
func (c *Client) metricsPath() string {
	if c.engine == TensorRT {
		return "/prometheus/metrics"
	}
	return "/metrics"
}

// about is the path of a router's page on one model. Asking must not load the
// model, which could put out another.
func about(path, model string) string {
	return path + "?" + url.Values{"model": {model}, "autoload": {"false"}}.Encode()
}

// Find returns the model of a name, or nil.
func (i *Info) Find(name string) *Model {
	for n := range i.Models {
		if i.Models[n].Name == name {
			return &i.Models[n]
		}
	}
	return nil
}

func (c *Client) unreachable(cause string) error {
	if cause == transport.Untrusted {
		return fmt.Errorf("%s has an %s; name its authority with --ca-file", c.Endpoint, cause)
	}
	if shortageReasons[cause] != "" {
		return fmt.Errorf("this machine could not open a connection to %s (%s); check its limits, such as ulimit -n", c.Endpoint, cause)
	}
	return unavailableError{fmt.Errorf("cannot reach %s (%s); check --target and that the server is up", c.Endpoint, cause)}
}

func (c *Client) busy(what string, status int) error {
	return unavailableError{fmt.Errorf("%s answered %s with HTTP %d, %d times over; check --target and the server's log", c.Endpoint, what, status, retries+1)}
}

func (c *Client) unauthorized(status int) error {
	if c.APIKey == "" {
		return fmt.Errorf("%s wants an API key (HTTP %d); set TOKENTAPE_API_KEY or pass --api-key", c.Endpoint, status)
	}
	return fmt.Errorf("%s refused the API key (HTTP %d); check --api-key, TOKENTAPE_API_KEY or VLLM_API_KEY", c.Endpoint, status)
}
