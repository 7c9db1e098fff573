package foreign

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/base/mix"
)

// openTelemetry reads spans, as OTLP JSON or flat. Spans also hold users, addresses
// and keys, so only the attributes named in these files are read.
var openTelemetry = dialect{
	name: "OpenTelemetry",
	matches: func(r *row) bool {
		if r.has("prompt") {
			return false // a log of prompts that notes each one's span
		}
		return slices.ContainsFunc(otlpSignals, r.has) || isFlatSpan(r) || r.has("trace_id") && r.peek("spans").IsArray() ||
			r.peek("spans").Get("0.attributes").IsObject()
	},
	start: func(f *File) func(*row) error {
		join := f.im.spanJoin()
		f.finish, f.atEnd = join.finish, func() error { return join.settle(f) }
		return func(r *row) error {
			spans := spansOf(r)
			calls := make([]*modelCall, len(spans))
			for i, s := range spans {
				calls[i] = readModelCall(s)
			}
			if r.err != nil {
				return r.err
			}
			return join.add(f, spans, calls)
		}
	},
}

// One file exporter may serve all of a Collector's pipelines.
var otlpSignals = []string{"resourceSpans", "resourceLogs", "resourceMetrics"}

// A span is the same in either layout.
type span struct {
	*row
	attributes *attributes
	trace      string
	id, parent uint64 // hashed with the trace's id; parent is zero at the root
	observer   uint64 // equal for the spans that one instrumentation of one service writes
	start, end string // the names of the fields
	timeUnit   time.Duration
}

func isFlatSpan(r *row) bool {
	return r.has("attributes") && (r.has("span_id") || r.peek("context").Get("span_id").Exists())
}

func spansOf(r *row) (spans []*span) {
	switch {
	case r.has("resourceSpans"):
		for _, resource := range r.list("resourceSpans") {
			service := attributesOf(resource.object("resource"), "attributes").label("service.name")
			for _, scope := range slices.Concat(resource.list("scopeSpans"), resource.list("instrumentationLibrarySpans")) {
				library := scope.object("scope").label("name") + scope.object("instrumentationLibrary").label("name")
				for _, s := range scope.list("spans") {
					spans = append(spans, newSpan(s, "", service, library))
				}
			}
		}
	case r.has("resourceLogs"):
		r.file.note("batches of logs are left out, with any message text in them; have the instrumentation put text in its spans: %d")
	case r.has("resourceMetrics"):
		r.file.note("batches of metrics are left out: %d")
	case r.has("spans"):
		for _, s := range r.list("spans") {
			spans = append(spans, flatSpan(s, r.label("trace_id")))
		}
	case r.has("span_id") || r.has("context"):
		spans = append(spans, flatSpan(r, ""))
	case len(r.names) > 0: // an empty batch is {}
		r.fail(`the row is not a span, and has neither "resourceSpans" nor "spans"`)
	}
	return spans
}

func flatSpan(r *row, trace string) *span {
	service := cmp.Or(attributesOf(r, "resource_attributes").label("service.name"), attributesOf(r.object("resource"), "attributes").label("service.name"))
	return newSpan(r, trace, service, "")
}

func newSpan(r *row, trace, service, library string) *span {
	ids := r
	if !r.has("span_id") && r.has("context") { // as the Python SDK prints spans
		ids = r.object("context")
	}
	ids.need("span_id")
	s := &span{row: r, attributes: attributesOf(r, "attributes"), start: "start_time", end: "end_time"}
	s.trace = cmp.Or(hexID(ids.label("trace_id")), hexID(trace))
	key := func(id string) uint64 {
		if id = hexID(id); id == "" {
			return 0
		}
		return mix.Of(mix.String(s.trace), mix.String(id))
	}
	s.id, s.parent = key(ids.label("span_id")), key(cmp.Or(r.label("parent_span_id"), r.label("parent_id")))
	verb, _, _ := strings.Cut(r.label("name"), " ") // the model's name follows it
	s.observer = mix.Of(mix.String(service), mix.String(library), mix.String(r.label("kind")), mix.String(verb))
	if r.has("startTimeUnixNano") {
		s.start, s.end, s.timeUnit = "startTimeUnixNano", "endTimeUnixNano", time.Nanosecond
	}
	return s
}

func hexID(id string) string { return strings.TrimPrefix(strings.ToLower(id), "0x") }

// failed reads the status, which is a number or a name.
func (s *span) failed() bool {
	status := s.json("status")
	code := strings.ToUpper(cmp.Or(status.Get("code").String(), status.Get("status_code").String(), status.Str))
	return code == "2" || strings.HasSuffix(code, "ERROR")
}
