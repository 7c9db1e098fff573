package foreign

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/api/jsonscan"
	"github.com/tokentape/tokentape/internal/base/mix"
)

// Fine-tuning sets, agents' transcripts and logged request bodies all have messages. A row
// that ends with the assistant is a conversation, with a request for each reply.
var chatMessages = dialect{
	name:    "chat messages",
	matches: func(r *row) bool { return !r.has("custom_id") && !r.isOwn() && chatIn(r).has("messages") },
	start: func(f *File) func(*row) error {
		rows := 0
		var times promptTimes
		return func(r *row) error {
			if rows == 0 {
				times = findPromptTimes(r)
			}
			first, request := times.start(r, rows), chatIn(r)
			first.Session = digest(r.label(r.firstGiven("session_id", "conversation_id")))
			usage := usageIn(r)
			request.need("messages")
			c := readChat(request, "messages")
			request.noteUnread("id", "user", "metadata", "stream_options", "source", "category", times.unitless)
			r.noteUnread("id", "user", "metadata", "source", "category", times.unitless)
			rows++
			return c.add(r, first, strconv.Itoa(rows), usage)
		}
	},
}

// isOwn tells a record of ours, which has a body too.
func (r *row) isOwn() bool { return r.has("v") && r.has("kind") }

// chatIn returns the request's body, which a log may keep one level down.
func chatIn(r *row) *row {
	name := r.firstGiven("request", "body", "request_body")
	if r.has("messages") || name == "" || !strings.HasPrefix(strings.TrimSpace(r.peek(name).String()), "{") {
		return r
	}
	return r.object(name)
}

// usageIn returns a function that gives a row's counts to its last request.
func usageIn(r *row) func(*format.Record) {
	usage := r
	if r.given("usage") {
		usage = r.object("usage")
	} else if r.peek("response").Get("usage").IsObject() {
		usage = r.object("response").object("usage")
	}
	prompt, output := usage.count(usage.firstGiven("prompt_tokens", "input_tokens")), usage.count(usage.firstGiven("completion_tokens", "output_tokens"))
	cached := usage.object(usage.firstGiven("prompt_tokens_details", "input_tokens_details")).count("cached_tokens")
	reasoning := usage.object(usage.firstGiven("completion_tokens_details", "output_tokens_details")).count("reasoning_tokens")
	read, written := usage.count("cache_read_input_tokens"), usage.count("cache_creation_input_tokens")
	if prompt != nil && !usage.given("prompt_tokens") { // Anthropic counts these apart
		prompt = new(*prompt + orZero(read) + orZero(written))
	}
	usage.get("total_tokens")
	return func(rec *format.Record) {
		setCounts(rec, prompt, output, cmp.Or(cached, read))
		rec.ReasoningTokens = reasoning
	}
}

// A chat is a request's messages and its other fields, as they were written.
type chat struct {
	to       *api.API
	fields   api.Fields
	messages []gjson.Result
	id       string // the row's, in a log that has them
	whole    bool   // a conversation, whoever speaks last
}

// readChat takes the messages in one field of a row, and the row's other fields that a request can have.
func readChat(r *row, name string) chat {
	if text := r.json(name).Str; strings.HasPrefix(text, "[{'") {
		r.failField(name, "is a list as Python prints it, not JSON; save the table with to_json or to_parquet")
	}
	c := chat{to: chatAPI(r.source), fields: api.Fields{}, messages: r.array(name)}
	for i, m := range c.messages {
		if m.Get("role").Type != gjson.String {
			r.failField(fmt.Sprintf("%s[%d]", name, i), "must be an object with a role")
		} else if m.Get("role").Str == api.RoleUser && !m.Get("content").Exists() {
			r.failField(fmt.Sprintf("%s[%d]", name, i), "has no content")
		}
		if c.messages[i] = tidyMessage(m); hasAnthropicBlock(m) {
			c.to = api.Messages
		}
	}
	tools := r.json(cmp.Or(r.firstGiven("tools"), "functions"))
	if tools.Get("0.input_schema").Exists() {
		c.to = api.Messages
	}
	c.setTools(r, tools)
	c.carry(r)
	if system := readSystem(r); c.to == api.Chat && system != nil {
		delete(c.fields, "system")
		c.messages = slices.Insert(c.messages, 0, gjson.GetBytes((&api.Request{API: api.Chat, Messages: system}).Encode(), "messages.0"))
	}
	// A body names its model, and says so if it is streamed. A data set does neither.
	if c.fields["stream"] == "" && !r.given("model") {
		c.fields["stream"] = "true"
	}
	if model := r.label("model"); model != "" {
		c.fields.SetModel(model)
	}
	return c
}

// chatAPI tells Anthropic's bodies from OpenAI's. A data set may have a system column too, but no limit.
func chatAPI(body gjson.Result) *api.API {
	system, has := body.Get("system"), func(path string) bool { return hasValue(body.Get(path)) }
	if system.IsArray() || has("system") && has("model") && has("max_tokens") || has("stop_sequences") || has("tools.0.input_schema") {
		return api.Messages
	}
	for m := range jsonscan.Elements(body.Get("messages")) {
		if hasAnthropicBlock(m) {
			return api.Messages
		}
	}
	return api.Chat
}

func hasAnthropicBlock(m gjson.Result) bool {
	for block := range jsonscan.Elements(m.Get("content")) {
		if kind := block.Get("type").Str; kind == "tool_use" || kind == "tool_result" || block.Get("source").IsObject() || block.Get("signature").Str != "" {
			return true
		}
	}
	return false
}

var otherRoles = map[string]string{"human": api.RoleUser, "gpt": api.RoleAssistant, "ai": api.RoleAssistant}

// tidyMessage undoes what data sets do to a message and servers refuse: other names for roles, the
// nulls of a table's columns, training weights, and calls in another form.
func tidyMessage(m gjson.Result) gjson.Result {
	changes := api.Fields{}
	for name, value := range jsonscan.Members(m) {
		switch {
		case name == "weight", name != "content" && value.Type == gjson.Null, name == "tool_calls" && !hasValue(value):
			changes[name] = ""
		case name == "role":
			role := strings.ToLower(strings.TrimSpace(value.Str))
			if role = cmp.Or(otherRoles[role], role); role != value.Str {
				changes[name] = quoteJSON(role)
			}
		case name == "tool_calls" && value.IsArray():
			if calls := tidyCalls(value); calls != "" {
				changes[name] = calls
			}
		}
	}
	if len(changes) == 0 {
		return m
	}
	return gjson.ParseBytes(changes.Apply([]byte(m.Raw)))
}

// tidyCalls writes arguments as a string, or returns "" if all are. Chat templates and LangChain take objects.
func tidyCalls(list gjson.Result) string {
	var calls []string
	changed := false
	for call := range jsonscan.Elements(list) {
		name, arguments := call.Get("function.name"), call.Get("function.arguments")
		if !name.Exists() {
			name, arguments = call.Get("name"), call.Get("args")
		}
		if calls = append(calls, call.Raw); arguments.IsObject() {
			changed = true
			calls[len(calls)-1] = fmt.Sprintf(`{"id":%s,"type":"function","function":{"name":%s,"arguments":%s}}`,
				quoteJSON(cmp.Or(call.Get("id").Str, "call_"+strconv.Itoa(len(calls)))), quoteJSON(name.Str), quoteJSON(jsonscan.Compact(arguments.Raw)))
		}
	}
	if !changed {
		return ""
	}
	return "[" + strings.Join(calls, ",") + "]"
}

func quoteJSON(text string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // any string can be
	return strings.TrimSpace(out.String())
}

// setTools wraps bare functions, as data sets have them.
func (c *chat) setTools(r *row, tools gjson.Result) {
	switch {
	case !hasValue(tools):
	case !tools.IsArray():
		r.failField("tools", "must be a list")
	case c.to == api.Messages || tools.Get("0.type").Exists() && !tools.Get("0.name").Exists():
		c.fields["tools"] = tools.Raw
	default:
		request := api.Chat.Prompt("a")
		request.Tools = readTools(r)
		c.fields["tools"] = gjson.GetBytes(request.Encode(), "tools").Raw
	}
}

// carry copies the fields of a JSON object that bear on the server's work, and have not been read.
func (c *chat) carry(r *row) {
	i := 0
	for key, value := range r.source.ForEach {
		if carried, _ := c.to.Logged(key.Str); (carried || key.Str == "cache_salt") && i < len(r.names) && !r.wasRead(i) && value.Type != gjson.Null {
			c.fields[key.Str] = r.get(key.Str).Raw
			// pandas makes a limit 9.0 when some rows have none.
			if key.Str == "max_tokens" || key.Str == "max_completion_tokens" {
				c.setLimit(r, key.Str)
			}
		}
		i++
	}
}

func (c *chat) setLimit(r *row, name string) {
	// Langfuse's SDK writes the first for a limit that was not set, and llama.cpp takes the second.
	if text := r.label(name); strings.HasPrefix(strings.ToLower(text), "inf") || text == "-1" || text == "" {
		delete(c.fields, name)
		return
	}
	c.fields[name] = strconv.Itoa(orZero(r.count(name)))
}

// body is the request of the first so many messages.
func (c *chat) body(messages int) []byte {
	parts := make([]string, messages)
	for i, m := range c.messages[:messages] {
		parts[i] = m.Raw
	}
	return c.fields.Apply([]byte(`{"messages":[` + strings.Join(parts, ",") + "]}"))
}

// reply is one of the messages as a record holds a reply.
func (c *chat) reply(i int) []byte {
	parsed, err := c.to.Parse([]byte(`{"messages":[` + c.messages[i].Raw + "]}"))
	if err != nil {
		return nil
	}
	return api.EncodeReply(parsed.Messages)
}

func isReply(m gjson.Result) bool { return m.Get("role").Str == api.RoleAssistant }

// add makes a row's requests. The first has its time, and the last gets its counts and timings.
func (c *chat) add(r *row, first *format.Record, session string, count func(*format.Record)) error {
	f, n := r.file, len(c.messages)
	if c.whole && slices.ContainsFunc(c.messages, isReply) {
		for !isReply(c.messages[n-1]) {
			n--
		}
	}
	if n == 0 || !isReply(c.messages[n-1]) || c.fields["continue_final_message"] == "true" {
		if c.fields["model"] == "" && slices.ContainsFunc(c.messages, isReply) {
			f.note("%d rows hold replies but do not end with one, so each is one request; --columns transcript=NAME makes a request for each reply")
		}
		setBody(r, first, c.to, c.body(n))
		count(first)
		return c.emit(r, first)
	}
	if n > maxTurns {
		r.fail("a conversation has more than %d messages", maxTurns)
		return nil
	}
	asked, turns := slices.IndexFunc(c.messages, func(m gjson.Result) bool { return m.Get("role").Str == api.RoleUser }), 0
	from := 1
	if first.Clock != untimed(0).Clock || first.Session != "" {
		from, session = f.continueLog(first.Session, c.messages[:n], session)
	}
	for i := from; i < n; i++ {
		if !isReply(c.messages[i]) || i < asked {
			continue
		}
		rec := *first
		rec.Session, rec.Arrival = cmp.Or(first.Session, session), first.Arrival+int64(turns*turnSpacing)
		setBody(r, &rec, c.to, c.body(i))
		if rec.Reply = c.reply(i); i == n-1 {
			count(&rec)
		} else {
			rec.TTFTMillis, rec.E2EMillis, rec.Status, rec.Outcome = nil, nil, nil, untimed(0).Outcome
		}
		if err := c.emit(r, &rec); err != nil {
			return err
		}
		turns++
	}
	switch {
	case turns == 0:
		f.note("conversations with nothing before their reply are left out: %d")
	case turns > 1 && first.Clock != untimed(0).Clock:
		f.note("%d conversations have one time for all their turns, which therefore arrive together; --pacing causal sends each after the last")
	}
	return nil
}

func (c *chat) emit(r *row, rec *format.Record) error {
	if c.id != "" {
		return r.file.addLogged(r, c.id, rec)
	}
	return r.file.add(r, rec)
}

// continueLog is for a log that has the whole conversation so far in each row. It returns how many
// of the messages an earlier row had, or 1, and the session that the row belongs to.
func (f *File) continueLog(id string, messages []gjson.Result, own string) (known int, session string) {
	known, session = 1, own
	sum := mix.String(id)
	for i, m := range messages {
		sum = mix.Of(sum, mix.String(m.Raw))
		if earlier, found := f.conversations[sum]; found && i < len(messages)-1 {
			known, session = i+1, earlier
		}
	}
	if known > 1 {
		f.note("%d rows go on from an earlier row, so only their further replies are requests")
	}
	f.conversations[sum] = session
	return known, session
}
