package replay

import (
	"cmp"
	"io"
	"math"
	"net/http"
	"time"

	"github.com/tokentape/tokentape/internal/replayflag"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/timed"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/internal/workload/schedule"
	"github.com/tokentape/tokentape/replay/result"
	"github.com/tokentape/tokentape/sanitize"
)

// Config describes a replay. Most fields are the flag of the same name in
// docs/replay.md, and errors name them so. Only Traces and Target are needed: zero
// values send the whole trace once, at its recorded pace, to a cold cache.
type Config struct {
	Traces  []string  // files, directories, s3:// URLs, or "-"
	Stdin   io.Reader // what "-" reads
	SkipBad bool      // leave out what is damaged in a trace, with a warning
	Import
	// Workload, from [Load], takes the place of the fields above.
	Workload *Workload

	Target        string        // the server's URL, with or without /v1
	CAFile        string        // PEM authorities to trust, besides the system's
	APIKey        string        // sent as a bearer token
	Header        http.Header   // added to every request
	Model         string        // send every request to this model; as recorded if empty
	SessionHeader string        // carries each request's session; X-Session-Id if empty
	WaitReady     time.Duration // how long to wait for a server that is starting
	Metrics       []string      // URLs of replicas and DCGM exporters to scrape; the target's if none
	ReplicaURLs   []string      // the replicas behind the target, to prime, reset and scrape; they get its key and headers

	// Which requests to send.
	Filter
	Sample     float64       // the share of whole sessions to keep; all if zero
	Replicas   string        // "6:1" if recorded on six replicas and replayed on one
	Users      float64       // 2 sends twice the sessions at the recorded pace
	ClassUsers []string      // factors of single classes, such as "agents=3x", which multiply with Users
	Limit      int           // take the first so many, before Users copies them; with Loop, so many in all
	Duration   time.Duration // stop sending after this long
	Loop       bool          // repeat, with a fresh salt each pass, up to Duration or Limit
	Seed       uint64        // fixes samples, shifts and generated arrivals

	// When to send them.
	Speed          float64       // 2 sends the same requests in half the time
	Pacing         string        // "open" keeps to the clock; "causal" holds a turn until the one before it ends
	MaxGap         time.Duration // shorten silences to this, before Speed
	Rate           float64       // requests a second, in place of the recorded times; +Inf sends all at once
	Burstiness     float64       // the gamma shape of generated gaps; 1 (Poisson) if zero, and even if +Inf
	RampUpStrategy string        // "linear" or "exponential": a rate that changes from request to request
	RampUpStartRPS float64       // the ramp's first rate
	RampUpEndRPS   float64       // the ramp's last rate
	Concurrency    int           // keep so many open, in place of the recorded times
	MaxConcurrency int           // never have more open; the wait is reported

	// What they hold.
	Cache         string  // its state at the start: "cold", "warm", "hot" or "keep"
	ResetCache    bool    // also flush the server's cache, for all its users
	SessionMode   string  // what sessions share: "recorded", "unique" or "shared"
	History       string  // "auto" sends back the reply just generated; "recorded" never does
	OutputLength  string  // "recorded" forces each reply's length; "natural" lets the model stop
	ScaleLengths  float64 // multiplies the lengths of a shape trace's prompts and replies
	TooLong       string  // "skip" or "clip" the requests beyond the context
	RemoteMedia   bool    // send the requests that make the server fetch a URL
	ContextLength int     // the tokens of prompt and reply that fit; the server's if zero
	BlockSize     int     // the tokens in a cache block; the server's if zero
	CacheTokens   int     // the size of the prefix cache, which a warm run fills; the server's if zero
	Warmup        int     // requests that are sent first and not counted; the command's default is 10

	// When to stop, and how to judge.
	SLO              []string      // objectives, such as "ttft.p95<2s"
	FailFast         bool          // stop as soon as one can no longer be met
	Repeat           int           // measure so many times, each with a fresh salt
	MaxErrorRate     float64       // stop when more than this share has failed, once 20 have finished
	Grace            time.Duration // for open requests at an early stop; if zero, 5 s after a cancellation and otherwise no limit
	FirstByteTimeout time.Duration // the longest wait for a reply's first output; 10 minutes if zero
	IdleTimeout      time.Duration // the longest silence after that; 2 minutes if zero

	// What to keep with the figures.
	Question string            // "expected-demand", "capacity", "regression" or "overhead"
	Labels   map[string]string // what the server does not tell, such as its GPU
	Varied   []string          // the labels that differ between the runs of a series, which compare then expects to
	Series   string            // names that series
	Attach   []string          // files to copy into the run directory
	// SaveReplies, a sanitizer in redact mode, has the replies saved through it.
	SaveReplies *sanitize.Sanitizer

	Out     string    // the run directory, or an s3:// URL; none is written if empty
	Force   bool      // replace an earlier run in Out, if this one gets to its end
	Command string    // stored with the run, so it must hold no secret
	Log     io.Writer // for progress; none if nil
	// OnRow is called with each scheduled request's row, in order, after the last
	// reply and before Run returns. It may keep the row.
	OnRow func(*result.Row)

	// For a replay in shards; see [Prepare]. A shard takes its traces, its target
	// and the settings above from the plan.
	Plan          string        // the file that Prepare writes and each shard reads
	Shard, Shards int           // this is shard I of N, counted from 0
	StartAt       time.Time     // when all shards start; the plan's if zero
	StartIn       time.Duration // for Prepare: the start, counted from when it is done

	// For a series of runs, such as a capacity search.
	LogWarning func(warning string) bool // whether Log gets it; the record has them all
	Excerpt    bool                      // an objective's class or model need only be in the trace, not in the selection
	Staging    *storage.Folder           // for tokentape's own commands: takes the run, which the caller then moves to Out

	transport http.RoundTripper // for tests, like maxOpen
	maxOpen   int

	needsTimes bool // a setting that the user gave makes sense only with recorded times
}

// Import settles what a file in another tool's format leaves open. It is an error to
// set a field that no file has a use for.
type Import struct {
	Columns       string // of a log in no known format, such as "arrival=ts,prompt_tokens=in"
	TimeUnit      string // of times that are bare numbers: "s", "ms", "us" or "ns"
	HashBlockSize int    // the tokens that each of the hash_ids stands for
	DateOrder     string // "dmy" or "mdy"
	DecimalMark   string // "point" or "comma"
	NestedTimes   string // of Weka's subagents: "relative" or "absolute"
	ImportAPI     string // the flag --api: "chat" or "completions", for requests whose format names none
}

// Filter takes part of a trace and changes nothing in it. Its zero value takes all.
type Filter struct {
	// Each list that is not empty keeps only the requests that were recorded with one of its values.
	OnlyModels, OnlyAPIs, OnlyClasses, OnlySources []string

	From, To time.Duration // counted from the trace's first request; To is the end if zero
	Peak     time.Duration // take the busiest window of this length
	PeakBy   string        // what makes it busy: "tokens" (the default) or "requests"

	// FromTime and ToTime take the place of From and To. Each is a date and time, such as
	// "2026-03-31T14:05:00+02:00", or a time of day, such as "14:05". UTC is the default.
	FromTime, ToTime string
}

// Values of the enumerated fields, beside those of the plan package.
const (
	asRecorded    = "recorded"
	historyAuto   = "auto"
	outputNatural = "natural"
	pacingOpen    = "open"
	pacingCausal  = "causal"
	tooLongSkip   = "skip"
	tooLongClip   = "clip"
)

// withDefaults fills in what was left out. Validate first: it tells a default
// from a choice by the zero value.
func (c Config) withDefaults() Config {
	c.Question, _ = rundir.ParseQuestion(cmp.Or(c.Question, result.QuestionDemand))
	c.Repeat, c.ClassUsers = cmp.Or(c.Repeat, 1), c.classUsers().Settings()
	c.Cache = cmp.Or(c.Cache, plan.CacheCold)
	c.SessionMode = cmp.Or(c.SessionMode, plan.SessionsRecorded)
	if c.SaveReplies != nil {
		c.OutputLength, c.History = outputNatural, asRecorded
	}
	c.OutputLength = cmp.Or(c.OutputLength, asRecorded)
	c.TooLong = cmp.Or(c.TooLong, tooLongSkip)
	if c.Cache == plan.CacheHot {
		c.History = asRecorded // a prompt cannot be primed before its history exists
	}
	c.History = cmp.Or(c.History, historyAuto)
	if c.recordedTimes() {
		c.needsTimes = len(replayflag.Given(&c, replayflag.NeedsTimes)) > 0
		c.Speed, c.Pacing = cmp.Or(c.Speed, 1), cmp.Or(c.Pacing, pacingOpen)
	}
	if c.Peak > 0 {
		c.PeakBy = cmp.Or(c.PeakBy, schedule.ByTokens)
	}
	c.FirstByteTimeout = cmp.Or(c.FirstByteTimeout, 10*time.Minute)
	c.IdleTimeout = cmp.Or(c.IdleTimeout, 2*time.Minute)
	// Below the ephemeral ports that Linux offers by default.
	c.maxOpen = cmp.Or(c.maxOpen, 20_000)
	return c
}

func (c *Config) recordedTimes() bool {
	return c.Rate == 0 && c.Concurrency == 0 && c.RampUpStrategy == ""
}

// copies is how many times each session is sent.
func (c *Config) copies() float64 { return cmp.Or(c.Users, 1) * c.replicaShare() }

// mostCopies is the same for the class that is sent most often.
func (c *Config) mostCopies() float64 { return c.copies() * c.classUsers().Most() }

func (c *Config) classUsers() schedule.ClassUsers {
	users, _ := schedule.ParseClassUsers(c.ClassUsers) // validated
	return users
}

func (c *Config) replicaShare() float64 {
	recorded, replayed, _ := schedule.ParseReplicas(c.Replicas)
	return replayed / recorded
}

func (c *Config) scheduleOptions() schedule.Options {
	return schedule.Options{
		Selection: schedule.Selection{
			Filter: schedule.Filter(c.Filter),
			Sample: c.Sample, Users: c.copies(), ClassUsers: c.classUsers(), Replicas: c.replicaShare(), MaxGap: c.MaxGap, Seed: c.Seed,
			RemoteMedia: c.RemoteMedia,
		},
		Arrivals: schedule.Arrivals{
			Rate: c.Rate, Burstiness: c.Burstiness,
			Ramp: c.RampUpStrategy, Start: c.RampUpStartRPS, End: c.RampUpEndRPS,
		},
		Speed: c.Speed, Closed: c.Concurrency > 0, Limit: c.Limit, Duration: c.Duration, Loop: c.Loop,
	}
}

func (c *Config) planOptions() plan.Options {
	return plan.Options{
		Cache: c.Cache, SessionMode: c.SessionMode,
		Natural: c.OutputLength == outputNatural, Clip: c.TooLong == tooLongClip, Greedy: c.SaveReplies != nil,
	}
}

func (c *Config) pace() timed.Pace {
	return timed.Pace{
		Causal: c.Pacing == pacingCausal, Speed: c.Speed, FreshHistory: c.History == historyAuto, AtOnce: math.IsInf(c.Rate, 1),
		Concurrency: c.Concurrency, MaxConcurrency: c.MaxConcurrency, Shard: c.Shard, Shards: c.Shards, MaxOpen: c.maxOpen,
	}
}
