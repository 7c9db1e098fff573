package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/transport"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/internal/workload/schedule"
)

func (c *Config) replicaEndpoints() (endpoints []*transport.Endpoint, err error) {
	for _, url := range c.ReplicaURLs {
		endpoint, err := transport.ParseEndpoint(url)
		switch {
		case err != nil:
			return nil, configErrorf("--replica-url: %v", err)
		case strings.HasSuffix(endpoint.String(), "/metrics") && strings.Count(endpoint.String(), "/") > 2:
			return nil, configErrorf("--replica-url takes a replica's own URL, without /metrics")
		case slices.ContainsFunc(endpoints, func(e *transport.Endpoint) bool { return e.String() == endpoint.String() }):
			return nil, configErrorf("--replica-url names %s twice", endpoint)
		}
		endpoints = append(endpoints, endpoint)
	}
	return endpoints, nil
}

func (c *Config) primes() bool { return c.Cache == plan.CacheWarm || c.Cache == plan.CacheHot }

// countReplicas finds how many caches stand behind the target, and their size together.
func (t *target) countReplicas(ctx context.Context, s *selection) {
	named, watched := len(t.client.Replicas), len(t.monitor.Engines())
	if t.info.Router {
		return // llama.cpp's has a page for each model, and no replicas
	}
	listed := t.client.Workers(ctx)
	_, declared, _ := schedule.ParseReplicas(s.cfg.Replicas)
	if t.replicas = max(named, listed, watched); named == 0 && listed == 0 {
		t.replicas = max(watched, int(min(declared, mostDeclared)))
	}
	if 0 < named && named < t.replicas && (s.cfg.primes() || s.cfg.ResetCache) {
		s.warnf("--replica-url names %d of the target's %d replicas, so the others get no shared prefixes and no reset", named, t.replicas)
	}
	// Not by --replicas alone: one page can stand for several data-parallel engines.
	if all := max(named, listed); s.cfg.CacheTokens == 0 && t.CacheTokens > 0 && watched < all {
		t.CacheTokens = t.CacheTokens / watched * all
		s.warnf("only %d of %d replicas told the size of their cache, and the others are taken to be alike; name each with --replica-url", watched, all)
	}
}

// mostDeclared bounds the requests that a mistyped --replicas can cause.
const mostDeclared = 1024

// checkReplicas makes sure of the replicas that are about to be primed or reset.
func (t *target) checkReplicas(ctx context.Context, s *selection) error {
	if len(t.client.Replicas) == 0 || !s.cfg.primes() && !s.cfg.ResetCache {
		return nil
	}
	found, err := t.probers[0].CheckReplicas(ctx, ofReplica)
	switch {
	case err != nil:
		return err
	case !found.Hits:
		s.warnf("the replicas report no cache hits, so it is unchecked that --replica-url names those behind the target; start vLLM with --enable-prompt-tokens-details")
	case found.Unnamed && s.cfg.ResetCache && !t.unnamedReplicas():
		return errors.New("the target missed a prompt that every --replica-url holds, so they may not be its replicas, and none was reset; name exactly those behind the target")
	case found.Unnamed:
		s.warnf("the target missed a prompt that every --replica-url holds, so it has other replicas, which get no shared prefixes and no reset")
	case found.Twin != "":
		s.warnf("%s hit on a prompt that only another --replica-url was sent: they are one server, or share a cache", found.Twin)
	}
	return nil
}

// resetCache flushes every replica that is named, or else the target, and says how sure that is.
func (t *target) resetCache(ctx context.Context) (state string, err error) {
	prober := t.probers[0]
	if len(t.client.Replicas) == 0 {
		state, err = prober.Reset(ctx, t.info)
		if err != nil && t.unnamedReplicas() {
			err = fmt.Errorf("%w; a reset can reach its %d replicas only if --replica-url names each", err, t.replicas)
		}
	}
	weakestFirst := []string{server.ResetUnverified, server.ResetAcknowledged, server.ResetVerified, ""}
	for _, prober.Client = range t.client.Replicas {
		info, err := prober.Client.Discover(ctx)
		if err != nil {
			return "", ofReplica(err)
		}
		own, err := prober.Reset(ctx, info)
		if err != nil {
			return "", ofReplica(err)
		}
		state = weakestFirst[min(slices.Index(weakestFirst, state), slices.Index(weakestFirst, own))]
	}
	return state, err
}

// unnamedReplicas reports whether some can be reached only through the router.
func (t *target) unnamedReplicas() bool { return t.replicas > max(1, len(t.client.Replicas)) }

// replicaError points the advice of an error at the flag that named the server.
type replicaError struct{ error }

func (e replicaError) Error() string {
	return strings.ReplaceAll(e.error.Error(), "--target", "--replica-url")
}

func (e replicaError) Unwrap() error { return e.error }

func ofReplica(err error) error {
	if err == nil {
		return nil
	}
	return replicaError{err}
}
