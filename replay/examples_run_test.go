package replay_test

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/tokentape/tokentape/internal/sim"
)

// The examples that need a server cannot start the simulator themselves, since it is internal.
func TestTheExamplesWorkAgainstAServer(t *testing.T) {
	simulator := sim.New(sim.Config{Instant: true})
	defer simulator.Close()
	server := httptest.NewServer(simulator)
	defer server.Close()
	t.Setenv("VLLM_URL", server.URL)

	printed, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	if err != nil {
		t.Fatal(err)
	}
	defer printed.Close()
	stdout := os.Stdout
	os.Stdout = printed
	ExampleRun()
	ExampleLoad()
	os.Stdout = stdout

	const want = `recorded timing at 2x, cold cache
3 requests, 24 output tokens
objectives met: true
1x users: 3 requests
2x users: 6 requests
`
	if got, err := os.ReadFile(printed.Name()); string(got) != want {
		t.Errorf("they printed (%v):\n%s\nwant:\n%s", err, got, want)
	}
}
