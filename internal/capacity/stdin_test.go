package capacity

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/replay"
)

func TestEveryStepReadsStandardInputAndNoFileHoldsIt(t *testing.T) {
	temporary, input := t.TempDir(), strings.Repeat("a prompt ", 1<<20)
	t.Setenv("TMPDIR", temporary)
	o := Options{Replay: replay.Config{Traces: []string{"-"}, Stdin: strings.NewReader(input)}}
	cleanUp, err := o.keepStdin()
	if err != nil {
		t.Fatal(err)
	}
	defer cleanUp()
	if files, _ := os.ReadDir(temporary); len(files) > 0 {
		t.Errorf("a kill would leave %v", files)
	}
	for step := range 2 {
		if got, _ := io.ReadAll(rewound(o.Replay).Stdin); string(got) != input {
			t.Errorf("step %d read %d of %d bytes", step, len(got), len(input))
		}
	}
}
