package foreign

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/render/words"
)

// Flags are Options as they are typed, and as a plan for shards holds them.
type Flags struct {
	Columns       string
	TimeUnit      string
	HashBlockSize int
	DateOrder     string
	DecimalMark   string
	NestedTimes   string
	ImportAPI     string
}

// Options reads the flags. Their choices have been checked.
func (f Flags) Options() (o Options, err error) {
	o = Options{
		TimeUnit:      map[string]time.Duration{"s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond}[f.TimeUnit],
		DecimalMark:   map[string]string{"point": ".", "comma": ","}[f.DecimalMark],
		HashBlockSize: f.HashBlockSize, DateOrder: f.DateOrder, NestedTimes: f.NestedTimes, API: f.ImportAPI,
	}
	if f.Columns != "" {
		o.Columns, err = parseColumns(f.Columns)
	}
	return o, err
}

// A flag is one of the options. A reader notes each that its format has a use for, whether or not this file needs it.
type flag uint8

const (
	columnsFlag flag = iota
	timeUnitFlag
	blockSizeFlag
	dateOrderFlag
	decimalMarkFlag
	nestedTimesFlag
	apiFlag
)

func (f *File) uses(which flag) { f.im.used |= 1 << which }

// Unused names the options that were given, and that no file so far had a use for.
func (im *Importer) Unused() (names []string) {
	for which, f := range [...]struct {
		name  string
		given bool
	}{
		columnsFlag: {"--columns", im.Columns != nil}, timeUnitFlag: {"--time-unit", im.TimeUnit != 0}, blockSizeFlag: {"--hash-block-size", im.HashBlockSize != 0},
		dateOrderFlag: {"--date-order", im.DateOrder != ""}, decimalMarkFlag: {"--decimal-mark", im.DecimalMark != ""},
		nestedTimesFlag: {"--nested-times", im.NestedTimes != ""}, apiFlag: {"--api", im.API != ""},
	} {
		if f.given && im.used&(1<<which) == 0 {
			names = append(names, f.name)
		}
	}
	return names
}

// ErrUnusedFlag is matched by the error for a flag that does not apply.
var ErrUnusedFlag = errors.New("does not apply")

// RefuseUnused is the error for some such flags, or nil for none.
func RefuseUnused(names, formats []string) error {
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("%s %w to what was read (%s); leave it out", names[0], ErrUnusedFlag, words.List(slices.Compact(slices.Sorted(slices.Values(formats)))))
}
