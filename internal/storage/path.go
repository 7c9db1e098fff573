// Package storage works on files and folders that are named by a local path or
// by an s3:// URL alike. Use its Join and Dir on such names: those of
// filepath turn s3://bucket into s3:/bucket.
package storage

import (
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/tokentape/tokentape/internal/storage/bucket"
)

// IsRemote reports whether a name is meant for a bucket.
func IsRemote(name string) bool { return bucket.Is(name) }

// Join names something below a folder.
func Join(dir string, below ...string) string {
	if !IsRemote(dir) {
		return filepath.Join(append([]string{dir}, below...)...)
	}
	return strings.TrimRight(strings.TrimRight(dir, "/")+"/"+path.Join(below...), "/")
}

// Dir is the folder that holds a name. That of a bucket is the bucket.
func Dir(name string) string {
	if !IsRemote(name) {
		return filepath.Dir(name)
	}
	name = Join(name)
	if strings.Count(name, "/") <= len("//") {
		return name
	}
	return name[:strings.LastIndex(name, "/")]
}

// Same reports whether two names lead to one place.
func Same(a, b string) bool {
	if IsRemote(a) || IsRemote(b) {
		return Join(a) == Join(b)
	}
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA != nil || errB != nil {
		return Join(a) == Join(b)
	}
	return os.SameFile(infoA, infoB)
}
