package foreign

import (
	"errors"
	"regexp"
	"slices"
	"strings"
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
	if e.named {
		return "it has none of the columns that --columns names" + listed(e.names)
	}
	return "it is in no format that tokentape knows" + listed(e.names) + "; say which is which, like --columns arrival=NAME,prompt_tokens=NAME,output_tokens=NAME"
}

func (UnknownColumnsError) Unwrap() error { return ErrUnknown }

// NotTrace lets a search of a folder pass over the file.
func (UnknownColumnsError) NotTrace() {}

// columnName is at most four short words. Anything else may be data, and is not shown.
var columnName = regexp.MustCompile(`^[\pL_@][\pL\d_./%()-]{0,31}(?: [\pL\d_./%()\[\]-]{1,16}){0,3}$`)

// mostListed is how many columns an error names.
const mostListed = 40

func listed(names []string) string {
	// A key or an id has long runs of letters and digits, and a name has not.
	shown := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !columnName.MatchString(name) || manyDigits.MatchString(name) })
	if len(shown) == 0 {
		return ""
	}
	if shown = shown[:min(len(shown), mostListed)]; len(shown) < len(names) {
		shown = append(shown, "and some that are not shown")
	}
	return "; its columns are " + strings.Join(shown, ", ")
}

var manyDigits = regexp.MustCompile(`(?:\d\D*){4}`)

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
			if names = append(names, name+"."+key.Str); len(names) > mostListed {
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
		return cell != "" && !columnName.MatchString(cell)
	}
	return len(cells) > 1 && !slices.ContainsFunc(cells, isData)
}
