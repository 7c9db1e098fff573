package foreign

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/trace"
)

// In Weka a row is a whole session, with those of its subagents nested in it.
var weka = dialect{
	name:    "Weka",
	matches: func(r *row) bool { return r.has("requests") && r.has("block_size") },
	start: func(f *File) func(*row) error {
		sessions := 0
		return func(r *row) error {
			r.need("block_size", "requests")
			sessions++
			f.im.weka.all++
			s := wekaSession{row: r, block: orZero(r.count("block_size")), scope: strconv.Itoa(sessions)}
			if s.block == 0 {
				r.failField("block_size", "must be above zero")
				return r.err
			}
			name := s.scope + "/" + digest(r.label("id"))
			if r.label("hash_id_scope") == "global" {
				s.scope = globalScope
			} else {
				f.im.weka.local++
			}
			entries := r.list("requests")
			f.uses(nestedTimesFlag)
			s.nested = cmp.Or(f.options.NestedTimes, nestedTimes(entries))
			return s.add(entries, 0, name, "", 0)
		}
	},
}

// wekaSessions counts the sessions of all files.
type wekaSessions struct{ all, local int }

func (s wekaSessions) notes() (notes []string) {
	if s.all < 2 {
		return nil
	}
	notes = append(notes, fmt.Sprintf("Weka keeps no times between sessions, so all %d begin at once", s.all))
	if s.local > 0 {
		notes = append(notes, fmt.Sprintf("%d of them have ids of their own, so they share no system prompt or tools with the others, as the real ones may have", s.local))
	}
	return notes
}

const maxSubagentDepth = 16

type wekaSession struct {
	row    *row
	block  int
	scope  string
	nested string
}

func (s *wekaSession) add(entries []*row, start int64, session, parent string, depth int) error {
	f := s.row.file
	for i, e := range entries {
		arrival := start + e.offset("t", time.Second)
		if arrival > maxMicros || depth > maxSubagentDepth {
			e.failField("t", "is too late, or nested too deeply")
			return s.row.err
		}
		if e.has("requests") || e.label("type") == "subagent" {
			inner := e.list("requests")
			if s.nested == "" && arrival > 0 && len(inner) > 0 {
				e.failField("requests", "has times that may count from the subagent's start or from the session's; "+settle("--nested-times relative|absolute"))
			} else if s.nested == Absolute {
				arrival = 0
			}
			if err := s.add(inner, arrival, fmt.Sprint(session, "/", i), session, depth+1); err != nil {
				return err
			}
			continue
		}
		e.need("in", "out")
		rec := f.counted(trace.ClockRelative, arrival, e.count("in"), e.count("out"))
		rec.Session, rec.ParentSession, rec.Model = session, parent, e.label("model")
		rec.Outcome, rec.E2EMillis = trace.OK, e.millis("api_time", 1000)
		if kind := e.label("type"); kind == "n" || kind == "s" {
			rec.Stream = new(kind == "s")
		}
		if e.given("hash_ids") {
			rec.Prefix = &format.Prefix{Scope: s.scope, BlockSize: s.block, IDs: e.ids("hash_ids", 10)}
			if n, tokens := len(rec.Prefix.IDs), orZero(rec.PromptTokens); n < tokens/s.block || (n-1)*s.block >= tokens {
				f.note(misfitIDs)
			}
		}
		if err := f.add(s.row, rec); err != nil {
			return err
		}
	}
	return nil
}

const misfitIDs = "block ids that do not fit their prompt's length are cut, or followed by text that nothing shares: %d requests"

// nestedTimes tells what subagents count their times from, since publishers
// differ, or returns "" if both readings are possible.
func nestedTimes(entries []*row) (found string) {
	for _, e := range entries {
		start, length := e.get("t").Float(), e.get("duration_ms").Float()/1000
		for i, inner := range e.list("requests") {
			switch t := inner.get("t").Float(); {
			case t < start:
				return Relative
			case start > 0 && (i == 0 && t == start || length > 0 && t > length+1):
				found = Absolute
			}
		}
	}
	return found
}
