package sim

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	defaultSystem = "You are a simulated assistant. Keep your answers short."
	toolsIntro    = "\n\n# Tools\n\nThese functions are available, one per line:\n"
	toolsOutro    = "\nTo use one, reply with its name and arguments as a JSON object."
	mediaTokens   = 256 // for each sound, video or file
)

// A template renders a conversation in the manner of ChatML.
type template struct {
	ignoreTools bool
	tokens      []token
}

func (t *template) text(s string)   { t.tokens = appendText(t.tokens, s) }
func (t *template) special(s token) { t.tokens = append(t.tokens, s) }

func (t *template) open(role string) {
	t.special(turnStart)
	t.special(tokenOf(role))
	t.text("\n")
}

func (t *template) close() {
	t.special(turnEnd)
	t.text("\n")
}

func (t *template) render(messages, tools []gjson.Result) *apiError {
	lastUser := -1
	for i, m := range messages {
		switch role := m.Get("role"); {
		case role.Type != gjson.String:
			return badRequest("messages", "message %d has no role", i)
		case role.Str == "user":
			lastUser = i
		}
	}

	t.open("system")
	first := 0
	if role := messages[0].Get("role").Str; role == "system" || role == "developer" {
		first = 1
		if err := t.content(messages[0].Get("content")); err != nil {
			return err
		}
	} else {
		t.text(defaultSystem)
	}
	t.tools(tools)
	t.close()

	for i := first; i < len(messages); i++ {
		if err := t.message(messages[i], i > lastUser); err != nil {
			return err
		}
	}
	return nil
}

func (t *template) tools(tools []gjson.Result) {
	if len(tools) == 0 || t.ignoreTools {
		return
	}
	t.text(toolsIntro)
	for _, tool := range tools {
		t.text(spacedJSON(tool) + "\n")
	}
	t.text(toolsOutro)
}

func (t *template) message(m gjson.Result, withReasoning bool) *apiError {
	defer t.close()
	role := m.Get("role").Str
	if role == "tool" {
		t.open("user")
		t.special(resultStart)
		defer t.special(resultEnd)
		return t.content(m.Get("content"))
	}
	t.open(role)
	if role != "assistant" {
		return t.content(m.Get("content"))
	}
	if thought := cmp.Or(m.Get("reasoning").Str, m.Get("reasoning_content").Str); thought != "" && withReasoning {
		t.special(thinkStart)
		t.text(thought)
		t.special(thinkEnd)
	}
	if err := t.content(m.Get("content")); err != nil {
		return err
	}
	for _, call := range m.Get("tool_calls").Array() {
		if err := t.call(call.Get("function")); err != nil {
			return err
		}
	}
	return nil
}

func (t *template) content(content gjson.Result) *apiError {
	if content.Type == gjson.String || content.Type == gjson.Null {
		t.text(content.Str)
		return nil
	}
	if !content.IsArray() {
		return badRequest("messages", "content must be a string or a list of parts")
	}
	for i, part := range content.Array() {
		if i > 0 {
			t.text("\n")
		}
		if err := t.part(part); err != nil {
			return err
		}
	}
	return nil
}

func (t *template) part(part gjson.Result) *apiError {
	if part.Type == gjson.String {
		t.text(part.Str)
		return nil
	}
	switch kind := part.Get("type").Str; kind {
	case "text", "input_text", "output_text":
		t.text(part.Get("text").Str)
	case "refusal", "thinking":
		t.text(part.Get(kind).Str)
	case "image_url", "input_image":
		return t.image(cmp.Or(part.Get("image_url.url").Str, part.Get("image_url").Str))
	case "audio_url", "input_audio", "video_url", "file":
		// Media is never fetched. Equal parts get equal tokens, and so share cache.
		placeholder := tokenOf(spacedJSON(part))
		for range mediaTokens {
			t.special(placeholder)
		}
	default:
		return badRequest("messages", "unknown content part type")
	}
	return nil
}

func (t *template) call(function gjson.Result) *apiError {
	name, arguments := function.Get("name"), cmp.Or(function.Get("arguments").String(), "{}")
	if name.Type != gjson.String || !gjson.Valid(arguments) {
		return badRequest("messages", "a tool call needs a function name, and arguments that are valid JSON")
	}
	if t.ignoreTools {
		return nil
	}
	t.special(callStart)
	t.text(callHead(name.Str))
	t.text(spacedJSON(gjson.Parse(arguments)))
	t.text(callTail)
	t.special(callEnd)
	return nil
}

const callTail = "}"

func callHead(name string) string { return `{"name": ` + quote(name) + `, "arguments": ` }

// spacedJSON prints a value as chat templates do, whatever spacing and escapes
// the client used: keys in order, and a space after each comma and colon.
func spacedJSON(v gjson.Result) string {
	var out strings.Builder
	for rest := v.Raw; rest != ""; {
		n := 1
		switch c := rest[0]; {
		case c == '"':
			s := gjson.Parse(rest)
			n = len(s.Raw)
			out.WriteString(quote(s.Str))
		case c == ',' || c == ':':
			out.WriteByte(c)
			out.WriteByte(' ')
		case !isBlank(c):
			out.WriteByte(c)
		}
		rest = rest[n:]
	}
	return out.String()
}

func quote(s string) string { return string(marshal(s)) }
