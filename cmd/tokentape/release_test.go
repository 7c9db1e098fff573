package main

import (
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/capacity"
	"github.com/tokentape/tokentape/internal/compare"
	"github.com/tokentape/tokentape/internal/corpus"
	"github.com/tokentape/tokentape/internal/inspect"
	"github.com/tokentape/tokentape/internal/privacy/audit"
	"github.com/tokentape/tokentape/replay"
)

// releaseFolder holds what the last release promised. Nothing in it is ever edited.
var releaseFolder = filepath.Join("..", "..", "testdata", "release", "41d3bb4")

// jsonOutputs has the type that each --json prints. demo and report print those of
// replay and capacity, and generate that of convert.
var jsonOutputs = map[string]reflect.Type{
	"audit":            reflect.TypeFor[audit.Report](),
	"capacity":         reflect.TypeFor[capacity.Result](),
	"capacity-dry-run": reflect.TypeFor[capacity.Estimate](),
	"compare":          reflect.TypeFor[compare.Set](),
	"convert":          reflect.TypeFor[writtenTrace](),
	"convert-foreign":  reflect.TypeFor[exportedTrace](),
	"corpus":           reflect.TypeFor[corpus.Manifest](),
	"inspect":          reflect.TypeFor[inspect.Profile](),
	"replay":           reflect.TypeFor[replay.Result](),
	"replay-dry-run":   reflect.TypeFor[replay.Preview](),
	"sanitize":         reflect.TypeFor[sanitized](),
}

// A surface lists the flags of each command, or the keys of each JSON object.
type surface map[string][]string

func TestEveryReleasedFlagIsKept(t *testing.T) {
	flagsToday().mustHave(t, "flags.txt")
}

func TestEveryReleasedJSONKeyIsKept(t *testing.T) {
	keysToday().mustHave(t, "keys.txt")
}

// frozenList returns the words of each line, less the comments.
func frozenList(t *testing.T, name string) (lines [][]string) {
	for line := range strings.Lines(readText(t, releaseFolder, name)) {
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			lines = append(lines, words)
		}
	}
	return lines
}

func (s surface) mustHave(t *testing.T, list string) {
	for _, words := range frozenList(t, list) {
		for _, word := range words[1:] {
			if !slices.Contains(s[words[0]], word) {
				t.Errorf("%s no longer has %s", words[0], word)
			}
		}
	}
}

func flagsToday() surface {
	s := surface{}
	for _, command := range newApp().Commands {
		for _, f := range command.Flags {
			for _, name := range f.Names() {
				s[command.Name] = append(s[command.Name], flagForms(f, name)...)
			}
		}
	}
	return s
}

// flagForms lists the ways in which a flag can be given. A repeatable one can also
// be given once, so a flag may become repeatable.
func flagForms(f cli.Flag, name string) []string {
	switch f.(type) {
	case *cli.BoolFlag:
		return []string{"--" + name}
	case *cli.StringSliceFlag:
		return []string{"--" + name + "=", "--" + name + "=..."}
	}
	return []string{"--" + name + "="}
}

func keysToday() surface {
	s := surface{}
	for name, output := range jsonOutputs {
		s.addValue(name, output)
	}
	return s
}

// addValue lists the objects within the value at a path, and returns its JSON type.
func (s surface) addValue(path string, t reflect.Type) string {
	if _, isText := t.MethodByName("MarshalText"); isText {
		return "string"
	}
	switch t.Kind() {
	case reflect.Pointer:
		return s.addValue(path, t.Elem())
	case reflect.Slice, reflect.Array:
		return "[" + s.addValue(path+"[]", t.Elem()) + "]"
	case reflect.Map:
		return "{" + s.addValue(path+".*", t.Elem()) + "}"
	case reflect.Struct:
		s.addFields(path, t)
		return "object"
	case reflect.String, reflect.Bool, reflect.Interface:
		return t.Kind().String()
	}
	return "number"
}

func (s surface) addFields(path string, t reflect.Type) {
	for field := range t.Fields() {
		key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous && key == "" {
			s.addValue(path, field.Type)
			continue
		}
		nested := key == "groups" && strings.HasSuffix(path, ".groups[]") // a group has none of its own
		if !field.IsExported() || key == "-" || nested {
			continue
		}
		if key == "" {
			key = field.Name
		}
		kind := s.addValue(path+"."+key, field.Type)
		// A key that is always there also keeps the promise of one that need not be.
		s[path] = append(s[path], key+"?"+kind)
		if !strings.Contains(options, "omit") {
			s[path] = append(s[path], key+":"+kind)
		}
	}
}
