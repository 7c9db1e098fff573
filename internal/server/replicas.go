package server

import (
	"context"
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/transport"
)

// At returns a client with the same key, headers and limits for another address.
func (c Client) At(endpoint *transport.Endpoint) *Client {
	c.Endpoint, c.Replicas = endpoint, nil
	return &c
}

// Workers is how many replicas vLLM's router lists, or zero for any other server.
// Their addresses go unused: only the user decides who gets the key and the prompts.
func (c *Client) Workers(ctx context.Context) int {
	p, err := c.fetch(ctx, http.MethodGet, "/list_workers")
	if urls := gjson.GetBytes(p.body, "urls"); err == nil && p.status == http.StatusOK && urls.IsArray() {
		return len(urls.Array())
	}
	return 0
}

// Engines lists the watched pages that are an engine's.
func (m *Monitor) Engines() (pages []string) {
	for i, page := range m.first {
		if page.isEngine() {
			pages = append(pages, m.pages[i].String())
		}
	}
	return pages
}

// Fleet is what a prompt sent to each named replica, and then to the target, has shown.
type Fleet struct {
	Hits    bool   // without them nothing shows
	Twin    string // a replica that held the prompt before it was sent there
	Unnamed bool   // the target missed, so it has a replica that is not among them
}

// CheckReplicas holds the client's replicas against its target. The errors of a replica,
// and nil, pass through blame.
func (p Prober) CheckReplicas(ctx context.Context, blame func(error) error) (Fleet, error) {
	return undisturbed(p, func(p Prober) (found Fleet, err error) {
		c := p.newCanary()
		for _, c.Client = range p.Client.Replicas {
			early, _, err := c.hit(ctx, "")
			if err != nil {
				return found, blame(err)
			}
			if early {
				found.Twin = c.Client.Endpoint.String()
			}
		}
		if found.Hits, _, err = c.hit(ctx, ""); err != nil || !found.Hits {
			return found, blame(err)
		}
		c.Client = p.Client
		for n := 0; n < 2*len(p.Client.Replicas)+2 && !found.Unnamed; n++ {
			c.session = fmt.Sprintf("%016x-%d", c.seed, n)
			hit, usage, err := c.hit(ctx, "")
			if err != nil {
				return found, err
			}
			found.Unnamed = !hit && usage.Cached != nil // a gateway may drop the count
		}
		return found, nil
	})
}
