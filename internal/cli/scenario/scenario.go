// Package scenario reads a file of flags. It knows their shapes, and not which a command has.
package scenario

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tokentape/tokentape/internal/storage/textfile"
)

// mostBytes is far more than any scenario has.
const mostBytes = 1 << 20

// Entry is a flag, and its values as they would be typed.
type Entry struct {
	Name   string // as on the command line, without dashes before it
	Values []string
	Place  string // the file and the line
}

var yamlLine = regexp.MustCompile(`line \d+`)

// Read takes YAML, and so JSON too. No error quotes a value, which can be a key.
func Read(path string) ([]Entry, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(textfile.NewReader(file), mostBytes+1))
	if err != nil {
		return nil, err
	} else if len(text) > mostBytes {
		return nil, fmt.Errorf("%s is over 1 MiB, and so is no scenario", path)
	}

	var document, second yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(string(text)))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s is empty", path)
	} else if err != nil {
		return nil, fmt.Errorf("%s: this is not YAML or JSON; check its quotes and indents", strings.TrimSpace(path+" "+yamlLine.FindString(err.Error())))
	}
	if err := decoder.Decode(&second); !errors.Is(err, io.EOF) && (err != nil || second.Content[0].Tag != "!!null") {
		return nil, fmt.Errorf("%s holds more than one document; keep one scenario in a file", path)
	}
	top := document.Content[0]
	if top.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("%s line %d: write a flag on each line, like speed: 2x", path, top.Line)
	}

	var entries []Entry
	for i := 0; i < len(top.Content); i += 2 {
		key := top.Content[i]
		name := strings.ReplaceAll(strings.ToLower(strings.TrimLeft(strings.TrimSpace(key.Value), "-")), "_", "-")
		e := Entry{Name: name, Place: fmt.Sprintf("%s line %d", path, key.Line)}
		if e.Values, err = valuesOf(name, top.Content[i+1]); err != nil {
			return nil, fmt.Errorf("%s: %w", e.Place, err)
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func resolved(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// scalars reads one value or a list of them, each as it was written: 1.10 is not 1.1.
func scalars(n *yaml.Node) (values []string, err error) {
	items := []*yaml.Node{n}
	if n = resolved(n); n.Kind == yaml.SequenceNode {
		items = n.Content
	}
	for _, item := range items {
		switch item = resolved(item); {
		case item.Kind != yaml.ScalarNode:
			return nil, errors.New("give a value or a list of them; one with { or a colon and a space needs quotes")
		case item.Tag == "!!null" && item.Value == "":
			return nil, errors.New("it has no value; give one, or leave the line out")
		}
		values = append(values, strings.TrimRight(item.Value, "\n"))
	}
	if len(values) == 0 {
		return nil, errors.New("its list is empty; fill it, or leave the line out")
	}
	return values, nil
}

// pairs are the flags that take a name and a value, with what stands between the two.
var pairs = map[string]string{"label": "=", "vary": "=", "class-users": "=", "header": ": "}

func valuesOf(name string, n *yaml.Node) (values []string, err error) {
	between, takesPairs := pairs[name]
	if n = resolved(n); n.Kind != yaml.MappingNode || !takesPairs {
		return scalars(n)
	}
	for i := 0; i < len(n.Content); i += 2 {
		own, err := scalars(n.Content[i+1])
		if err != nil {
			return nil, err
		}
		for k := range own {
			if name == "vary" && resolved(n.Content[i+1]).Kind == yaml.SequenceNode {
				own[k] = strings.ReplaceAll(own[k], ",", `\,`)
			}
		}
		values = append(values, n.Content[i].Value+between+strings.Join(own, ","))
	}
	return values, nil
}

// Switch reads the words that YAML has had for true and false.
func Switch(value string) (on, known bool) {
	on, known = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}[strings.ToLower(value)]
	return on, known
}
