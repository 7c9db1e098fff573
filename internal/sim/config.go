// Package sim is a simulated inference server that speaks vLLM's wire format.
//
// It models queueing, batching and prefix caching, and its timings say nothing
// about real hardware. It imports no other package of this module, so that it
// can serve as an independent check on them.
package sim

import (
	"net/http"
	"time"
)

// DefaultModel is the model served when Config.Model is empty.
const DefaultModel = "tokentape-sim"

// Config describes the server. Its zero value is a small GPU server.
type Config struct {
	Model       string
	MaxModelLen int     // prompt plus output, in tokens; default 32768
	BlockSize   int     // tokens in a cache block; default 16
	CacheTokens int     // size of the KV cache; default 262144
	MaxNumSeqs  int     // sequences running at once; default 64
	Speed       float64 // divides every cost; default 1
	Instant     bool    // steps take no time
	APIKey      string  // if set, routes under /v1 and /v2 need it as a bearer token
	Reasoning   bool    // chat replies begin with reasoning

	Adapters []string // further model names, each with its own cache entries, as LoRA adapters have

	// These imitate servers that differ from a fully configured vLLM.
	IgnoreSalt     bool // cache_salt is accepted and has no effect
	RejectUnknown  bool // fields outside OpenAI's API are a 400
	NoCacheDetails bool // usage has no prompt_tokens_details
	IgnoreTools    bool // the template renders neither tools nor tool calls
	NoReset        bool // /reset_prefix_cache is a 404
	FakeReset      bool // /reset_prefix_cache reports success and keeps the cache
	NoStore        bool // responses are not kept, so any previous_response_id is a 404
	BiEncoder      bool // rerank and score embed a query once, and not with each document

	// Observe is called once for each inference request that finishes or is
	// aborted, before its last bytes are written, and not for refused ones.
	// Calls can be concurrent.
	Observe func(Request)
}

// Request is what the server saw of one inference request.
type Request struct {
	Arrived      time.Time
	Path         string
	Header       http.Header
	Body         []byte
	PromptTokens int
	CachedTokens int // as reported: of one prompt, where there are several
	ReusedTokens int // of all its prompts
	OutputTokens int
	Aborted      bool
}

func (c Config) withDefaults() Config {
	if c.Model == "" {
		c.Model = DefaultModel
	}
	c.MaxModelLen = positiveOr(c.MaxModelLen, 32768)
	c.BlockSize = positiveOr(c.BlockSize, 16)
	c.CacheTokens = positiveOr(c.CacheTokens, 262144)
	c.MaxNumSeqs = positiveOr(c.MaxNumSeqs, 64)
	c.Speed = positiveOr(c.Speed, 1)
	return c
}

func (c Config) cacheBlocks() int { return max(1, c.CacheTokens/c.BlockSize) }

func positiveOr[T int | float64](v, fallback T) T {
	if v > 0 {
		return v
	}
	return fallback
}
