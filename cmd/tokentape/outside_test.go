package main

import (
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/sim"
)

func TestAProgramWrittenForTheReleaseStillRuns(t *testing.T) {
	t.Parallel()
	got := runOutside(t, filepath.Join(releaseFolder, "program"), serveSimulator(t, sim.Config{}).URL, t.TempDir())
	if want := readText(t, releaseFolder, "program", "output.txt"); got != want {
		t.Errorf("it printed:\n%s\nwant:\n%s", got, want)
	}
}

func serveSimulator(t *testing.T, cfg sim.Config) *httptest.Server {
	cfg.Instant = true
	simulator := sim.New(cfg)
	server := httptest.NewServer(simulator)
	t.Cleanup(server.Close)
	t.Cleanup(simulator.Close)
	return server
}

// runOutside runs a program in a module of its own, which cannot import our internal
// packages. The examples of package replay are compiled into it.
// It is lent our requirements and checksums, so that it needs no network.
func runOutside(t *testing.T, module string, args ...string) (stdout string) {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	root, err := filepath.Abs(filepath.Join("..", ".."))
	check(err)

	theirs, _, _ := strings.Cut(readText(t, module, "go.mod"), "\ngo ")
	_, ours, _ := strings.Cut(readText(t, root, "go.mod"), "\n")
	goMod := theirs + ours + "\nrequire github.com/tokentape/tokentape v0.0.0\n" +
		"replace github.com/tokentape/tokentape => " + strconv.Quote(root) + "\n"
	dir := t.TempDir()
	check(os.CopyFS(dir, os.DirFS(module)))
	check(os.WriteFile(filepath.Join(dir, "go.mod"), []byte(goMod), 0o600))
	check(os.WriteFile(filepath.Join(dir, "go.sum"), []byte(readText(t, root, "go.sum")), 0o600))

	examples, _ := filepath.Glob(filepath.Join(root, "replay", "*example_test.go"))
	if len(examples) == 0 {
		t.Fatal("package replay has no examples")
	}
	for _, example := range examples {
		text := strings.Replace(readText(t, example), "package replay_test", "package main", 1)
		check(os.WriteFile(filepath.Join(dir, strings.TrimSuffix(filepath.Base(example), "_test.go")+".go"), []byte(text), 0o600))
	}

	var stderr strings.Builder
	program := exec.CommandContext(t.Context(), "go", slices.Concat([]string{"run", "-buildvcs=false"}, ownBuildFlags(), []string{"."}, args)...)
	program.Dir = dir
	program.Env = append(os.Environ(), "GOPROXY=off", "GOWORK=off")
	program.Stderr = &stderr
	printed, err := program.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", module, err, printed, &stderr)
	}
	return string(printed)
}

// ownBuildFlags lets a program reuse the packages that were compiled for this test.
func ownBuildFlags() (flags []string) {
	build, _ := debug.ReadBuildInfo()
	for _, setting := range build.Settings {
		if setting.Key == "-race" || setting.Key == "-trimpath" {
			flags = append(flags, setting.Key+"="+setting.Value)
		}
	}
	return flags
}
