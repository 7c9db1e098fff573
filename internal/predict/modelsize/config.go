package modelsize

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"regexp"
	"strings"

	"github.com/tokentape/tokentape/internal/storage/textfile"
)

// maxFile allows for configs that list every quantized module, but not for weights named by mistake.
const maxFile = 16 << 20

// Python writes these, which JSON lacks, and Mamba's configs have them.
var notFinite = regexp.MustCompile(`-?\bInfinity\b|\bNaN\b`)

// section is an object in a config. Sections share their first error, so that a formula can be read straight through.
type section struct {
	prefix string // of its keys, in messages
	values map[string]any
	err    *error
}

func load(path string) (section, error) {
	c := section{err: new(error)}
	file, err := os.Open(path)
	if err != nil {
		return c, withoutPath(err)
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return c, errors.New("this is a folder; name the config.json in it")
	}
	saved, err := io.ReadAll(io.LimitReader(file, maxFile+1))
	if err != nil {
		return c, withoutPath(err)
	}
	if len(saved) > maxFile {
		return c, fmt.Errorf("this is over %d MiB, too large for a model's config.json", maxFile>>20)
	}
	var value any
	if err := json.Unmarshal(notFinite.ReplaceAll(textfile.Decode(saved), []byte("null")), &value); err != nil {
		return c, fmt.Errorf("this is not JSON, as a model's config.json is: %w", err)
	}
	if c.values, _ = value.(map[string]any); c.values == nil {
		return c, errors.New("this is not a JSON object, as a model's config.json is")
	}
	return c, nil
}

func withoutPath(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}

func (c section) fail(format string, args ...any) {
	if *c.err == nil {
		*c.err = fmt.Errorf(format, args...)
	}
}

// has takes null for absent, as Transformers does.
func (c section) has(key string) bool { return c.values[key] != nil }

func (c section) is(key string, value bool) bool { return c.values[key] == value }

func (c section) text(key string) string {
	text, _ := c.values[key].(string)
	return strings.ToLower(text)
}

func (c section) list(key string) []any {
	list, _ := c.values[key].([]any)
	return list
}

// child is the first of some keys that holds an object, or else an empty section.
func (c section) child(keys ...string) section {
	for _, key := range keys {
		if values, ok := c.values[key].(map[string]any); ok {
			return section{c.prefix + key + ".", values, c.err}
		}
	}
	return section{prefix: c.prefix, err: c.err}
}

// item is an object in a list.
func (c section) item(key string, i int) section {
	item := section{prefix: fmt.Sprintf("%s%s[%d].", c.prefix, key, i), err: c.err}
	if list := c.list(key); i < len(list) {
		item.values, _ = list[i].(map[string]any)
	}
	return item
}

// count is the first of some keys that is set and is not 0, or else 0.
func (c section) count(keys ...string) int {
	for _, key := range keys {
		n, ok := c.values[key].(float64)
		if c.has(key) && (!ok || n < 0 || n > math.MaxInt32 || n != math.Trunc(n)) {
			c.fail("%s%s must be a whole number from 0 to %d", c.prefix, key, math.MaxInt32)
			return 0
		}
		if n > 0 {
			return int(n)
		}
	}
	return 0
}

// need is count for what must be there. It is never 0, so that it can divide.
func (c section) need(keys ...string) int {
	n := c.count(keys...)
	if n == 0 {
		c.fail("%s%s is missing or 0, and the size of a token's cache depends on it", c.prefix, keys[0])
	}
	return max(n, 1)
}
