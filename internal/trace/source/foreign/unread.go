package foreign

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// maxNamed is how many unread fields a warning names.
const maxNamed = 12

// plainName matches what a program calls a field. Any other name may be data, and is not shown.
var plainName = regexp.MustCompile(`^[A-Za-z][A-Za-z_ ]{0,39}\d?$`)

// noteUnread remembers the fields with a value that nothing has read, but for
// those that are known to say nothing about the load. People add their own
// columns to these formats, and a reader cannot know what each means.
func (r *row) noteUnread(harmless ...string) {
	f := r.file
	for i, name := range r.names {
		if r.wasRead(i) || name == "" || !hasValue(r.values[i]) || slices.Contains(f.unread, name) {
			continue
		}
		if !slices.ContainsFunc(harmless, func(h string) bool { return f.fold(h) == name }) {
			f.leaveUnread(name)
		}
	}
}

// leaveUnread takes a folded name.
func (f *File) leaveUnread(name string) {
	if len(f.unread) <= maxNamed && !slices.Contains(f.unread, name) {
		f.unread = append(f.unread, strings.Clone(name))
	}
}

// reportUnread is called at the end of the file.
func (f *File) reportUnread() {
	if len(f.unread) == 0 {
		return
	}
	var names []string
	for _, folded := range f.unread[:min(len(f.unread), maxNamed)] {
		if name := f.spelling(folded); plainName.MatchString(name) && !mayBeData(name) {
			names = append(names, name)
		}
	}
	if len(names) < len(f.unread) {
		names = append(names, "some that are not shown")
	}
	f.note(fmt.Sprintf("it is read as %s, which leaves out these fields, and any times, lengths, text or settings in them: %s", f.Format, strings.Join(names, ", ")))
}

// spelling returns a name as the file writes it, or "" if that was not remembered.
func (f *File) spelling(folded string) (name string) {
	for spelled, its := range f.folded {
		if its == folded {
			name = max(name, spelled)
		}
	}
	return name
}
