package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/transport"
)

// How sure we are that a reset happened.
const (
	ResetVerified     = "verified"     // a prompt that hit before it missed after it
	ResetAcknowledged = "acknowledged" // the server said so, and reports no hits to check by
	ResetUnverified   = "unverified"   // a bare 200, which vLLM before 0.26 also sent when it refused
)

var errNoRoute = errors.New("no such route")

// Reset flushes the server's prefix cache, and fails if it can tell that the
// cache survived.
func (p Prober) Reset(ctx context.Context, info *Info) (string, error) {
	return undisturbed(p, func(p Prober) (string, error) { return p.reset(ctx, info) })
}

func (p Prober) reset(ctx context.Context, info *Info) (string, error) {
	// Two prompts, since llama.cpp moves the earlier one from its slot to a second
	// cache that erasing the slot leaves alone.
	canaries := []canary{p.newCanary(), p.newCanary()}
	var checkable bool
	for _, c := range []canary{canaries[0], canaries[1], canaries[1]} {
		var err error
		if checkable, _, err = c.hit(ctx, ""); err != nil {
			return "", err
		}
	}
	state, err := p.Client.flush(ctx, info)
	if err != nil || !checkable {
		return state, err
	}
	for _, c := range []canary{canaries[1], canaries[0]} {
		survived, _, err := c.hit(ctx, "")
		if err != nil {
			return "", err
		}
		if survived {
			advice := "an offload tier or another replica may hold it"
			if info.Engine == LlamaCpp {
				advice = "start llama.cpp with --cache-ram 0"
			}
			return "", fmt.Errorf("%s accepted the cache reset, but a prompt sent before it still hits; %s, or leave out --reset-cache", p.Client.Endpoint, advice)
		}
	}
	return ResetVerified, nil
}

func (c *Client) flush(ctx context.Context, info *Info) (string, error) {
	ways := []struct {
		engine, advice string
		flush          func() (string, error)
	}{
		{VLLM, "start vLLM with VLLM_SERVER_DEV_MODE=1", func() (string, error) {
			state, err := c.post(ctx, "/reset_prefix_cache?reset_external=true")
			if err != nil && !errors.Is(err, errNoRoute) {
				// Some releases fail that when they have no offload tier.
				return c.post(ctx, "/reset_prefix_cache")
			}
			return state, err
		}},
		{TensorRT, "restart TensorRT-LLM", func() (string, error) {
			if info.Engine != TensorRT {
				return "", errNoRoute // it was tried as vLLM's
			}
			return c.post(ctx, "/reset_prefix_cache")
		}},
		{SGLang, "let /flush_cache through to SGLang", func() (string, error) {
			// It counts our last probe as pending for a moment after its reply, and refuses unless told to wait.
			return c.post(ctx, "/flush_cache?timeout=5")
		}},
		{LlamaCpp, "start llama.cpp with --slot-save-path and --cache-ram 0", func() (state string, err error) {
			for slot := 0; slot < max(info.Slots, 1) && err == nil; slot++ {
				state, err = c.post(ctx, fmt.Sprintf("/slots/%d?action=erase", slot))
			}
			return state, err
		}},
	}
	advice := "aim --target at the engine itself"
	for _, way := range ways {
		if info.Engine == way.engine {
			advice = way.advice
		} else if info.Engine != "" {
			continue
		}
		if state, err := way.flush(); !errors.Is(err, errNoRoute) {
			return state, err
		}
	}
	return "", fmt.Errorf("%s offers no way to reset its cache; %s, or leave out --reset-cache", c.Endpoint, advice)
}

func (c *Client) post(ctx context.Context, path string) (string, error) {
	p, err := c.insist(ctx, http.MethodPost, path)
	success := gjson.GetBytes(p.body, "success")
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case err != nil:
		return "", c.unreachable(transport.Cause(err))
	case p.status == http.StatusNotFound, p.status == http.StatusMethodNotAllowed, p.status == http.StatusNotImplemented:
		return "", errNoRoute
	case p.status == http.StatusUnauthorized, p.status == http.StatusForbidden:
		return "", c.unauthorized(p.status)
	case passing(p.status):
		return "", c.busy("the cache reset", p.status)
	case p.status != http.StatusOK, success.Type == gjson.False:
		return "", fmt.Errorf("%s refused to reset its cache, as servers do while requests are running; stop other traffic, or leave out --reset-cache", c.Endpoint)
	case success.Type == gjson.True:
		return ResetAcknowledged, nil
	default:
		return ResetUnverified, nil
	}
}
