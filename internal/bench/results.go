//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tokentape/tokentape/internal/bench/table"
)

// results is all that is printed.
type results struct {
	Machine  string             `json:"machine"`
	Versions map[string]string  `json:"versions"`
	Repeats  int                `json:"repeats"`
	Seconds  map[string]float64 `json:"seconds"` // that each measure took
	Rows     []*table.Row       `json:"rows"`
}

func (b *bench) describeMachine() {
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
	version, _ := exec.Command(b.binary, "--version").Output()
	b.results = results{
		Machine: fmt.Sprintf("%d cores of %s, %.0f GiB, Linux %s",
			runtime.NumCPU(), processor, float64(system.Totalram)*float64(system.Unit)/(1<<30), strings.TrimSpace(string(kernel))),
		Versions: map[string]string{
			ours: strings.TrimSpace(strings.NewReplacer("tokentape ", "", "version ", "").Replace(string(version))),
			"Go": strings.TrimPrefix(runtime.Version(), "go"),
		},
		Repeats: b.repeats, Seconds: map[string]float64{},
	}
}

func (r results) markdown() string {
	var versions []string
	for _, program := range slices.Sorted(maps.Keys(r.Versions)) {
		versions = append(versions, program+" "+r.Versions[program])
	}
	return fmt.Sprintf("%s\nMedians of %d, on %s.\n%s.\n", table.Markdown(r.Rows), r.Repeats, r.Machine, strings.Join(versions, ", "))
}

func (r results) json() string {
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return fmt.Sprintf("{\"error\": %q}\n", err)
	}
	return string(text) + "\n"
}

func (b *bench) save() error {
	if b.out == "" {
		return nil
	}
	return errors.Join(os.MkdirAll(b.out, 0o777),
		os.WriteFile(filepath.Join(b.out, "results.md"), []byte(b.markdown()), 0o666),
		os.WriteFile(filepath.Join(b.out, "results.json"), []byte(b.results.json()), 0o666))
}
