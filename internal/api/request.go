package api

// Roles. RolePrompt marks a text that stands alone, such as each prompt of a text
// completion, and RoleDocument one that is scored against the prompt before it.
const (
	RoleSystem    = "system"
	RoleDeveloper = "developer"
	RoleUser      = "user"
	RoleAssistant = "assistant"
	RoleTool      = "tool"
	RolePrompt    = "prompt"
	RoleDocument  = "document"
)

// Request is what we understand of a request body. Encode writes an allow-list by
// construction: an unknown field has no place but Omitted, which it never writes.
type Request struct {
	API       *API
	Model     string
	Stream    bool
	CacheSalt string
	Session   string // the client's own id, from the body
	// PreviousID names the response that this request continues; see Inline.
	PreviousID string
	// Instructed is set if the first message came from a field of its own.
	Instructed bool
	// Remote is set if the server would run a tool itself.
	Remote bool

	Messages []Message
	Tools    []Tool
	Sources  []Source
	Billing  Text // see BillingPrefix

	ToolChoice string // "none", "auto", "required", "named" or empty
	ChosenTool string // for "named"
	Format     string // "json_object", "json_schema", "other" or empty
	Schema     string // JSON, for "json_schema"

	MaxTokens int    // zero if the client set no limit
	Choices   int    // n; at least 1
	Seed      string // JSON; the client's data, like any text
	Settings  []Setting

	// Omitted is what may matter and has no place above.
	Omitted []Omission

	unlimited      bool // the limit was null, which in a text completion is not the default
	unfinished     bool // the last message is to be continued
	oneCall        bool // the model may call one tool at most
	guided         bool // the schema came as guided_json, which a newer vLLM ignores
	toolChanges    []toolChange
	strict         bool
	sentSchemaName string // never encoded

	// Only ParseReadable sets these.
	schemaName string
	texts      []textField
}

// Message is one turn, or one prompt of a text completion.
type Message struct {
	Role      string
	Name      Text   // the speaker's
	Parts     []Part // none if the content was null
	Listed    bool   // the content was a list of parts, not a string
	Reasoning Text
	Calls     []Call
	CallID    string // the call that a tool message answers

	texts *[]textField // only ParseReadable sets it
}

// Part is a piece of a message's content.
type Part struct {
	Media     string // empty for text; else "image", "audio", "video", "file" or "other"
	Remote    bool   // the server would fetch it from a URL
	Reference bool   // Text is the name of a tool
	Text      Text   // for media, the part's JSON
	URL       string // of media, often a data: one. Encode writes it, so sanitizing clears it
	Picture   Picture
}

// Call is a tool call made by the assistant.
type Call struct {
	ID        string
	Name      string
	Namespace string
	Arguments Text
}

// Tool is a tool definition.
type Tool struct {
	Name        string
	Description Text
	Parameters  string // JSON Schema
	Strict      bool
	Deferred    bool       // a template may leave it out until a message refers to it
	Namespace   *Namespace // shared with the others in it

	// A template that prints a whole tool prints "strict": false too. Only ParseReadable sets lax.
	sentLax, lax bool
}

// Text is a decoded string that remembers where in the body it stood.
type Text struct {
	Value      string
	start, end int // of the JSON string; both zero if there is none to replace
}

// Editable reports whether Splice can replace the text.
func (t Text) Editable() bool { return t.end > 0 }

// Constrained reports whether a grammar decides where the reply ends, so that
// its length cannot be forced.
func (r *Request) Constrained() bool {
	return r.Format != "" || r.ToolChoice == "required" || r.ToolChoice == "named"
}

// Standalone reports whether the messages are separate prompts and not a conversation.
func (r *Request) Standalone() bool { return r.API == Completions || r.Messages[0].Role == RolePrompt }

// Prompts is how many separate prompts the server makes of the request.
func (r *Request) Prompts() int {
	switch {
	case r.API.Pairs():
		return len(r.Messages) / 2
	case r.Standalone():
		return len(r.Messages)
	default:
		return 1
	}
}

// Replies is how many replies the request asks for.
func (r *Request) Replies() int {
	if r.API == Completions {
		return r.Choices * len(r.Messages)
	}
	return r.Choices
}

// Encode writes the request as a body, without its salt and session id.
func (r *Request) Encode() []byte {
	body := Object{buf: make([]byte, 0, r.sizeHint())}
	body.String("model", r.Model)
	r.API.encode(r, &body)
	if r.Stream {
		body.Raw("stream", "true")
	}
	if r.MaxTokens > 0 && r.API.limitField != "" {
		body.Int(r.API.limitField, r.MaxTokens)
	} else if r.unlimited {
		body.Raw(r.API.limitField, "null")
	}
	if r.Choices > 1 {
		body.Int("n", r.Choices)
	}
	if r.Seed != "" {
		body.Raw("seed", r.Seed)
	}
	switch {
	case r.guided:
		body.Raw("guided_json", r.Schema)
	case r.WantsJSON():
		r.API.encodeFormat(r, &body)
	}
	for _, f := range r.texts {
		f.encode(&body)
	}
	for _, s := range r.Settings {
		if s.Name != outputConfig || !r.WantsJSON() || r.guided { // else it was written with the format
			body.Raw(s.Name, s.JSON)
		}
	}
	return body.Bytes()
}

// sizeHint is about the length of what Encode writes.
func (r *Request) sizeHint() int {
	const syntax = 80
	n := 2*syntax + len(r.Schema)
	for i := range r.Tools {
		n += 2*syntax + len(r.Tools[i].Description.Value) + len(r.Tools[i].Parameters)
	}
	for i := range r.Messages {
		m := &r.Messages[i]
		n += syntax + 2*len(m.Reasoning.Value)
		for j := range m.Parts {
			n += len(m.Parts[j].Text.Value)
		}
		for j := range m.Calls {
			n += syntax + len(m.Calls[j].Arguments.Value)
		}
	}
	return n
}
