package server

import (
	"context"
	"net/http"
	"time"

	"github.com/tidwall/gjson"
)

const readyEvery = 500 * time.Millisecond

// WaitReady returns when the server answers and offers the model (any model, if
// that is empty), and reports false if the time runs out first. A refused key or
// a missing page ends the wait: time will not cure those.
func (c *Client) WaitReady(ctx context.Context, model string, patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for !c.ready(ctx, model) {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(readyEvery):
		}
	}
	return true
}

func (c *Client) ready(ctx context.Context, model string) bool {
	if health, err := c.fetch(ctx, http.MethodGet, "/health"); err != nil || health.status >= 500 {
		return false
	}
	listing, err := c.fetch(ctx, http.MethodGet, "/v1/models")
	if err != nil || listing.status != http.StatusOK {
		return err == nil && listing.status < 500 && !passing(listing.status)
	}
	for _, id := range gjson.GetBytes(listing.body, "data.#.id").Array() {
		if model == "" || id.Str == model {
			return true
		}
	}
	return false
}
