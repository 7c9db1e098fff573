//go:build linux

package main

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tokentape/tokentape/internal/tools/bench/table"
)

// openResults starts from what earlier runs left in --out.
func (b *bench) openResults() error {
	binary, err := os.ReadFile(b.binary)
	if err != nil {
		return err
	}
	b.build = fmt.Sprintf("%.6x", sha256.Sum256(binary))
	b.results = table.Results{Machine: describeMachine(), Repeats: b.repeats, Versions: map[string]string{}}
	if b.out != "" {
		path := filepath.Join(b.out, resultsFile)
		var earlier table.Results
		text, err := os.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(text, &earlier)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return fmt.Errorf("reading %s: %w", path, err)
		case earlier.Machine != b.results.Machine || earlier.Repeats != b.repeats || earlier.Versions == nil:
			return fmt.Errorf("%s is of another machine or another number of repeats; choose another --out", path)
		default:
			b.results = earlier
		}
	}
	b.results.Versions["Go"] = strings.TrimPrefix(runtime.Version(), "go")
	return b.save() // so that a wrong path fails now
}

func describeMachine() string {
	processor := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo")
	if model := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); model != nil {
		processor = string(model[1])
	}
	if strings.Contains(string(info), " hypervisor") {
		processor += " (virtual)"
	}
	var system unix.Sysinfo_t
	_ = unix.Sysinfo(&system) // it fails only for a bad address
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	return fmt.Sprintf("%d cores of %s, %.0f GiB, Linux %s", runtime.NumCPU(), processor,
		float64(system.Totalram)*float64(system.Unit)/(1<<30), regexp.MustCompile(`^[\d.]*`).Find(kernel))
}

func (b *bench) json() ([]byte, error) {
	text, err := json.MarshalIndent(b.results, "", "  ")
	return append(text, '\n'), err
}

func (b *bench) save() error {
	if b.page != "" {
		if err := pasteInto(b.page, b.results); err != nil {
			return err
		}
	}
	if b.out == "" {
		return nil
	}
	text, err := b.json()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(b.out, 0o777); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(b.out, resultsFile), text, 0o666); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(b.out, "results.md"), []byte(b.results.Markdown()), 0o666)
}

// The lines of a page between which the table stands.
const tableBegins, tableEnds = "<!-- figures -->\n", "<!-- end of figures -->\n"

// pasteInto keeps a page's table until there is something to put in its place.
func pasteInto(path string, results table.Results) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(page), tableBegins)
	_, after, found := strings.Cut(rest, tableEnds)
	if !found {
		return fmt.Errorf("%s lacks the lines %s and %s", path, strings.TrimSpace(tableBegins), strings.TrimSpace(tableEnds))
	}
	if len(results.Parts) == 0 {
		return nil
	}
	return os.WriteFile(path, []byte(before+tableBegins+results.Markdown()+tableEnds+after), 0o666)
}
