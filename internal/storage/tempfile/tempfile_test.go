//go:build unix

package tempfile

import (
	"os"
	"testing"
)

func TestAFileHasNoNameWhileItIsInUse(t *testing.T) {
	dir := t.TempDir()
	file, err := In(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if _, err := file.WriteString("content"); err != nil {
		t.Fatal(err)
	}
	if names, err := os.ReadDir(dir); err != nil || len(names) > 0 {
		t.Errorf("the folder holds %v, with error %v", names, err)
	}
}
