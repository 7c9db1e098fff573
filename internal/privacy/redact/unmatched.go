package redact

import (
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
)

// entry is a word or a pattern of a rules file.
type entry struct {
	kind          string
	line, heading int
	matched       atomic.Bool
}

// matchLog notes which entries match in one text. A match within a stand-in
// replaces nothing, so it does not count.
type matchLog struct {
	text     string
	standIns []Finding
	searched bool
}

func (l *matchLog) note(e *entry, start, end int) Finding {
	f := Finding{e.kind, start, end}
	if !e.matched.Load() {
		if !l.searched {
			l.standIns, l.searched = merge(findStandIns(l.text)), true
		}
		if len(outside(f, l.standIns)) > 0 {
			e.matched.Store(true)
		}
	}
	return f
}

// Unmatched returns a warning for each word list with words that have matched
// nothing so far, and for each such pattern. None quotes a rule.
func (r *Rules) Unmatched() (warnings []string) {
	const maxListed = 10
	warn := func(line int, what string) {
		warnings = append(warnings, fmt.Sprintf("rules file line %d: %s", line, what))
	}
	for rest := r.entries; len(rest) > 0; {
		heading, size := rest[0].heading, 0
		var lines []string
		for size < len(rest) && rest[size].heading == heading {
			if e := rest[size]; !e.matched.Load() {
				lines = append(lines, strconv.Itoa(e.line))
			}
			size++
		}
		rest = rest[size:]
		missed := len(lines)
		if missed > maxListed {
			lines = append(lines[:maxListed], "…")
		}
		if missed == size {
			warn(heading, "no word of this list matched; a comment needs a space after its #")
		} else if missed > 0 {
			warn(heading, fmt.Sprintf("%d of this list's %d words never matched (line %s)", missed, size, strings.Join(lines, ", ")))
		}
	}
	for _, p := range r.patterns {
		if !p.matched.Load() {
			warn(p.line, "the pattern never matched; it takes no quotes or slashes, and ^ and $ are the ends of a line")
		}
	}
	return warnings
}
