package result

import (
	"fmt"
	"strings"
)

// The values of [Load.Arrivals].
const (
	ArrivalsRecorded = "recorded"    // at the trace's own times
	ArrivalsRate     = "rate"        // at generated times, with a steady mean rate
	ArrivalsRamp     = "ramp"        // at generated times, with a changing rate
	ArrivalsAtOnce   = "all_at_once" // all at the start
	ArrivalsClosed   = "closed_loop" // each when an earlier one has ended
)

// Load is how the requests were sent. What does not apply to its Arrivals is zero.
type Load struct {
	// Arrivals is what decided when each was sent, such as [ArrivalsRecorded].
	Arrivals string `json:"arrivals"`
	// Speed is how many times faster than recorded they were due.
	Speed float64 `json:"speed,omitempty"`
	// Pacing is "causal" if a turn waited for the reply before it, or "open" if not.
	Pacing string `json:"pacing,omitempty"`
	// Rate is requests a second, under [ArrivalsRate].
	Rate float64 `json:"rate,omitempty"`
	// Burstiness is the shape of generated gaps: "1" for a Poisson process, a
	// smaller number for burstier ones, or "inf" for even ones.
	Burstiness string `json:"burstiness,omitempty"`
	// RampUpStrategy is "linear" or "exponential", under [ArrivalsRamp].
	RampUpStrategy string `json:"ramp_up_strategy,omitempty"`
	// RampUpStart is the ramp's first rate, in requests a second.
	RampUpStart float64 `json:"ramp_up_start_rps,omitempty"`
	// RampUpEnd is its last.
	RampUpEnd float64 `json:"ramp_up_end_rps,omitempty"`
	// Concurrency is how many were kept open, under [ArrivalsClosed].
	Concurrency int `json:"concurrency,omitempty"`
	// MaxConcurrency caps the open requests; one that is due waits for a slot.
	MaxConcurrency int `json:"max_concurrency,omitempty"`
	// MaxErrorRate is the share of failures at which the run was to stop.
	MaxErrorRate float64 `json:"max_error_rate,omitempty"`
	// Users is how many times the recorded sessions were sent, side by side.
	Users float64 `json:"users"`

	// Cache is the declared state of the prefix cache: "cold", "warm", "hot" or "keep".
	Cache string `json:"cache"`
	// SessionMode is what sessions and their copies shared: "recorded", "unique" or "shared".
	SessionMode string `json:"session_mode"`
	// Salt is the random number, in hexadecimal, that kept this run's prefixes
	// apart from those of other runs. It is empty if there was none.
	Salt string `json:"salt"`
	// Salting is how the salt was sent: in the "cache_salt" field, as a "marker" of
	// a few words in the prompt, in the "filler" of a shape trace, or "none".
	Salting string `json:"salting"`
	// Reset is how sure it is that the cache was flushed: "verified",
	// "acknowledged" or "unverified". It is empty if no reset was asked for.
	Reset string `json:"reset,omitempty"`
	// Primed counts the requests that filled a warm or hot cache before a repeat.
	Primed int `json:"primed"`

	// OutputLength is "recorded" if replies were held to their recorded lengths,
	// or "natural" if the model ended them.
	OutputLength string `json:"output_length"`
	// History is "auto" if later turns could send back the target's own replies,
	// or "recorded" if they sent the recorded ones.
	History string `json:"history"`
	// Greedy is set if sampling was turned off, so that saved replies can be compared.
	Greedy bool `json:"greedy,omitempty"`
	// Warmup is how many requests were sent first and not counted.
	Warmup int `json:"warmup"`
	// Repeats is how many times the whole was measured.
	Repeats int `json:"repeats"`
	// Seed fixed the samples, the shifts of copies and the generated arrivals.
	Seed uint64 `json:"seed"`
}

// String describes the load in a few words, such as "recorded timing at 2x, cold cache".
func (l Load) String() string {
	var words []string
	add := func(when bool, format string, args ...any) {
		if when {
			words = append(words, fmt.Sprintf(format, args...))
		}
	}
	add(l.Arrivals == ArrivalsRecorded, "recorded timing at %.4gx", l.Speed)
	add(l.Pacing == "causal", "causal pacing")
	add(l.Arrivals == ArrivalsRate, "%.4g requests/s", l.Rate)
	add(l.Arrivals == ArrivalsRamp, "%s ramp from %.4g to %.4g requests/s", l.RampUpStrategy, l.RampUpStart, l.RampUpEnd)
	add(l.Burstiness != "" && l.Burstiness != "1", "burstiness %s", l.Burstiness)
	add(l.Arrivals == ArrivalsAtOnce, "all at once")
	add(l.Arrivals == ArrivalsClosed, "%d at a time", l.Concurrency)
	add(l.MaxConcurrency > 0, "at most %d open", l.MaxConcurrency)
	add(l.Users != 1, "%.4gx users", l.Users)
	add(l.Cache != "keep", "%s cache", l.Cache)
	add(l.Cache == "keep", "cache as found")
	add(l.SessionMode != "recorded", "%s sessions", l.SessionMode)
	add(l.OutputLength != "recorded", "%s reply lengths", l.OutputLength)
	return strings.Join(words, ", ")
}
