package format

import (
	"errors"
	"fmt"

	"github.com/google/uuid"
)

// maxRecordBytes bounds a line, so that a file without newlines cannot use up
// all memory.
const maxRecordBytes = 256 << 20

// micros marks an integer as a time, which Parquet stores as a timestamp.
type micros int64

// A field ties a stored name to its place in a Record. Every encoder and
// decoder works from this one table and switches on the pointer's type.
type field struct {
	name     string
	in       func(*Record) any
	required bool // may not be null
	added    bool // since the version's first release, so a file may lack it; JSONL leaves it out when null
	unique   bool // values do not repeat, so a dictionary would only add to them

	// Set instead of in for a nested object.
	members []field
	present func(*Record) bool
	create  func(*Record)
}

// The first coreFields entries of fields mark data as a trace.
const coreFields = 4

// body is last, so that a reader finds its end without looking for it.
var fields = []field{
	{name: "v", required: true, in: func(r *Record) any { return &r.V }},
	{name: "id", required: true, in: func(r *Record) any { return &r.ID }},
	{name: "kind", required: true, in: func(r *Record) any { return &r.Kind }},
	{name: "arrival", required: true, in: func(r *Record) any { return (*micros)(&r.Arrival) }},
	{name: "clock", in: func(r *Record) any { return &r.Clock }},
	{name: "source", in: func(r *Record) any { return &r.Source }},
	{name: "sample_rate", in: func(r *Record) any { return &r.SampleRate }},
	{name: "api", in: func(r *Record) any { return &r.API }},
	{name: "path", in: func(r *Record) any { return &r.Path }},
	{name: "model", in: func(r *Record) any { return &r.Model }},
	{name: "stream", in: func(r *Record) any { return &r.Stream }},
	{name: "mode", in: func(r *Record) any { return &r.Mode }},
	{name: "key_id", in: func(r *Record) any { return &r.KeyID }},
	{name: "session", in: func(r *Record) any { return &r.Session }},
	{name: "parent_session", in: func(r *Record) any { return &r.ParentSession }},
	{name: "response_id", unique: true, in: func(r *Record) any { return &r.ResponseID }},
	{name: "previous_response_id", unique: true, in: func(r *Record) any { return &r.PreviousResponseID }},
	{name: "cache_salt", in: func(r *Record) any { return &r.CacheSalt }},
	{name: "class", in: func(r *Record) any { return &r.Class }},
	{name: "replica", added: true, in: func(r *Record) any { return &r.Replica }},
	{name: "status", in: func(r *Record) any { return &r.Status }},
	{name: "outcome", in: func(r *Record) any { return &r.Outcome }},
	{name: "finish_reason", in: func(r *Record) any { return &r.FinishReason }},
	{name: "prompt_tokens", in: func(r *Record) any { return &r.PromptTokens }},
	{name: "output_tokens", in: func(r *Record) any { return &r.OutputTokens }},
	{name: "reasoning_tokens", in: func(r *Record) any { return &r.ReasoningTokens }},
	{name: "cached_tokens", in: func(r *Record) any { return &r.CachedTokens }},
	{name: "ttft_ms", in: func(r *Record) any { return &r.TTFTMillis }},
	{name: "e2e_ms", in: func(r *Record) any { return &r.E2EMillis }},
	{name: "output_events", in: func(r *Record) any { return &r.OutputEvents }},
	{name: "cache", in: func(r *Record) any { return &r.Cache }},
	{
		name:    "gap",
		present: func(r *Record) bool { return r.Gap != nil },
		create:  func(r *Record) { r.Gap = new(Gap) },
		members: []field{
			{name: "reason", in: func(r *Record) any { return &r.Gap.Reason }},
			{name: "count", required: true, in: func(r *Record) any { return &r.Gap.Count }},
			{name: "from", required: true, in: func(r *Record) any { return (*micros)(&r.Gap.From) }},
			{name: "to", required: true, in: func(r *Record) any { return (*micros)(&r.Gap.To) }},
		},
	},
	{
		name:    "prefix",
		present: func(r *Record) bool { return r.Prefix != nil },
		create:  func(r *Record) { r.Prefix = new(Prefix) },
		members: []field{
			{name: "scope", in: func(r *Record) any { return &r.Prefix.Scope }},
			{name: "block_size", required: true, in: func(r *Record) any { return &r.Prefix.BlockSize }},
			{name: "ids", in: func(r *Record) any { return &r.Prefix.IDs }},
		},
	},
	{name: "left_out", added: true, in: func(r *Record) any { return &r.LeftOut }},
	{name: "body_state", in: func(r *Record) any { return &r.BodyState }},
	{name: "reply", in: func(r *Record) any { return &r.Reply }},
	{name: "body", in: func(r *Record) any { return &r.Body }},
}

// indexOf returns the position of the named field, or -1. Files nearly always
// keep our order, so the search starts where the caller expects the field.
func indexOf(list []field, name string, expected int) int {
	for n := range list {
		if i := (expected + n) % len(list); list[i].name == name {
			return i
		}
	}
	return -1
}

// looksLikeTrace tells a damaged record from some other data, given which of
// v, id, kind and arrival it has.
func looksLikeTrace(has [coreFields]bool) bool {
	if has[0] {
		return has[1] || has[2] || has[3]
	}
	return has[1] && has[2] && has[3]
}

// Causes of a field's error. None of them quotes the value.
var (
	errMissing = errors.New("is missing")
	errString  = errors.New("must be a string")
	errInteger = errors.New("must be an integer")
	errMicros  = errors.New("must be an integer number of microseconds")
	errNumber  = errors.New("must be a finite number")
	errBool    = errors.New("must be true or false")
	errUUID    = errors.New("must be a UUID")
	errObject  = errors.New("must be an object")
	errIDs     = errors.New("must be a list of unsigned 64-bit integers")
	errJSON    = errors.New("is not valid JSON")
	errUTF8    = errors.New("is not valid UTF-8")
)

func fieldError(name string, cause error) error {
	return fmt.Errorf("field %q %w", name, cause)
}

// A versionError is no damage, and is never passed over.
type versionError struct{ error }

func checkVersion(v int) error {
	switch {
	case v > Version:
		return versionError{fmt.Errorf("trace format version %d is newer than this program reads (%d): upgrade tokentape", v, Version)}
	case v < 1:
		return fieldError("v", errors.New("must be a format version, 1 or more"))
	}
	return nil
}

// check holds the rules that writers and readers share.
func check(r *Record) error {
	if err := checkVersion(r.V); err != nil {
		return err
	}
	switch {
	case r.ID == uuid.Nil:
		return fieldError("id", errMissing)
	case r.Kind == "":
		return fieldError("kind", errMissing)
	case r.Kind != "request" && r.Kind != "gap":
		return fieldError("kind", errors.New(`must be "request" or "gap"`))
	case r.Clock != "" && r.Clock != "utc" && r.Clock != "relative" && r.Clock != "none":
		return fieldError("clock", errors.New(`must be "utc", "relative" or "none"`))
	case r.Kind == "gap" && r.Gap == nil:
		return fieldError("gap", errMissing)
	}
	return nil
}

// notTraceError says that the input is something else, as opposed to a damaged
// trace. Code that searches a folder tells them apart by the NotTrace method.
type notTraceError string

func (e notTraceError) Error() string { return "not a tokentape trace: " + string(e) }
func (notTraceError) NotTrace()       {}
