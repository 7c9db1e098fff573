package foreign

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
)

// Columns has the name of a file's column, by the field of a trace that it holds.
type Columns map[string]string

// columnFields are those of a trace, and a few that stand for them.
var columnFields = strings.Fields(`arrival prompt_tokens output_tokens cached_tokens reasoning_tokens ttft_ms ttft_s e2e_ms e2e_s
	model class source session replica status stream id prompt messages transcript body`)

func parseColumns(text string) (Columns, error) {
	columns := Columns{}
	for pair := range strings.SplitSeq(text, ",") {
		field, column, named := strings.Cut(pair, "=")
		i := slices.IndexFunc(columnFields, func(known string) bool { return fold(known) == fold(field) })
		switch column = strings.TrimSpace(column); {
		case named && fold(column) == "":
			return nil, errors.New("--columns is written like arrival=when,prompt_tokens=in,output_tokens=out")
		case i < 0:
			return nil, fmt.Errorf("--columns has no field %q; the trace's field goes before the =, and is one of %s", strings.TrimSpace(field), strings.Join(columnFields, ", "))
		case columns[columnFields[i]] != "":
			return nil, fmt.Errorf("--columns names %s twice", columnFields[i])
		}
		columns[columnFields[i]] = cmp.Or(column, columnFields[i])
	}
	texts := slices.DeleteFunc([]string{"prompt", "messages", "transcript", "body"}, func(field string) bool { return columns[field] == "" })
	switch {
	case len(texts) > 1:
		return nil, fmt.Errorf("--columns names both %s and %s; a request has one prompt", texts[0], texts[1])
	case len(texts) == 0 && columns["prompt_tokens"] == "":
		return nil, errors.New("--columns needs prompt_tokens, or the text as prompt, messages, transcript or body")
	}
	return columns, nil
}

// locate returns the row that has a column, which may lie within objects as in usage.prompt_tokens, and its name there.
func locate(r *row, column string) (*row, string) {
	outer, inner, dotted := strings.Cut(column, ".")
	if r.has(column) || !dotted || !r.has(outer) {
		return r, column
	}
	return locate(r.object(outer), inner)
}

// dialect takes any rows but our own. A table's header is the first line with one of the columns.
func (c Columns) dialect() *dialect {
	return &dialect{
		name: "a table by --columns",
		matches: func(r *row) bool {
			has := func(column string) bool { return r.has(column) || r.has(strings.Split(column, ".")[0]) }
			return !r.isOwn() && slices.ContainsFunc(slices.Collect(maps.Values(c)), has)
		},
		start: func(f *File) func(*row) error {
			f.uses(columnsFlag)
			reader := &columnReader{Columns: c, seen: map[string]bool{}}
			f.atEnd = reader.checkSeen
			return reader.read
		},
	}
}

type columnReader struct {
	Columns
	rows  int
	clock string
	unit  time.Duration
	seen  map[string]bool // the fields that some row had a column for
	names []string        // of the first row
}

// nothing is how databases, R, pandas and spreadsheets write a cell without a value.
var nothing = []string{"NULL", "null", `\N`, "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "None", "<NA>", "-"}

// at is where a field is in a row. One that is not named, or not there, has no value.
func (c *columnReader) at(r *row, field string) (*row, string) {
	if c.Columns[field] == "" {
		return &row{file: r.file, outer: r}, field
	}
	in, name := locate(r, c.Columns[field])
	c.seen[field] = c.seen[field] || in.has(name)
	isName := field == "class" || field == "source" // NA is a region too
	if text := in.peek(name).Str; field != "prompt" && slices.Contains(nothing, text) && (!isName || text != "NA") {
		return &row{file: r.file, outer: r}, name
	}
	return in, name
}

func (c *columnReader) checkSeen() error {
	for _, field := range columnFields {
		if c.Columns[field] != "" && !c.seen[field] && c.rows > 0 {
			return fmt.Errorf("it has no column %q for %s%s", c.Columns[field], field, listed(c.names))
		}
	}
	return nil
}

func (c *columnReader) read(r *row) error {
	if c.rows++; c.rows == 1 {
		c.names = r.spelled()
		// In JSON a later row may have what the first lacks, but no row does without these.
		for _, field := range columnFields {
			if c.at(r, field); r.source.IsObject() && !slices.Contains([]string{"arrival", "prompt", "messages", "transcript", "body"}, field) {
				continue
			}
			if outer, _, _ := strings.Cut(c.Columns[field], "."); outer != "" && !c.seen[field] && (!r.has(outer) || r.given(outer)) {
				return fmt.Errorf("line %d: it has no column %q for %s%s", r.line, c.Columns[field], field, listed(c.names))
			}
		}
	}
	count := func(field string) *int { in, name := c.at(r, field); return in.count(name) }
	label := func(field string) string { in, name := c.at(r, field); return in.label(name) }
	millis := func(field string, unit float64) *float64 { in, name := c.at(r, field); return in.millis(name, unit) }

	rec := r.file.counted(trace.ClockNone, int64(c.rows-1), nil, nil)
	c.setArrival(r, rec)
	rec.Model, rec.Class, rec.Source = label("model"), label("class"), label("source")
	rec.Session, rec.Replica = digest(label("session")), digest(label("replica"))
	rec.TTFTMillis, rec.E2EMillis = cmp.Or(millis("ttft_ms", 1), millis("ttft_s", 1000)), cmp.Or(millis("e2e_ms", 1), millis("e2e_s", 1000))
	if rec.TTFTMillis != nil && rec.E2EMillis != nil && *rec.TTFTMillis > *rec.E2EMillis {
		r.file.note("%d rows have a TTFT above their total time, so it is left out; are both units right?")
		rec.TTFTMillis = nil
	}
	c.setOutcome(r, rec)
	prompt, output, cached, reasoning := count("prompt_tokens"), count("output_tokens"), count("cached_tokens"), count("reasoning_tokens")
	counts := func(rec *format.Record) { setCounts(rec, prompt, output, cached); rec.ReasoningTokens = reasoning }

	for _, field := range []string{"messages", "transcript"} {
		if in, name := c.at(r, field); in.given(name) {
			conversation := readChat(in, name)
			conversation.whole = field == "transcript"
			if rec.Stream != nil {
				conversation.fields["stream"] = strconv.FormatBool(*rec.Stream)
			}
			if rec.Clock == trace.ClockUTC {
				conversation.id = label("id")
			}
			return conversation.add(r, rec, "row "+strconv.Itoa(c.rows), counts)
		}
	}
	c.setText(r, rec)
	if counts(rec); prompt == nil && len(rec.Body) == 0 {
		r.file.note("%d rows have neither a prompt nor its length, and are counted but cannot be replayed")
	}
	if id := label("id"); id != "" && rec.Clock == trace.ClockUTC {
		return r.file.addLogged(r, id, rec)
	}
	return r.file.add(r, rec)
}

// firstEpoch, in 2001, is the fewest seconds since 1970 that are taken for a date.
const firstEpoch = 1e9

// epochUnit is the only unit in which a number is a date from 2001 to 2199, or zero if there is none.
func epochUnit(number float64) time.Duration {
	for unit := time.Second; unit > 0; unit /= 1000 {
		if seconds := number * unit.Seconds(); seconds >= firstEpoch && seconds < maxMicros/1e6 {
			return unit
		}
	}
	return 0
}

// setArrival takes the clock from the first row: a date, a number since 1970, or one since the start.
func (c *columnReader) setArrival(r *row, rec *format.Record) {
	if c.Columns["arrival"] == "" {
		return
	}
	in, name := c.at(r, "arrival")
	if !in.given(name) {
		r.failField(c.Columns["arrival"], "is empty, and every row needs its arrival")
	} else if c.clock == "" {
		c.clock = trace.ClockUTC
		if number, err := strconv.ParseFloat(in.number(name, false), 64); err == nil {
			if c.unit = epochUnit(number); c.unit == 0 || r.file.options.TimeUnit != 0 && r.file.options.TimeUnit != c.unit {
				c.clock = trace.ClockRelative
			}
		}
	}
	if rec.Clock = cmp.Or(c.clock, trace.ClockUTC); rec.Clock == trace.ClockRelative {
		rec.Arrival = in.offset(name, 0)
	} else if rec.Arrival = in.instant(name, c.unit); c.unit != 0 && rec.Arrival < firstEpoch*1e6 {
		in.failField(name, "lies before 2001 in the unit of the first row")
	}
}

func (c *columnReader) setOutcome(r *row, rec *format.Record) {
	if in, name := c.at(r, "stream"); in.given(name) {
		stream, known := map[string]bool{"true": true, "t": true, "1": true, "yes": true, "false": false, "f": false, "0": false, "no": false}[strings.ToLower(in.label(name))]
		if rec.Stream = &stream; !known {
			in.failField(name, "must be true or false")
		}
	}
	if rec.E2EMillis != nil {
		rec.Outcome = trace.OK
	}
	in, name := c.at(r, "status")
	word := strings.ToLower(in.label(name))
	code, _, _ := strings.Cut(word, " ") // as in 200 OK
	status, err := strconv.ParseFloat(code, 64)
	switch {
	case word == "":
	case slices.Contains([]string{"ok", "success", "succeeded", "completed"}, word):
		rec.Outcome = trace.OK
	case slices.Contains([]string{"error", "failure", "failed"}, word):
		rec.Outcome = trace.HTTPError
	case err != nil || !(status >= 100 && status <= 599):
		in.failField(name, "must be an HTTP status, or a word such as success or error")
	case status >= 300:
		rec.Status, rec.Outcome = new(int(status)), trace.HTTPError
	default:
		rec.Status, rec.Outcome = new(int(status)), trace.OK
	}
}

func (c *columnReader) setText(r *row, rec *format.Record) {
	to := api.ByName(r.file.options.API)
	if in, name := c.at(r, "prompt"); in.given(name) {
		if in.get(name).Type != gjson.String {
			in.failField(name, "must be a string; name a list of messages as messages")
		}
		request := cmp.Or(to, api.Chat).Prompt(in.get(name).Str)
		request.Stream = rec.Stream == nil || *rec.Stream
		setBody(r, rec, request.API, request.Encode())
	}
	if in, name := c.at(r, "body"); in.given(name) {
		body := in.jsonObject(name)
		if to == nil && body.Get("messages").Exists() {
			to = chatAPI(body)
		}
		setBody(r, rec, cmp.Or(to, api.Completions), []byte(body.Raw))
	}
}
