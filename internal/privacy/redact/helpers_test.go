package redact

import (
	"os"
	"path/filepath"
	"testing"
)

func rulesFile(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rules.txt")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func newRedactor(t testing.TB, content string) *Redactor {
	t.Helper()
	var rules *Rules
	var err error
	if content != "" {
		if rules, err = LoadRules(rulesFile(t, content)); err != nil {
			t.Fatal(err)
		}
	}
	r, err := New([32]byte{1}, rules)
	if err != nil {
		t.Fatal(err)
	}
	return r
}
