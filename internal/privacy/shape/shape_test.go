package shape

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tokentape/tokentape/internal/api"
)

func randomText(random *rand.Rand) string {
	pieces := []string{"word", " ", " ", "\n", "\t", "Q", "7", "{", "é", "订", "🙂", "\x00"}
	var b strings.Builder
	for range 1 + random.IntN(1<<random.IntN(10)) {
		b.WriteString(pieces[random.IntN(len(pieces))])
	}
	return b.String()
}

func shaped(t *testing.T, text string) Text {
	c := chain{scratch: new(scratch)}
	out, err := ParseText(c.text(tagPart, text))
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return out
}

func TestBlocksCoverTheTextAndIgnoreWhatFollows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		text, n, done := randomText(random), 0, 0
		for block := range cut(text) {
			if block == "" || !utf8.ValidString(block) || !strings.HasPrefix(text[done:], block) || n < 30 && Offset(text, n) != done {
				t.Fatalf("block %d of %q is %q", n, text, block)
			}
			n, done = n+1, done+len(block)
		}
		short, long := shaped(t, text), shaped(t, text+randomText(random))
		if done != len(text) || len(short.Blocks) != n || !slices.Equal(short.Blocks[:n-1], long.Blocks[:n-1]) {
			t.Fatalf("%q has %d bytes in blocks %x, and %x once extended", text, done, short.Blocks, long.Blocks)
		}
	}
}

func TestAChangeReachesEveryLaterBlock(t *testing.T) {
	rest := strings.Repeat(" the same words", 100)
	a, b := shaped(t, "cat"+rest), shaped(t, "dog"+rest)
	for i, block := range a.Blocks {
		if slices.Contains(b.Blocks, block) || slices.Index(a.Blocks, block) != i {
			t.Fatalf("block %d shows that text was repeated", i)
		}
	}
}

func TestParseTextRefusesOtherText(t *testing.T) {
	for _, s := range []string{"hello", "3:", ":AAAAAAAAAAA", "0:AAAAAAAAAAA", "-1:AAAAAAAAAAA", "99:AAAAAAAAAAA", "3:AAAA", "3:AAAAAAAAAA!"} {
		if _, err := ParseText(s); err == nil {
			t.Errorf("%q passes for a shape", s)
		}
	}
}

func apply(t *testing.T, body string, replies ...api.Message) *api.Request {
	r, err := api.Chat.Parse([]byte(body))
	if err != nil {
		t.Fatal(err)
	}
	Hasher{}.Apply(r, replies)
	return r
}

func TestWhatThePrefixDependsOn(t *testing.T) {
	const base = `{"model":"m","cache_salt":"s","tools":[{"function":{"name":"t"}}],"messages":[{"role":"user","content":"q"},
		{"role":"assistant","content":null,"reasoning":"r","tool_calls":[{"id":"c","function":{"name":"f","arguments":"{\"a\":1}"}}]},
		{"role":"tool","tool_call_id":"c","content":"last"}]}`
	last := func(body string) string { return apply(t, body).Messages[2].Parts[0].Text.Value }
	for _, c := range []struct {
		from, to string
		matters  bool
	}{
		{`"m"`, `"n"`, true}, {`"s"`, `"z"`, true}, {`"user"`, `"system"`, true}, {`"q"`, `"p"`, true}, {`"f"`, `"g"`, true}, {`:1}`, `:2}`, true},
		{`"q"`, `"\u0071"`, false}, {`"q"`, `[{"type":"text","text":"q"}]`, false}, {`null`, `""`, false},
		{`"r"`, `""`, false}, {`"c"`, `"d"`, false}, {`:1}`, `: 1 }`, false}, {`"t"`, `"u"`, false},
	} {
		if changed := last(strings.ReplaceAll(base, c.from, c.to)) != last(base); changed != c.matters {
			t.Errorf("with %s for %s, changed is %t", c.to, c.from, changed)
		}
	}
}

func TestAReplyIsHashedAsTheNextRequestHoldsIt(t *testing.T) {
	replies := []api.Message{{Parts: []api.Part{{Text: api.Text{Value: "answer"}}}}}
	apply(t, `{"messages":[{"role":"user","content":"q"}]}`, replies...)
	next := apply(t, `{"messages":[{"role":"user","content":"q"},{"role":"assistant","content":"answer"}]}`)
	if got, want := replies[0].Parts[0].Text.Value, next.Messages[1].Parts[0].Text.Value; got != want || got == "answer" {
		t.Errorf("the reply is %q, and sent back %q", got, want)
	}
}

func TestAnAbridgedTextReadsBackAndKeepsItsIdentity(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for blocks := 2; blocks < 40; blocks++ {
		full := Text{Tokens: BlockStart(blocks)}
		for range blocks {
			full.Blocks = append(full.Blocks, random.Uint64())
		}
		kept := random.IntN(blocks - 1)
		short := Text{Tokens: full.Tokens, Blocks: append(full.Blocks[:kept:kept], full.Last()), Abridged: true}
		if got, err := ParseText(short.String()); err != nil || !reflect.DeepEqual(got, short) {
			t.Errorf("%s was read as %v, %v", short, got, err)
		}
		other := Text{Tokens: full.Tokens, Blocks: []uint64{full.Last() + 1}, Abridged: true}
		if id := Identity(full.String()); id != Identity(short.String()) || id == Identity(other.String()) {
			t.Errorf("%s and %s are one text, and %s another", full, short, other)
		}
	}
	for _, text := range []string{"9:~", "0:~AAAAAAAAAAA", "3:AAAAAAAAAAA~AAAAAAAAAAA", "9:AA~AAAAAAAAAAA", "9:~AAAAAAAAAAA~AAAAAAAAAAA", "9:~my password", "9999999999:~AAAAAAAAAAA"} {
		if _, err := ParseText(text); err == nil {
			t.Errorf("%q passed for a shaped text", text)
		}
	}
}
