package format

import (
	"encoding/json"

	"github.com/google/uuid"
)

// Version is the newest trace format version. This package reads every one up to it.
const Version = 2

// Record is one request, or one gap in a recording. It stands alone, so traces
// can be cut, concatenated and merged. An empty string, an empty JSON value and
// a nil pointer all mean unknown, and are stored as null.
//
// docs/format.md lists the values of each enumerated field.
type Record struct {
	V    int       // format version; the writer fills in Version for zero
	ID   uuid.UUID // UUIDv7
	Kind string    // "request" or "gap"

	Arrival int64  // microseconds; since the Unix epoch if Clock is "utc"
	Clock   string // "utc", "relative" or "none"

	Source     string   // the proxy that wrote the record
	SampleRate *float64 // the share of sessions that it kept

	// API is "chat", "completions", "responses", "messages", "embeddings", "rerank"
	// or "score"; or "audio" or "realtime", of which only the arrival is recorded.
	API    string
	Path   string // the route's template, never the client's URL
	Model  string // a pseudonym unless the upstream served it
	Stream *bool

	Mode  string // "shape", "redact" or "raw"
	KeyID string // records with different keys share no prefixes

	// Keyed pseudonyms.
	Session            string
	ParentSession      string
	ResponseID         string
	PreviousResponseID string
	CacheSalt          string
	Replica            string // that served it, as a router's header named it

	Class string // who sent it, if the operator asked for that

	Body      json.RawMessage
	Reply     json.RawMessage
	BodyState string // "complete", "over_limit", "unparsed" or "absent"
	Prefix    *Prefix
	// LeftOut is a JSON object that names what the request had and Body lacks, where that may matter.
	LeftOut json.RawMessage

	Status       *int
	Outcome      string // "ok", "http_error", "cancelled", ...
	FinishReason string

	// As the server counted them. The prompt includes history and cached tokens.
	PromptTokens    *int
	OutputTokens    *int
	ReasoningTokens *int
	CachedTokens    *int

	// As the proxy saw them, counted from Arrival.
	TTFTMillis   *float64
	E2EMillis    *float64
	OutputEvents *int

	Cache string // "cold", "partial" or "warm"

	Gap *Gap // set when Kind is "gap"
}

// Prefix holds the block ids of a request that was imported from a hash trace.
type Prefix struct {
	Scope     string // ids are comparable only within one scope
	BlockSize int    // tokens
	IDs       []uint64
}

// Gap says that requests were served but not recorded.
type Gap struct {
	Reason string
	Count  int
	// From and To bound the lost arrivals, on the clock of Record.Arrival.
	From, To int64
}
