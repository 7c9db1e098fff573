package main

import (
	"os"
	"regexp"
	"slices"

	"github.com/urfave/cli/v2"
)

// warningLog keeps a reader from being told the same thing twice.
type warningLog struct {
	seen map[string]bool
	// anyCount takes warnings that differ only in their numbers, as those of a
	// search's steps do, for one.
	anyCount bool
}

var digits = regexp.MustCompile(`\d+`)

func (l *warningLog) key(warning string) string {
	if l.anyCount {
		return digits.ReplaceAllString(warning, "")
	}
	return warning
}

// first reports whether a warning is new, and remembers it.
func (l *warningLog) first(warning string) bool {
	if l.seen == nil {
		l.seen = map[string]bool{}
	}
	seen := l.seen[l.key(warning)]
	l.seen[l.key(warning)] = true
	return !seen
}

// forSummary leaves out the warnings that stand above the summary already. JSON,
// and a summary that goes elsewhere than the progress, keep them all.
func (l *warningLog) forSummary(c *cli.Context, warnings []string) []string {
	out, _ := c.App.Writer.(*os.File)
	log, _ := c.App.ErrWriter.(*os.File)
	a, _ := out.Stat()
	b, _ := log.Stat()
	if c.Bool("json") || !os.SameFile(a, b) {
		return warnings
	}
	return slices.DeleteFunc(warnings, func(warning string) bool { return l.seen[l.key(warning)] })
}
