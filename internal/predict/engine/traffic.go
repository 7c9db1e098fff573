package engine

import (
	"time"

	"github.com/tokentape/tokentape/internal/cachemodel"
)

// Traffic is what a client sends. No run changes it.
type Traffic struct {
	Jobs    []Job // in the order in which they are due
	Prompts cachemodel.Tree
	// Followers lists, by job, those that are sent when it has ended.
	Followers map[int][]Follower

	Cap      int           // the most that may be open; zero is any number
	Closed   bool          // a job is due when there is room under the cap
	Duration time.Duration // after which no more is sent, if it is set
}

// Job is one request.
type Job struct {
	Due     float64
	Session uint64
	Prompt  cachemodel.Tip
	// History is how a later turn repeats the prompt and the reply, if one does.
	History cachemodel.Tip

	Tokens  int32 // of the prompt
	Output  int32 // tokens of each reply
	Replies int32
	// Held is tokens before Prompt that are known to be cached, and take no room of their own.
	Held int32
	// Computed is tokens of Prompt that need no work, because it is already under way.
	Computed int32

	GiveUp    float32 // how long its client waits, if not to the end
	Follows   bool    // it is among the Followers
	Recompute bool    // the server makes no use of its cache for it
}

// Follower is a later turn of a session.
type Follower struct {
	Job   int
	Think float64
}

// Outcome is what came of a job. Times count from the start.
type Outcome struct {
	Job, Replica int
	// Due is later than the job's if it waited for another, or for its turn in a closed loop.
	Due, Sent, First, End float64
	Cached, Loaded        int // prompt tokens, and those of them that came from the CPU tier
	GaveUp                bool
	Gaps                  []float32 // between tokens, if they were asked for
}

// Deployment is the replicas that serve the traffic.
type Deployment struct {
	Fleet   int
	Routing string
	Seed    uint64
	Limits
	OffloadTokens int
	// Primers are in the caches at the start, the first to be evicted first.
	Primers []Primer
}

// Limits are the settings of one replica.
type Limits struct {
	CacheTokens   int `json:"cache_tokens"` // zero is no limit
	BlockSize     int `json:"block_size"`
	MaxSeqs       int `json:"max_num_seqs"`
	BatchedTokens int `json:"max_num_batched_tokens"`
}

// Primer is a prompt that was sent before the start.
type Primer struct {
	Prompt  cachemodel.Prompt
	Session uint64
	// Everywhere sends it to each replica, past the router, which learns nothing of it.
	Everywhere bool
}

// caches returns the router and each replica's cache, as they are at the start.
func (d *Deployment) caches() (*cachemodel.Router, []*cachemodel.Tiered) {
	held := d.CacheTokens
	if held > 0 {
		held = max(held, d.OffloadTokens)
	}
	router, caches := cachemodel.NewRouter(d.Routing, d.Fleet, held, d.Seed), make([]*cachemodel.Tiered, d.Fleet)
	// A request that takes no time is never open, so load alone would send all to the first replica.
	router.TakesTurns = true
	for i := range caches {
		caches[i] = cachemodel.NewTiered(d.CacheTokens, d.OffloadTokens, d.BlockSize)
	}
	for _, p := range d.Primers {
		reached := caches
		if !p.Everywhere {
			replica := router.Route(p.Prompt, p.Session)
			router.Done(replica)
			reached = caches[replica : replica+1]
		}
		for _, cache := range reached {
			_, _, lease := cache.Start(p.Prompt)
			cache.Release(lease)
		}
	}
	return router, caches
}

// computed is how many tokens a job has in the cache when it has generated some.
func (j *Job) computed(generated int32) int {
	return int(j.Tokens) + int(j.Replies)*int(max(0, generated-1))
}
