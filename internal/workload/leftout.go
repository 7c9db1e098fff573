package workload

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/privacy/shape"
)

// lostField is a field that some requests had and their records' bodies lack.
type lostField struct {
	path  string
	loss  api.Loss
	count int // requests
	finding
}

// lostSet has a bit for each of a workload's lost fields.
type lostSet uint64

// maxUnnamed bounds the fields outside the table that are followed, since
// clients can make up any number. The table's own get the rest of a lostSet.
const (
	maxUnnamed = 24
	maxLost    = 64
)

// notes yields the paths and values of what a request's body lacks. A text body
// has all its template's arguments, but no place for them in its outline, so
// these come too, as sent.
func notes(r *Request, record *format.Record, body *api.Request) iter.Seq2[string, string] {
	if !r.Text || len(body.Omitted) == 0 {
		return shape.Notes(record.LeftOut)
	}
	arguments := slices.DeleteFunc(slices.Clone(body.Omitted), func(o api.Omission) bool { return !api.IsArgument(o.Place) })
	return shape.Notes(shape.Hasher{}.LeftOut(record.LeftOut, arguments))
}

// noteLost adds a request to the fields that it lost.
func (l *loader) noteLost(r *Request, record *format.Record, body *api.Request) {
	w := l.workload
	for path, value := range notes(r, record, body) {
		i := slices.IndexFunc(w.lost, func(f lostField) bool { return f.path == path })
		if i < 0 {
			if len(w.lost) == maxLost || len(w.lost) >= maxUnnamed && !api.IsKnown(path) {
				w.unfollowed = true
				continue
			}
			path = strings.Clone(path)
			i, w.lost = len(w.lost), append(w.lost, lostField{path: path, loss: api.LossOf(path), finding: l.findings[path]})
			l.witnesses = append(l.witnesses, witnesses{first: r.Index, values: map[int]string{}})
		}
		if seen := l.witnesses[i]; value != "" && r.Index < seen.first+maxWitnesses {
			seen.values[r.Index] = strings.Clone(value)
		}
		if f := &w.lost[i]; (!r.Text || !api.IsArgument(path)) && (f.loss != api.OfMedia || r.hasMedia) {
			r.lost |= 1 << i
			f.count++
		}
	}
}

// withArguments returns the body with a part for each of the template's arguments that
// has a place in the prompt. Their names are lost, so filler there does their work.
func (w *Workload) withArguments(r *Request, record *format.Record, body *api.Request) *api.Request {
	if !slices.ContainsFunc(w.lost, lostField.standsIn) || body.Standalone() {
		return body
	}
	values := maps.Collect(notes(r, record, body))
	placed := *body
	placed.Messages = slices.Clone(body.Messages)
	for _, f := range slices.Backward(w.lost) {
		if _, err := shape.ParseText(values[f.path]); err != nil || values[f.path] == "" || !f.standsIn() {
			continue
		}
		at := 0
		for f.place == afterSystem && at+1 < len(placed.Messages) && isSystem(placed.Messages[at].Role) {
			at++
		}
		if m := &placed.Messages[at]; m.Role == api.RoleUser || isSystem(m.Role) {
			m.Parts, m.Listed = append([]api.Part{{Text: api.Text{Value: values[f.path]}}}, m.Parts...), true
		}
	}
	return &placed
}

func (f lostField) standsIn() bool { return f.place != nowhere && api.IsArgument(f.path) }

// name is the field for people. That of one outside the table is a pseudonym.
func (f lostField) name() string {
	switch _, name := api.SplitPath(f.path); {
	case api.IsKnown(f.path):
		return f.path
	case api.IsArgument(f.path):
		return "the template argument " + name
	}
	return "the unknown field " + f.path
}

func (w *Workload) lostWarnings() (warnings []string) {
	var others []string
	for _, f := range w.lost {
		switch {
		case f.count == 0, f.loss == api.OfLength: // lengths are forced, and Unfaithful tells if they are not
		case f.standsIn() && f.guessed:
			warnings = append(warnings, fmt.Sprintf("%d requests had %s, which shape mode does not keep; with no cached counts to go by, "+
				"filler takes its place at the start of the prompt, so they may share less than they did", f.count, f.name()))
		case f.standsIn():
			warnings = append(warnings, fmt.Sprintf("%d requests had %s, which shape mode does not keep; "+
				"filler takes its place %s, where the recorded cached counts put it", f.count, f.name(), placeNames[f.place]))
		default:
			others = append(others, fmt.Sprintf("%s (%d)", f.name(), f.count))
		}
	}
	if w.unfollowed {
		others = append(others, "more that are not followed")
	}
	if len(others) > 0 {
		warnings = append(warnings, "requests had fields that a replay does not send: "+strings.Join(others, ", "))
	}
	return warnings
}

// A field that fewer than one in so many requests lost leaves a run faithful.
const rareLoss = 20

// Unfaithful says how the fields that these requests lost make a replay of them other
// work than was recorded. If natural is set, the model ends the replies.
func (w *Workload) Unfaithful(requests iter.Seq[*Request], natural bool) (reasons []string) {
	if len(w.lost) == 0 {
		return nil
	}
	counts, all := make([]int, len(w.lost)), 0
	for r := range requests {
		all++
		for i := range counts {
			counts[i] += int(r.lost >> i & 1)
		}
	}
	for i, f := range w.lost {
		// What the cached counts show is weighed by its tokens instead.
		if counts[i] == 0 || rareLoss*counts[i] < all && f.place == nowhere || f.standsIn() {
			continue
		}
		if effect := cmp.Or(w.cacheEffect(f), lossEffect(f.loss, natural)); effect != "" {
			reasons = append(reasons, fmt.Sprintf("%d of %d requests were sent without %s, %s", counts[i], all, f.name(), effect))
		}
	}
	return reasons
}

func (w *Workload) cacheEffect(f lostField) string {
	if f.place == nowhere {
		return ""
	}
	doubt := ""
	if w.recording.Hits == 0 {
		doubt = " (or the recorded server cached nothing)"
	}
	return fmt.Sprintf("which kept their prompts apart in the recorded server's cache%s; "+
		"about %.0f%% of the prompt tokens can now be cached and were not, so the test was easier than reality", doubt, 100*f.withheld)
}

func lossEffect(loss api.Loss, natural bool) string {
	switch {
	case loss == api.Easier:
		return "which gave the server work, so the test was easier than reality"
	case loss == api.Harder:
		return "by which another server did part of the work, so the test was harder than reality"
	case loss == api.Rescheduled:
		return "which decided when or where they ran, so the test was easier than reality for some and harder for others"
	case loss == api.OfMedia:
		return "which decided how images were prepared, so the test may have been easier or harder than reality"
	case loss == api.OfLength && natural:
		return "which could end a reply early, so the test was harder than reality"
	}
	return ""
}
