package class

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/sanitize"
)

func readNames(t *testing.T, p Pseudonyms, text string) (map[string]string, error) {
	path := filepath.Join(t.TempDir(), "names")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return p.ReadNames(path, FromKey)
}

func TestNamesAreReadAsPeopleWriteThem(t *testing.T) {
	p, _ := NewPseudonyms(sanitize.NewKey())
	want := map[string]string{"key-0123456789ab": "search", "user-ba9876543210": "Agents"}
	for _, text := range []string{
		"key-0123456789ab search\nuser-ba9876543210\tAgents",
		"\uFEFFPseudonym;Name\r\nKEY-0123456789AB;search;\r\n;\r\n\"user-ba9876543210\";\"Agents\"\r\n",
		"# teams\nsearch = key-0123456789ab # since May\nAgents: user-ba9876543210\nsearch,key-0123456789ab\n",
		"{\n  \"key-0123456789ab\": \"search\",\n  \"user-ba9876543210\": \"Agents\"\n}\n",
		"Our teams\n\nclass,team\nkey-0123456789ab,search\nuser-ba9876543210,Agents\n",
	} {
		if got, err := readNames(t, p, text); err != nil || !maps.Equal(got, want) {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
}

func TestABadLineIsNamedAndNotQuoted(t *testing.T) {
	p, _ := NewPseudonyms(sanitize.NewKey())
	const good = "key-0123456789ab search\n"
	for text, want := range map[string]string{
		good + "sk-Quokka search":                 "line 2: it has no pseudonym",
		"sk-Quokka search\n" + good:               "line 1: it has no pseudonym",
		"key-0123456789 Quokka\n" + good:          "line 1: it has no pseudonym",
		good + "key-0123456789ab Quokka":          "line 2: an earlier line",
		"key-0123456789ab Quokka team":            "line 1: give one pseudonym and one name",
		"key-0123456789ab Quokka/é":               "line 1: a name has at most",
		p.Of(FromKey, "sk-Quokka") + " sk-Quokka": "line 1: the name is the key itself",
		"user-0123456789ab Quokka":                "names no class taken from api-key",
		"# Quokka\n":                              "names no class",
	} {
		if _, err := readNames(t, p, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "Quokka") {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}
