package sim

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

// An exchange is one accepted inference request.
type exchange struct {
	*Server
	dialect
	req      *request
	asked    gjson.Result // the body before it became a chat
	seen     Request
	id       string
	n        int // choices for each prompt
	replies  []reply
	seqs     []*sequence // one for each reply
	progress chan struct{}
}

func (s *Server) infer(d dialect) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		x, err := s.accept(d, w, r)
		if err == nil {
			err = x.plan()
		}
		if err != nil {
			d.refuse(err, w)
			return
		}
		s.engine.submit(x.seqs)
		d.answer(x, r.Context(), w)
	}
}

func (s *Server) accept(d dialect, w http.ResponseWriter, r *http.Request) (x *exchange, err *apiError) {
	x = &exchange{Server: s, dialect: d, id: newID(d.idPrefix), n: 1, progress: make(chan struct{}, 1)}
	x.seen = Request{Arrived: time.Now(), Path: r.URL.Path, Header: r.Header}
	if id := r.Header.Get("X-Request-Id"); id != "" && d.idPrefix != responsePrefix {
		x.id = d.idPrefix + id
	}
	if x.req, err = s.readRequest(w, r); err != nil {
		return nil, err
	}
	x.seen.Body, x.asked = x.req.body, x.req.json
	if d.toChat == nil {
		return x, nil
	}
	chat, err := d.toChat(x)
	if err != nil {
		return nil, err
	}
	x.req, err = s.parseRequest(marshal(append(chat, "model", x.req.Model, "stream", x.req.Stream)))
	return x, err
}

func (x *exchange) answerChoices(ctx context.Context, w http.ResponseWriter) {
	if x.req.Stream {
		x.stream(ctx, w)
	} else {
		x.respond(ctx, w)
	}
}

func (x *exchange) prompts() ([][]token, *apiError) {
	if !x.chat {
		return x.req.textPrompts("prompt")
	}
	prompt, err := x.req.chatPrompt(x.cfg)
	return [][]token{prompt}, err
}

func (x *exchange) plan() *apiError {
	if err := x.req.validate(x.cfg); err != nil {
		return err
	}
	prompts, err := x.prompts()
	if err != nil {
		return err
	}
	if x.n = valueOr(x.req.N, 1); x.n*len(prompts) > maxChoices {
		return badRequest("prompt", "a request can ask for at most %d choices", maxChoices)
	}
	salt := valueOr(x.req.CacheSalt, "")
	if x.cfg.IgnoreSalt {
		salt = ""
	}
	for _, prompt := range prompts {
		settings, err := x.req.sampling(x.cfg, x.chat, len(prompt))
		if err != nil {
			return err
		}
		for choice := range x.n {
			r := compose(prompt, choice, settings)
			tokens := slices.Clip(prompt)
			for _, o := range r.outputs {
				tokens = append(tokens, o.id)
			}
			x.replies = append(x.replies, r)
			x.seqs = append(x.seqs, &sequence{
				promptLen: len(prompt),
				outputLen: len(r.outputs),
				keys:      blockKeys(x.req.Model, salt, tokens, x.cfg.BlockSize),
				finish:    r.finish,
				progress:  x.progress,
			})
		}
	}
	return nil
}

// follow passes each token to emit as the engine produces it, and calls flush
// before each wait. It then accounts for the request, and reports whether it finished.
func (x *exchange) follow(ctx context.Context, emit func(choice, at int), flush func() error) (finished bool) {
	defer func() { x.settle(finished) }()
	next := make([]int, len(x.seqs))
	for open := len(x.seqs); open > 0; {
		if flush() != nil {
			return false
		}
		select {
		case <-x.progress:
		case <-ctx.Done():
			return false
		case <-x.stop:
			return false
		}
		for more := true; more; {
			more = false
			for i, s := range x.seqs {
				if next[i] < int(s.produced.Load()) {
					emit(i, next[i])
					more = true
					if next[i]++; next[i] == s.outputLen {
						open--
					}
				}
			}
		}
	}
	return true
}

func (x *exchange) wait(ctx context.Context) (finished bool) {
	return x.follow(ctx, func(int, int) {}, func() error { return nil })
}

func (x *exchange) settle(finished bool) {
	if !finished {
		x.engine.abort(x.seqs)
	}
	x.seen.Aborted = !finished
	for i, s := range x.seqs {
		if x.replies != nil { // a pooling pass generates nothing
			x.seen.OutputTokens += int(s.produced.Load())
		}
		if i%x.n == 0 { // a prompt counts once, however many choices it has
			x.seen.PromptTokens += s.promptLen
			x.seen.ReusedTokens += int(s.cached.Load())
		}
	}
	// vLLM reports the hits of one sequence: a stream's first, or else the last, which can hit on its siblings.
	reported := x.seqs[len(x.seqs)-1]
	if x.req.Stream {
		reported = x.seqs[0]
	}
	x.seen.CachedTokens = int(reported.cached.Load())
	if x.cfg.Observe != nil {
		x.cfg.Observe(x.seen)
	}
}

func (x *exchange) envelope(kind string, choices ...object) object {
	return object{"id", x.id, "object", kind, "created", int(x.seen.Arrived.Unix()), "model", x.req.Model, "choices", choices}
}

// createdTokens is how much of the prompt this request added to the cache.
func (x *exchange) createdTokens() int {
	return x.seen.PromptTokens/x.cfg.BlockSize*x.cfg.BlockSize - x.seen.CachedTokens
}

// finalUsage has every key in a whole response. In a stream, null ones are left out.
func (x *exchange) finalUsage() object {
	set := func(o object, key string, v any) object {
		if v == nil && x.req.Stream {
			return o
		}
		return append(o, key, v)
	}
	var created, promptDetails, outputDetails any
	if x.chat {
		created = x.createdTokens()
	}
	if !x.cfg.NoCacheDetails {
		details := set(object{"cached_tokens", x.seen.CachedTokens}, "created_cache_tokens", created)
		promptDetails = set(details, "multimodal_tokens", nil)
	}
	if x.chat && x.cfg.Reasoning {
		thought := 0
		for _, r := range x.replies {
			thought += r.count(reasoning)
		}
		outputDetails = object{"reasoning_tokens", thought}
	}
	u := set(usage(x.seen.PromptTokens, x.seen.OutputTokens), "prompt_tokens_details", promptDetails)
	return set(u, "completion_tokens_details", outputDetails)
}

func (x *exchange) respond(ctx context.Context, w http.ResponseWriter) {
	if !x.wait(ctx) {
		errClosed.write(w)
		return
	}
	choices := make([]object, len(x.replies))
	for i := range choices {
		choices[i] = x.wholeChoice(i, &x.replies[i])
	}
	body := append(x.envelope(x.whole, choices...), "service_tier", nil, "system_fingerprint", fingerprint, "usage", x.finalUsage())
	if x.chat {
		body = append(body, "prompt_logprobs", nil, "prompt_token_ids", nil, "prompt_text", nil)
	}
	writeJSON(w, http.StatusOK, append(body, "kv_transfer_params", nil, "ec_transfer_params", nil, "metrics", nil))
}

func (x *exchange) stream(ctx context.Context, w http.ResponseWriter) {
	out := newEventStream(w)
	options := x.req.StreamOptions
	withUsage := options != nil && options.IncludeUsage
	chunk := func(choice object, prompt, output int, last bool) object {
		c := x.envelope(x.part, choice)
		if withUsage && options.ContinuousUsage {
			return append(c, "usage", usage(prompt, output))
		}
		if !withUsage && last { // otherwise the usage event has it
			return append(c, "system_fingerprint", fingerprint)
		}
		return c
	}

	opened := !x.chat
	finished := x.follow(ctx, func(i, at int) {
		prompt := x.seqs[i].promptLen
		if !opened {
			opened = true
			for index := range x.seqs {
				out.data(append(chunk(roleChoice(index), prompt, 0, false), "prompt_token_ids", nil, "prompt_text", nil))
			}
		}
		if choice := x.partChoice(i, &x.replies[i], at); choice != nil {
			out.data(chunk(choice, prompt, at+1, at+1 == x.seqs[i].outputLen))
		}
	}, out.flush)
	if !finished {
		out.data(object{"error", errClosed})
	} else if withUsage {
		out.data(append(x.envelope(x.part), "usage", x.finalUsage(), "system_fingerprint", fingerprint))
	}
	out.pending = append(out.pending, "data: [DONE]\n\n"...)
	_ = out.flush() // a client that has left needs no answer
}
