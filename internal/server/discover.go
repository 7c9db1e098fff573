package server

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/transport"
)

// Engines, as they name themselves in /v1/models.
const (
	VLLM     = "vllm"
	SGLang   = "sglang"
	LlamaCpp = "llamacpp"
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
}

// Model is one that a server offers.
type Model struct {
	Name    string `json:"name"`
	Context int    `json:"context_length"` // prompt plus output, in tokens
}

// Discover asks a server what it is, without running any inference. It fails
// only if nothing answers or the key is refused, since gateways hide most pages.
func (c *Client) Discover(ctx context.Context) (*Info, error) {
	listing, err := c.fetch(ctx, http.MethodGet, "/v1/models")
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
	if listing.status == http.StatusOK {
		for _, m := range gjson.GetBytes(listing.body, "data").Array() {
			// An adapter lists no length; it has its base model's, which comes first.
			context := int(m.Get("max_model_len").Int())
			if context == 0 && m.Get("parent").Str != "" && len(info.Models) > 0 {
				context = info.Models[0].Context
			}
			info.Models = append(info.Models, Model{Name: m.Get("id").Str, Context: context})
			if owner := m.Get("owned_by").Str; owner == VLLM || owner == SGLang || owner == LlamaCpp {
				info.Engine = owner
			}
		}
	}

	switch info.Engine {
	case LlamaCpp:
		props := gjson.ParseBytes(c.get(ctx, "/props"))
		info.Version, info.Slots = props.Get("build_info").Str, int(props.Get("total_slots").Int())
		info.BlockSize = 1
		for i := range info.Models {
			m := &info.Models[i]
			m.Context = cmp.Or(m.Context, int(props.Get("default_generation_settings.n_ctx").Int()))
		}
	case SGLang:
		settings := gjson.ParseBytes(c.get(ctx, "/get_server_info"))
		info.Version, info.BlockSize = settings.Get("version").Str, int(settings.Get("page_size").Int())
	default:
		info.Version = gjson.GetBytes(c.get(ctx, "/version"), "version").Str
	}
	return info, nil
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
	return fmt.Errorf("cannot reach %s (%s); check --target and that the server is up", c.Endpoint, cause)
}

func (c *Client) unauthorized(status int) error {
	if c.APIKey == "" {
		return fmt.Errorf("%s wants an API key (HTTP %d); set TOKENTAPE_API_KEY or pass --api-key", c.Endpoint, status)
	}
	return fmt.Errorf("%s refused the API key (HTTP %d); check --api-key, TOKENTAPE_API_KEY or VLLM_API_KEY", c.Endpoint, status)
}
