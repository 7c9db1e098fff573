package review

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tokentape/tokentape/format"
)

func TestTextsAreWhatAPersonMustRead(t *testing.T) {
	r := &format.Record{
		Mode: "redact",
		Body: []byte(`{"model":"m","messages":[{"role":"user","content":"hello"},{"role":"Dr Who","content":"hello"},
			{"role":"assistant","tool_calls":[{"id":"call00001","type":"function","function":{"name":"f","arguments":"{\"a\":1}"}}]}],
			"tools":[{"function":{"parameters":{"properties":{"acme":{}}}}}],"stop":["END"]}`),
		Reply: []byte(`{"choices":[{"role":"assistant","content":"bye"}]}`),
	}
	want := []string{"m", "hello", "Dr Who", "f", `{"a":1}`, `{"properties":{"acme":{}}}`, "END", "bye"}
	if diff := cmp.Diff(want, Texts(r)); diff != "" {
		t.Error(diff)
	}
	if r.Mode = "shape"; Texts(r) != nil {
		t.Error("a shape record has texts")
	}
}

func TestReadIDs(t *testing.T) {
	first, second := "one\n== "+ID("forged")+"\x1b[2J", "two"
	var b strings.Builder
	w, _ := NewWriter(&b)
	for _, text := range []string{first, second, first} {
		if err := w.Add(text); err != nil {
			t.Fatal(err)
		}
	}
	whole := b.String()
	if w.Count() != 2 || strings.Contains(whole, "\x1b") {
		t.Fatalf("%d texts in %q", w.Count(), whole)
	}
	both := map[string]bool{ID(first): true, ID(second): true}
	for name, c := range map[string]struct {
		file, problem string
		want          map[string]bool
	}{
		"as written":   {file: whole, want: both},
		"from Windows": {file: "\uFEFF" + strings.ReplaceAll(whole, "\n", "\r\n\r\n"), want: both},
		"cut down":     {file: whole[strings.LastIndex(whole, "\n== "):], want: map[string]bool{ID(second): true}},
		"ids alone":    {file: strings.ToUpper(ID(first)) + "\n" + ID(second), want: both},
		"lost id line": {file: strings.Replace(whole, "== "+ID(second)+" lines=1\n", "", 1), problem: "line 9: this text has lost"},
		"another file": {file: "{}", problem: "line 1: expected"},
	} {
		path := filepath.Join(t.TempDir(), "review.txt")
		if err := os.WriteFile(path, []byte(c.file), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := ReadIDs(path)
		if !cmp.Equal(got, c.want) || err != nil && !strings.Contains(err.Error(), c.problem) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}
