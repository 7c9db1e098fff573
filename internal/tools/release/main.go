// Command release builds tokentape's release archives and their checksums.
// The same source, Go version and -version always give the same bytes.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/tokentape/tokentape/internal/cli/completion"
)

var platforms = []string{"darwin/amd64", "darwin/arm64", "linux/amd64", "linux/arm64"}

func main() {
	out := flag.String("out", "dist", "new or empty `folder` for the archives")
	version := flag.String("version", "", "what --version prints (default: from git describe)")
	only := flag.String("only", "", "build one `platform`: "+strings.Join(platforms, ", "))
	flag.Parse()
	if flag.NArg() > 0 || *only != "" && !slices.Contains(platforms, *only) {
		flag.Usage()
		os.Exit(2)
	}
	if *only != "" {
		platforms = []string{*only}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := release(ctx, *out, *version)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

// A version becomes part of a file's name and of a linker flag.
var plainVersion = regexp.MustCompile(`^\w[\w.+-]*$`)

func release(ctx context.Context, out, version string) error {
	if entries, err := os.ReadDir(out); len(entries) > 0 {
		return fmt.Errorf("%s is not empty; remove it, or choose another -out", out)
	} else if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	source, err := findCheckout(ctx)
	if err != nil {
		return err
	}
	if version == "" {
		if version, err = source.describe(ctx); err != nil {
			return fmt.Errorf("no version is known, so give -version: %w", err)
		}
	}
	if !plainVersion.MatchString(version) {
		return fmt.Errorf("-version cannot be %q: use letters, digits and . + - _", version)
	}

	// Nothing is written until every platform has been built.
	var outputs []file
	var sums []byte
	for _, platform := range platforms {
		fmt.Fprintln(os.Stderr, "building", version, "for", platform)
		name := "tokentape_" + version + "_" + strings.ReplaceAll(platform, "/", "_")
		files, err := contents(ctx, source, platform, version)
		if err != nil {
			return err
		}
		archive, err := pack(name, files)
		if err != nil {
			return err
		}
		outputs = append(outputs, file{name + ".tar.gz", 0o644, archive})
		sums = fmt.Appendf(sums, "%x  %s.tar.gz\n", sha256.Sum256(archive), name)
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	for _, f := range append(outputs, file{"SHA256SUMS", 0o644, sums}) {
		path := filepath.Join(out, f.name)
		if err := os.WriteFile(path, f.data, f.mode); err != nil {
			return err
		}
		fmt.Println(path)
	}
	return nil
}

// contents returns the files of one platform's archive.
func contents(ctx context.Context, source checkout, platform, version string) ([]file, error) {
	binary, err := source.build(ctx, platform, version)
	if err != nil {
		return nil, err
	}
	license, err := os.ReadFile(filepath.Join(source.dir, "LICENSE"))
	if err != nil {
		return nil, err
	}
	notices, err := source.notices(ctx, platform)
	if err != nil {
		return nil, err
	}
	files := []file{{"tokentape", 0o755, binary}, {"LICENSE", 0o644, license}, {"THIRD_PARTY_LICENSES", 0o644, notices}}
	for _, script := range completion.Scripts() {
		files = append(files, file{"completions/" + script.File, 0o644, []byte(script.Text)})
	}
	return files, nil
}
