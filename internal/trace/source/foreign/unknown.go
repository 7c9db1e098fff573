package foreign

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// ErrUnknown means that the content is in none of the formats.
var ErrUnknown = errors.New("nor is it another tool's that tokentape reads (docs/other-formats.md lists them)")

// DamagedError is ErrUnknown for JSON that has a format's fields and breaks off
// before its first row ends.
type DamagedError struct{ Cause error }

func (e DamagedError) Error() string { return e.Cause.Error() }
func (DamagedError) Unwrap() error   { return ErrUnknown }

// UnknownColumnsError is ErrUnknown for rows that --columns could read.
type UnknownColumnsError struct {
	names []string
	named bool // the flag was given
}

func (e UnknownColumnsError) Error() string {
	if e.named && len(e.names) == 0 {
		return "it has none of the columns that --columns names; a table needs a first row that names them"
	}
	if e.named {
		return "it has none of the columns that --columns names" + listed(e.names)
	}
	return "it is in no format that tokentape knows" + listed(e.names) + "; say which is which, like --columns arrival=NAME,prompt_tokens=NAME,output_tokens=NAME, or prompt=NAME for text"
}

func (UnknownColumnsError) Unwrap() error { return ErrUnknown }

// NotTrace lets a search of a folder pass over the file.
func (UnknownColumnsError) NotTrace() {}

// columnName is at most four short words. Anything else may be data, and is not shown.
// Compiling it takes milliseconds, which every command would otherwise spend at its start.
var columnName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[\pL_@][\pL\d_./%()-]{0,31}(?: [\pL\d_./%()\[\]-]{1,16}){0,3}$`)
})

// mostListed is how many columns an error names.
const mostListed = 40

func listed(names []string) string {
	shown := slices.DeleteFunc(slices.Clone(names), mayBeData)
	if len(shown) == 0 {
		return ""
	}
	if shown = shown[:min(len(shown), mostListed)]; len(shown) < len(names) {
		shown = append(shown, "and some that are not shown")
	}
	return "; its columns are " + strings.Join(shown, ", ")
}

var (
	// A key or an id has many digits, or many changes of case within one word.
	randomLooking = regexp.MustCompile(`(?:\d\D*){4}|(?:\p{Lu}+\p{Ll}{1,2}){4}|\p{Ll}{24}`)
	nameWord      = regexp.MustCompile(`\p{Lu}?\p{Ll}+|\p{Lu}+`)
	// logWords are those of which logs make their columns' names.
	logWords = strings.Fields(`arrival at cached completion context cost count created date datetime duration end id in input latency len length
		message messages model ms out output prompt query question request response seconds session size start started status text time timestamp
		token tokens total ts ttft usage when`)
)

// countLogWords returns how many of a name's words are logWords, and how many are not.
func countLogWords(name string) (known, others int) {
	for _, word := range nameWord.FindAllString(name, -1) {
		if slices.Contains(logWords, strings.ToLower(word)) {
			known++
		} else {
			others++
		}
	}
	return known, others
}

// mayBeData holds for a phrase too, unless half its words are a log's.
func mayBeData(name string) bool {
	if !columnName().MatchString(name) || randomLooking.MatchString(name) {
		return true
	}
	known, others := countLogWords(name)
	return strings.Contains(name, " ") && known < others
}

// spelled returns a row's names as the file writes them, and those within its objects with a dot.
func (r *row) spelled() (names []string) {
	for i, folded := range r.names {
		name := r.file.spelling(folded)
		if folded == "" {
			continue
		}
		if !r.values[i].IsObject() {
			names = append(names, name)
			continue
		}
		for key := range r.values[i].ForEach {
			inner := name + "." + key.Str
			if known, others := countLogWords(key.Str); known == 0 || known < others {
				inner = "" // an object's keys are often data
			}
			if names = append(names, inner); len(names) > mostListed {
				break
			}
		}
	}
	return names
}

// looksLikeHeader reports whether a line's cells may be a table's names, and not its data or prose.
func looksLikeHeader(cells []string) bool {
	isData := func(cell string) bool {
		cell = strings.TrimSpace(cell)
		return cell != "" && !columnName().MatchString(cell)
	}
	isUsual := func(cell string) bool {
		known, others := countLogWords(cell)
		return known > 0 && known >= others
	}
	usual := len(slices.DeleteFunc(slices.Clone(cells), func(cell string) bool { return !isUsual(cell) }))
	// One such word among many may be a row's own.
	return len(cells) > 1 && (usual > 1 || usual == 1 && len(cells) == 2) && !slices.ContainsFunc(cells, isData)
}
