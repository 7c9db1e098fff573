package replay

import (
	"cmp"
	"io"
	"net/http"
	"time"

	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/workload/schedule"
	"github.com/tokentape/tokentape/replay/result"
	"github.com/tokentape/tokentape/sanitize"
)

// Config describes a replay. Each field is the flag of the same name in
// docs/replay.md, and errors name it so. Only Traces and Target are needed: zero
// values send the whole trace once, at its recorded pace, to a cold cache.
type Config struct {
	Traces []string  // files, directories, s3:// URLs, or "-"
	Stdin  io.Reader // what "-" reads

	SkipBad bool

	Target        string
	CAFile        string // PEM authorities to trust, besides the system's
	APIKey        string
	Header        http.Header
	Model         string        // send every request to this model
	SessionHeader string        // carries each request's session; X-Session-Id if empty
	WaitReady     time.Duration // how long to wait for a server that is starting
	Metrics       []string      // URLs of replicas and DCGM exporters to scrape

	// Which requests to send.
	Filter
	Sample   float64
	Replicas string // "6:1"
	Users    float64
	Limit    int
	Duration time.Duration
	Loop     bool
	Seed     uint64

	// When to send them.
	Speed          float64
	Pacing         string // "open" or "causal"
	MaxGap         time.Duration
	Rate           float64 // +Inf sends all at once
	Burstiness     float64
	RampUpStrategy string // "linear" or "exponential"
	RampUpStartRPS float64
	RampUpEndRPS   float64
	Concurrency    int
	MaxConcurrency int

	// What they hold.
	Cache         string // "cold", "warm", "hot" or "keep"
	ResetCache    bool
	SessionMode   string // "recorded", "unique" or "shared"
	History       string // "auto" or "recorded"
	OutputLength  string // "recorded" or "natural"
	ScaleLengths  float64
	TooLong       string // "skip" or "clip"
	RemoteMedia   bool   // send the requests that make the server fetch a URL
	ContextLength int    // if the target does not tell
	BlockSize     int    // likewise
	Warmup        int    // the command's default is 10

	// When to stop, and how to judge.
	SLO              []string
	FailFast         bool
	Repeat           int
	MaxErrorRate     float64
	Grace            time.Duration
	FirstByteTimeout time.Duration // 10 minutes if zero
	IdleTimeout      time.Duration // 2 minutes if zero

	// What to keep with the figures.
	Question string
	Labels   map[string]string
	// SaveReplies, a sanitizer in redact mode, has the replies saved through it.
	SaveReplies *sanitize.Sanitizer
	Attach      []string

	Out     string // the run directory, or an s3:// URL; none is written if empty
	Force   bool
	Command string    // stored with the run, so it must hold no secret
	Log     io.Writer // for progress; none if nil

	// For a replay in shards; see [Prepare]. A shard takes its traces, its target
	// and the settings above from the plan.
	Plan          string // the file that Prepare writes and each shard reads
	Shard, Shards int    // this is shard I of N, counted from 0
	StartAt       time.Time
	StartIn       time.Duration // for Prepare: the start, counted from when it is done

	// For a series of runs, such as a capacity search.
	LogWarning func(warning string) bool // whether Log gets it; the record has them all
	Excerpt    bool                      // an objective's class or model need only be in the trace, not in the selection

	transport http.RoundTripper // for tests, like maxOpen
	maxOpen   int

	needsTimes bool // a setting that the user gave makes sense only with recorded times
}

// Filter takes part of a trace. Its fields are OnlyModels, OnlyAPIs, OnlyClasses,
// OnlySources, From, To, Peak and PeakBy.
type Filter = schedule.Filter

// Values of the enumerated fields.
const (
	cacheCold = "cold"
	cacheWarm = "warm"
	cacheHot  = "hot"
	cacheKeep = "keep"

	asRecorded     = "recorded"
	sessionsUnique = "unique"
	sessionsShared = "shared"
	historyAuto    = "auto"
	outputNatural  = "natural"
	pacingOpen     = "open"
	pacingCausal   = "causal"
	tooLongSkip    = "skip"
	tooLongClip    = "clip"
)

// withDefaults fills in what was left out. Validate first: it tells a default
// from a choice by the zero value.
func (c Config) withDefaults() Config {
	c.Question, _ = rundir.ParseQuestion(cmp.Or(c.Question, result.QuestionDemand))
	c.Repeat = cmp.Or(c.Repeat, 1)
	c.Cache = cmp.Or(c.Cache, cacheCold)
	c.SessionMode = cmp.Or(c.SessionMode, asRecorded)
	if c.SaveReplies != nil {
		c.OutputLength, c.History = outputNatural, asRecorded
	}
	c.OutputLength = cmp.Or(c.OutputLength, asRecorded)
	c.TooLong = cmp.Or(c.TooLong, tooLongSkip)
	if c.Cache == cacheHot {
		c.History = asRecorded // a prompt cannot be primed before its history exists
	}
	c.History = cmp.Or(c.History, historyAuto)
	if c.recordedTimes() {
		c.needsTimes = c.Speed > 0 || c.Pacing != "" || c.MaxGap > 0 || c.Users > 0 || c.MaxConcurrency > 0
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

func (c *Config) replicaShare() float64 {
	recorded, replayed, _ := schedule.ParseReplicas(c.Replicas)
	return replayed / recorded
}

func (c *Config) scheduleOptions() schedule.Options {
	return schedule.Options{
		Selection: schedule.Selection{
			Filter: c.Filter,
			Sample: c.Sample, Users: c.copies(), Replicas: c.replicaShare(), MaxGap: c.MaxGap, Seed: c.Seed,
		},
		Arrivals: schedule.Arrivals{
			Rate: c.Rate, Burstiness: c.Burstiness,
			Ramp: c.RampUpStrategy, Start: c.RampUpStartRPS, End: c.RampUpEndRPS,
		},
		Speed: c.Speed, Closed: c.Concurrency > 0, Limit: c.Limit, Duration: c.Duration, Loop: c.Loop,
	}
}
