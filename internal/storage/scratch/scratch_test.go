package scratch

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func filled(t *testing.T, content []byte) *File {
	t.Helper()
	f, random := new(File), rand.New(rand.NewPCG(1, 1))
	t.Cleanup(func() {
		if err := errors.Join(f.Close(), f.Close()); err != nil {
			t.Error(err)
		}
	})
	for len(content) > 0 {
		n, err := f.Write(content[:min(len(content), 1<<random.IntN(24)+1)])
		if err != nil {
			t.Fatal(err)
		}
		content = content[n:]
	}
	return f
}

func TestAnyStretchComesBackToConcurrentReaders(t *testing.T) {
	content := make([]byte, 2*held+1000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	f := filled(t, content)
	var readers sync.WaitGroup
	for _, around := range []int{20, held, 2 * held, len(content) - 60} {
		readers.Go(func() {
			for from := around - 20; from < around+20; from++ {
				got := make([]byte, 40)
				if _, err := f.ReadAt(got, int64(from)); err != nil || !bytes.Equal(got, content[from:][:40]) {
					t.Errorf("at %d: %x, %v", from, got, err)
				}
			}
		})
	}
	readers.Wait()
	whole := make([]byte, len(content)+1)
	if n, err := f.ReadAt(whole, 0); !errors.Is(err, io.EOF) || !bytes.Equal(whole[:n], content) {
		t.Errorf("reading past the end gives %d of %d bytes, and %v", n, len(content), err)
	}
}

func TestTheFileHasNoNameAndNoReadableText(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	const prompt = "a private prompt" // as long as a cipher block
	content := bytes.Repeat([]byte(prompt), 2*held/len(prompt)+1)
	blocks := map[string]bool{prompt: true}
	for range 2 {
		f := filled(t, content)
		for _, offset := range []int64{0, int64(len(prompt)), held} {
			block := make([]byte, len(prompt))
			if _, err := f.file.ReadAt(block, offset); err != nil || blocks[string(block)] {
				t.Errorf("at %d the file has the text, or bytes that were seen before: %q, %v", offset, block, err)
			}
			blocks[string(block)] = true
		}
	}
	if named, _ := os.ReadDir(temp); len(named) > 0 {
		t.Errorf("a kill would leave %v", named)
	}
}

func TestOnlyALargeFileNeedsAFolder(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	f := filled(t, make([]byte, held))
	if _, err := f.Write([]byte{1}); err == nil || !strings.Contains(err.Error(), "set TMPDIR") {
		t.Errorf("error = %v", err)
	}
	if _, err := f.ReadAt(make([]byte, 1), 0); err == nil {
		t.Error("what could not be kept can be read")
	}
}
