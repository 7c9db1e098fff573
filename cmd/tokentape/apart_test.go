package main

import (
	"flag"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// runApart runs a subtest in a process of its own, beside the others that it is
// given. Tests that inject faults or change the working folder cannot share one.
func runApart(t *testing.T, name string, test func(*testing.T)) {
	const variable = "TOKENTAPE_TEST_APART"
	if os.Getenv(variable) != "" {
		t.Run(name, test)
		return
	}
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		self, err := os.Executable()
		if err != nil {
			t.Fatal(err)
		}
		child := exec.CommandContext(t.Context(), self, "-test.v", "-test.timeout=5m",
			"-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$",
			"-test.gocoverdir="+flag.Lookup("test.gocoverdir").Value.String())
		child.Env = append(os.Environ(), variable+"=1")
		if said, err := child.CombinedOutput(); err != nil || !strings.Contains(string(said), "--- PASS: "+t.Name()+" ") {
			t.Errorf("got %v after:\n%s", err, said)
		}
	})
}
