// Package trace names the values of a record's enumerated fields, so that the
// public format package need not export them.
package trace

import "strings"

// Kinds of record.
const (
	KindRequest = "request"
	KindGap     = "gap"
)

// GapPaused is the reason of a gap in which the operator had paused the recording.
const GapPaused = "paused"

// Clocks.
const (
	ClockUTC      = "utc"
	ClockRelative = "relative"
	ClockNone     = "none"
)

// Sanitizing modes.
const (
	ModeShape  = "shape"
	ModeRedact = "redact"
	ModeRaw    = "raw"
)

// Body states.
const (
	BodyComplete  = "complete"
	BodyOverLimit = "over_limit"
	BodyUnparsed  = "unparsed"
	BodyAbsent    = "absent"
)

// Outcomes.
const (
	OK          = "ok"
	HTTPError   = "http_error"
	StreamError = "stream_error"
	Truncated   = "truncated"
	Empty       = "empty"
	Timeout     = "timeout"
	Cancelled   = "cancelled"
	Unreachable = "unreachable"
)

// Cache markers.
const (
	Cold    = "cold"
	Partial = "partial"
	Warm    = "warm"
)

// UnservedPrefix starts the pseudonym that stands for a model name which the
// upstream did not confirm.
const UnservedPrefix = "unserved-"

// ServedModel returns the model whose cache a request used: the record's, if the
// upstream confirmed it, since the name in a raw body may be an alias.
func ServedModel(recorded, asked string) string {
	if recorded == "" || strings.HasPrefix(recorded, UnservedPrefix) {
		return asked
	}
	return recorded
}

// Marker classifies a prompt by its cached share. It is empty if either count
// is unknown: a server that does not report hits is not a cold one.
func Marker(prompt, cached *int) string {
	switch {
	case prompt == nil || cached == nil || *prompt <= 0:
		return ""
	case *cached*10 < *prompt:
		return Cold
	case *cached*2 < *prompt:
		return Partial
	default:
		return Warm
	}
}
