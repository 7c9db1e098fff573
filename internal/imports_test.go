// Package internal_test holds the direction of imports, which docs/architecture.md explains.
package internal_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// layers lists the packages from the bottom up. A package may import those of its own
// line and of earlier lines. A name covers the folders beneath it that are not named.
var layers = []string{
	"base api/jsonscan render trace storage transport replay/result timed/alarm",
	"api format cachemodel metric",
	"privacy trace/segment sanitize",
	"trace/source capture",
	"workload",
	"server inspect corpus trace/synth",
	"timed evaluate",
	"rundir replayflag timed/markers crosscheck backstage",
	"report compare trace/export",
	"replay",
	"explain predict",
	"capacity",
	"sweep",
	"cli tools sim",
	"cmd",
}

// forbidden lists what a package must not import although it lies beneath it.
var forbidden = map[string]string{
	"sim":           "*", // an independent check
	"replay/result": "*", // or its documentation would point into internal
	"render":        "trace storage transport replay/result",
	"workload":      "capture transport",
	"replay":        "capture",
	"timed":         "evaluate",
	"cli":           "sim",
}

// unit returns the most specific name in layers that covers a folder, and its layer.
func unit(dir string) (name string, layer int) {
	for name = strings.TrimPrefix(dir, "internal/"); name != "."; name = path.Dir(name) {
		for layer, line := range layers {
			if slices.Contains(strings.Fields(line), name) {
				return name, layer
			}
		}
	}
	return "", -1
}

func TestImportsPointDownwards(t *testing.T) {
	root, checked := os.DirFS(".."), 0
	err := fs.WalkDir(root, ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == "testdata", entry.IsDir() && file != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go") || path.Dir(file) == ".":
			return nil
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), path.Join("..", file), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		from, fromLayer := unit(path.Dir(file))
		if from == "" {
			t.Errorf("%s is in no layer", file)
			return nil
		}
		for _, spec := range parsed.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			dir, ours := strings.CutPrefix(imported, "github.com/tokentape/tokentape/")
			to, toLayer := unit(dir)
			if !ours || to == from {
				continue
			}
			checked++
			if toLayer > fromLayer || forbidden[from] == "*" || slices.Contains(strings.Fields(forbidden[from]), to) {
				t.Errorf("%s must not import %s", file, dir)
			}
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d imports: %v", checked, err)
	}
}
