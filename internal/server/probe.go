package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/filler"
)

// Prober learns how a server treats one model, with requests for a token or two.
type Prober struct {
	Client *Client
	API    *api.API
	Model  Model
	Block  int // the cache's block size, if known
	// Replicas is how many caches its requests can be spread over, if that is known.
	Replicas int

	session   string
	disturbed *bool // is set when a request succeeds only at a later try
}

// A 500 is taken for a refusal if it comes this many more times from a server that answers other requests.
const (
	confirmations = 3
	confirmPause  = 50 * time.Millisecond
)

func (p Prober) call(request *api.Request, fields api.Fields) Call {
	request.Model, request.MaxTokens = p.Model.Name, 1
	return Call{API: request.API, Body: request.API.Edit(request.Encode(), fields), Phase: PhaseProbe, Session: p.session, Tokens: 2}
}

// ask sends a call until its answer says something about the call. llama.cpp
// answers 500 when a chat template raises an error, so a steady one is a refusal.
func (p Prober) ask(ctx context.Context, call Call) (a Answer, refused bool) {
	tries := 0
	persist(ctx, func() (bool, time.Duration) {
		a, tries = p.Client.Send(ctx, call), tries+1
		if a.Status != http.StatusInternalServerError {
			return a.Passing(), a.retryAfter
		}
		if plain := p.Client.Send(ctx, p.call(p.prompt(1, 0), api.Fields{})); plain.Outcome != trace.OK {
			return true, plain.retryAfter
		}
		for n := 0; n < confirmations && a.Status == http.StatusInternalServerError && pause(ctx, confirmPause); n++ {
			a, tries = p.Client.Send(ctx, call), tries+1
		}
		refused = a.Status == http.StatusInternalServerError
		return !refused && a.Passing(), a.retryAfter
	})
	if tries > 1 && a.Outcome == trace.OK && p.disturbed != nil {
		*p.disturbed = true
	}
	return a, refused || a.Status == http.StatusBadRequest || a.Status == http.StatusUnprocessableEntity
}

// undisturbed starts a probe of the cache afresh if one of its requests had to be
// sent again: the try that failed may have left the prompt cached.
func undisturbed[T any](p Prober, probe func(Prober) (T, error)) (found T, err error) {
	p.disturbed = new(true)
	for n := 0; n <= retries && *p.disturbed && !errors.Is(err, ErrUnavailable); n++ {
		*p.disturbed = false
		found, err = probe(p)
	}
	return found, err
}

// send returns workload.ErrRefused for a request that the server finds malformed.
// The server's own words are never repeated: they can quote a key or a header.
func (p Prober) send(ctx context.Context, request *api.Request, fields api.Fields) (api.Usage, error) {
	c := p.Client
	a, refused := p.ask(ctx, p.call(request, fields))
	switch {
	case ctx.Err() != nil:
		return a.Usage, ctx.Err()
	case a.Outcome == trace.OK:
		return a.Usage, nil
	case a.Outcome == trace.Unreachable:
		return a.Usage, c.unreachable(a.Cause)
	case a.Status == http.StatusUnauthorized, a.Status == http.StatusForbidden:
		return a.Usage, c.unauthorized(a.Status)
	case a.Status == http.StatusNotFound, a.Status == http.StatusMethodNotAllowed:
		return a.Usage, fmt.Errorf("%s has no %s for model %q (HTTP %d); check --target and --model", c.Endpoint, request.API.Path, p.Model.Name, a.Status)
	case a.ErrorClass == api.ErrorToolChoice:
		return a.Usage, fmt.Errorf("the trace has tools and %s does not accept them; start vLLM with --enable-auto-tool-choice and --tool-call-parser", c.Endpoint)
	case refused:
		return a.Usage, fmt.Errorf("%w (HTTP %d)", workload.ErrRefused, a.Status)
	case passing(a.Status):
		return a.Usage, c.busy("a one-token request", a.Status)
	case a.Outcome == Endless:
		return a.Usage, fmt.Errorf("%s never ended its reply to a one-token request; check --target and any gateway before it", c.Endpoint)
	case a.Outcome == trace.HTTPError:
		return a.Usage, fmt.Errorf("%s answered a one-token request with HTTP %d; check --target and the server's log", c.Endpoint, a.Status)
	default:
		return a.Usage, fmt.Errorf("%s did not answer like an OpenAI-compatible server (%s); check --target", c.Endpoint, a.Outcome)
	}
}

func (p Prober) prompt(words int, seed uint64) *api.Request {
	return p.API.Prompt(filler.Text(words, seed))
}

// Forcing finds how far the server lets us dictate a reply's length. Being the
// first inference request, it also shows that the URL, key and model are right.
func (p Prober) Forcing(ctx context.Context) (api.Forcing, error) {
	for level := api.ForceMinTokens; ; level-- {
		fields := api.Fields{}
		if level == api.ForceMinTokens {
			fields.SetOutput(2, level) // with speculative decoding, some vLLM releases take only 1
		} else {
			fields.SetOutput(1, level)
		}
		_, err := p.send(ctx, p.prompt(1, 0), fields)
		if !errors.Is(err, workload.ErrRefused) {
			return level, err
		}
		if level == api.ForceLimit {
			return level, fmt.Errorf("%s cannot answer a one-word %s request for model %q: %w; check --model and the server's log",
				p.Client.Endpoint, p.API.Name, p.Model.Name, err)
		}
	}
}

// Count returns the prompt tokens of a request.
func (p Prober) Count(ctx context.Context, request *api.Request) (int, error) {
	usage, err := p.send(ctx, request, api.Fields{})
	if err != nil {
		return 0, err
	}
	if usage.Prompt == nil {
		return 0, workload.ErrNoUsage
	}
	return *usage.Prompt, nil
}

// Cache is how a server's prefix cache behaved under a probe.
type Cache struct {
	Hits        bool // a repeated prompt was reported as cached
	ToTheToken  bool // the cache has no blocks
	SaltWorks   bool
	SaltRefused bool
}

// canary is a prompt of several cache blocks that no server has seen.
type canary struct {
	Prober
	seed uint64
}

func (p Prober) newCanary() canary { return canary{p, rand.Uint64()} }

// hit sends the prompt and reports whether most of it was cached. An absent
// count is a miss, since some releases leave out a zero.
func (c canary) hit(ctx context.Context, salt string) (bool, api.Usage, error) {
	// Long enough that a template's own preamble is the lesser part.
	words := max(160, 4*cmp.Or(c.Block, 128))
	if c.Model.Context > 0 {
		words = min(words, c.Model.Context*3/4)
	}
	fields := api.Fields{}
	if salt != "" {
		fields.SetCacheSalt(salt)
	}
	usage, err := c.send(ctx, c.prompt(words, c.seed), fields)
	return err == nil && usage.Prompt != nil && usage.Cached != nil && *usage.Cached > *usage.Prompt-words/2, usage, err
}

// Cache sends one prompt under a salt, again, and under another salt. Only miss,
// hit, miss shows that cache_salt works: servers ignore fields they do not know.
// Behind a router each step is repeated until some replica must have seen the prompt twice.
func (p Prober) Cache(ctx context.Context) (Cache, error) {
	return undisturbed(p, func(p Prober) (Cache, error) { return p.cache(ctx) })
}

func (p Prober) cache(ctx context.Context) (Cache, error) {
	c := p.newCanary()
	salt := fmt.Sprintf("%016x", c.seed)
	early, _, err := c.hit(ctx, salt)
	refused := false
	if errors.Is(err, workload.ErrRefused) {
		salt, refused = "", true
		early, _, err = c.hit(ctx, "")
	}
	if err != nil {
		return Cache{}, err
	}
	again, usage, err := c.hit(ctx, salt)
	for n := 1; n < p.Replicas && err == nil && !again; n++ {
		again, usage, err = c.hit(ctx, salt)
	}
	if err != nil || !again {
		return Cache{SaltRefused: refused}, err
	}
	cache := Cache{Hits: true, SaltRefused: refused, ToTheToken: *usage.Cached%8 != 0}
	cache.SaltWorks = !refused && !early
	for n := uint64(0); n < uint64(max(1, p.Replicas)) && cache.SaltWorks; n++ {
		leaked, _, err := c.hit(ctx, fmt.Sprintf("%016x", ^c.seed+n))
		if err != nil {
			return Cache{}, err
		}
		cache.SaltWorks = !leaked
	}
	return cache, nil
}

// Overclaims reports whether the server calls most of a prompt cached that it cannot
// have seen. The length matters to a router that has only long ones prefilled elsewhere.
func (p Prober) Overclaims(ctx context.Context, tokens int) bool {
	usage, err := p.send(ctx, p.prompt(tokens*9/10, rand.Uint64()), api.Fields{})
	return err == nil && usage.Prompt != nil && usage.Cached != nil && *usage.Cached > *usage.Prompt-tokens/2
}

// HasBlocks reports whether a repeated prompt hits in whole blocks of a size, and so
// leaves much of itself out. The prompt has no more tokens than the server is known to take.
func (p Prober) HasBlocks(ctx context.Context, size, longest int) bool {
	words, seed := min(longest*9/10, size*7/4), rand.Uint64()
	_, err := p.send(ctx, p.prompt(words, seed), api.Fields{})
	if err != nil {
		return false
	}
	usage, err := p.send(ctx, p.prompt(words, seed), api.Fields{})
	if err != nil || usage.Prompt == nil {
		return false
	}
	hit := *cmp.Or(usage.Cached, new(0))
	return hit == (*usage.Prompt-1)/size*size && *usage.Prompt-hit > 16
}
