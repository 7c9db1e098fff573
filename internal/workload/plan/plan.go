// Package plan decides what a run sends: each request's salt, model and reply
// length, whether it fits the target, and what warms and primes the cache. It
// needs no connection, and the same plan always gives the same requests.
package plan

import (
	"cmp"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/schedule"
)

// States of the cache at the start of a run.
const (
	CacheCold = "cold"
	CacheWarm = "warm"
	CacheHot  = "hot"
	CacheKeep = "keep"
)

// What sessions share.
const (
	SessionsRecorded = "recorded"
	SessionsUnique   = "unique"
	SessionsShared   = "shared"
)

// Options are the user's choices about what the requests hold.
type Options struct {
	Cache       string
	SessionMode string
	Natural     bool // the model ends each reply
	Clip        bool // a request that is too long is cut, not skipped
	Greedy      bool // the replies are to be compared
}

// Target is what a plan must know of a server. The zero value knows nothing.
type Target struct {
	Models    map[string]Model // by recorded name
	Context   int              // of a model that is not among them
	Forcing   api.Forcing
	Salting   workload.Salting
	BlockSize int
	// CacheTokens is the size of its prefix cache.
	CacheTokens int
}

// Model is the one that stands for a recorded model on the target.
type Model struct {
	Name    string `json:"name"`
	Context int    `json:"context_length"` // zero if it is unknown
}

func (t *Target) model(recorded string) Model {
	if model, chosen := t.Models[recorded]; chosen {
		return model
	}
	return Model{Context: t.Context}
}

// ShortestContext is that of the models in use, or zero if none is known.
func (t *Target) ShortestContext() (shortest int) {
	for _, model := range t.Models {
		if model.Context > 0 {
			shortest = min(cmp.Or(shortest, model.Context), model.Context)
		}
	}
	return shortest
}

// Block is the size of the cache's blocks, or the usual one if that is unknown.
func (t *Target) Block() int { return cmp.Or(t.BlockSize, cachemodel.DefaultBlockSize) }

// Plan is one repeat of a run. It is safe for concurrent use.
type Plan struct {
	Options
	Target   Target
	Schedule *schedule.Schedule
	Salt     uint64 // never zero
	Repeat   int
}

// Repeated returns the plan of a later repeat, which shares no prefix with this one.
func (p Plan) Repeated(repeat int) *Plan {
	p.Repeat, p.Salt = repeat, mix.Of(p.Salt, uint64(repeat), 0)
	return &p
}

// All yields the schedule's requests, or the first pass of an endless one.
func (p *Plan) All(yield func(*Request) bool) {
	for i := range p.Schedule.Len() {
		if !yield(p.Request(i)) {
			return
		}
	}
}

// variant gives an item the salts that the cache and session modes call for.
func (p *Plan) variant(item *schedule.Item) workload.Variant {
	salt := p.Salt
	if p.Cache == CacheKeep {
		salt = 0
	}
	if item.Pass > 0 {
		salt = mix.Of(p.Salt, uint64(item.Pass))
	}
	v := workload.Variant{Shared: salt, Private: salt}
	switch {
	case p.SessionMode == SessionsUnique:
		v.Shared = mix.Of(salt, item.Session.Key, uint64(item.Copy))
		v.Private = v.Shared
	case p.SessionMode == SessionsRecorded && item.Copy > 0:
		v.Private = mix.Of(salt, 0, uint64(item.Copy))
	}
	return v
}
