package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/replay/result"
)

// Tally counts the requests that are not sent as they were recorded.
type Tally struct {
	Requests, Skipped, Clipped int
	Skips                      map[string]int // by reason
}

// Add counts a request.
func (t *Tally) Add(r *Request) {
	t.Requests++
	switch {
	case r.Skipped():
		if t.Skips == nil {
			t.Skips = map[string]int{}
		}
		t.Skips[r.Unsent]++
		t.Skipped++
	case r.Clipped:
		t.Clipped++
	}
}

// Reasons says why requests are skipped, and how many for each reason.
func (t *Tally) Reasons() string {
	var reasons []string
	for _, reason := range slices.Sorted(maps.Keys(t.Skips)) {
		reasons = append(reasons, fmt.Sprintf("%d %s", t.Skips[reason], skipReasons[reason]))
	}
	return strings.Join(reasons, "; ")
}

var skipReasons = map[string]string{
	workload.SkipRejected:   "that the recorded server refused with a 3xx or 4xx status",
	workload.SkipNoBody:     "with no usable body in the trace",
	workload.SkipUnknownAPI: "using an API that cannot be replayed, such as audio",
	workload.SkipMedia:      "with audio, video, a file or an unreadable image, which shape mode does not keep",
	workload.SkipRemote:     "that would make the server fetch a URL (see --remote-media)",
	result.ReasonNoText:     "with no text, so --save-replies has no answer to save",
	result.ReasonTooLong:    "too long for the target's context (see --too-long)",
	result.ReasonUnsaltable: "of token ids, which cannot be salted on this target (see --cache keep)",
}
