package sim_test

import (
	"encoding/base64"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/sim"
)

func (c *client) count(body any) int {
	c.Helper()
	return number(c.T, c.ok("/tokenize", body), "count")
}

func TestTokenizer(t *testing.T) {
	c := start(t, sim.Config{})
	for text, want := range map[string]int{
		"":                     0,
		"mountain":             1,
		" Mountain":            1,
		"The quick brown fox":  4,
		"mountains":            2,
		"internationalization": 4,
		"two  spaces":          3,
		"in 2024":              6,
		"Hello, world!\n\n":    5,
		"getUserName":          3,
		"HTTPServer":           3,
		"今天天气很好":               6,
		"привет мир":           3,
		"🙂":                    2,
	} {
		equal(t, "tokens in "+text, c.count(fields{"prompt": text}), want)
	}

	noise := make([]byte, 3000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	if n := c.count(fields{"prompt": base64.StdEncoding.EncodeToString(noise)}); n < 2300 || n > 3300 {
		t.Errorf("4000 bytes of base64 are %d tokens, want about 1.4 bytes each", n)
	}
}

func TestTokenIDsAndTextShareTheCache(t *testing.T) {
	c := start(t, sim.Config{Instant: true})
	text := strings.Repeat(" word", 40)
	c.cached(text)
	equal(t, "hit", c.cached(c.ok("/tokenize", fields{"prompt": text}).Get("tokens").Value()), 32)
}

func TestTemplateRendersEachPart(t *testing.T) {
	assistant := func(key string, v any) fields { return fields{"role": "assistant", key: v} }
	chat := func(messages ...fields) fields { return fields{"messages": messages} }
	parts := map[string]struct {
		body                func(text string) fields
		plain, withoutTools int // tokens that ten more words add
	}{
		"system": {func(s string) fields { return chat(fields{"role": "system", "content": s}, user("Hi")) }, 10, 10},
		"user":   {func(s string) fields { return chat(user(s)) }, 10, 10},
		"content part": {func(s string) fields {
			return chat(fields{"role": "user", "content": []fields{{"type": "text", "text": s}}})
		}, 10, 10},
		"tool": {func(s string) fields {
			return fields{"messages": []fields{user("Hi")}, "tools": []fields{{"type": "function", "function": fields{"name": "f", "description": s}}}}
		}, 10, 0},
		"tool call": {func(s string) fields {
			return chat(user("Hi"), assistant("tool_calls", []fields{{"function": fields{"name": "f", "arguments": `{"a":"` + s + `"}`}}}))
		}, 10, 0},
		"tool result":       {func(s string) fields { return chat(user("Hi"), fields{"role": "tool", "content": s}) }, 10, 10},
		"current reasoning": {func(s string) fields { return chat(user("Hi"), assistant("reasoning_content", s)) }, 10, 10},
		"past reasoning":    {func(s string) fields { return chat(user("Hi"), assistant("reasoning", s), user("Hi")) }, 0, 0},
	}
	plain, withoutTools := start(t, sim.Config{Instant: true}), start(t, sim.Config{IgnoreTools: true})
	for name, part := range parts {
		short, long := part.body("word"), part.body("word"+strings.Repeat(" more", 10))
		equal(t, name, plain.count(long)-plain.count(short), part.plain)
		equal(t, name+" with IgnoreTools", withoutTools.count(long)-withoutTools.count(short), part.withoutTools)
		equal(t, name+" in usage", number(t, plain.ok(chatPath, long), "usage.prompt_tokens"), plain.count(long))
	}

	withSystem := plain.count(chat(fields{"role": "system", "content": "word"}, user("Hi")))
	equal(t, "two one-word messages", withSystem, 2*(5+1)+3)
	equal(t, "a default system prompt is added", plain.count(chat(user("Hi"))) > withSystem, true)
}

func TestToolSpacingAndEscapesDoNotMatter(t *testing.T) {
	c := start(t, sim.Config{})
	tokens := func(tool string) string {
		return c.ok("/tokenize", `{"messages":[{"role":"user","content":"Hi"}],"tools":[`+tool+`]}`).Get("tokens").Raw
	}
	equal(t, "tokens",
		tokens(`{"function":{"name":"f","description":"é <a>, \"b\""}}`),
		tokens("{ \"function\" :\r\n\t"+`{"name": "f" , "description": "\u00e9 \u003ca>, \"b\""} }`))
}
