package foreign

import (
	"strings"
	"testing"

	"github.com/tokentape/tokentape/format"
)

func TestSpansTakeBoundedMemory(t *testing.T) {
	const spans = `{"span_id":"s","name":"llm_request","start_time":"2026-01-01T10:00:00","attributes":{"gen_ai.latency.e2e":1,` +
		`"gen_ai.request.id":"r","gen_ai.usage.prompt_tokens":9,"gen_ai.usage.completion_tokens":2}}` +
		`{"span_id":"c","name":"chat","start_time":"2026-01-01T10:00:00","attributes":{"gen_ai.operation.name":"chat",` +
		`"gen_ai.response.id":"r","gen_ai.prompt":"Hello"}}`
	for _, c := range []struct {
		waiting, late      int // bytes already held
		textAtOnce, inTime bool
	}{{0, 0, true, true}, {maxWaitingBytes, 0, false, true}, {maxWaitingBytes, maxLateBytes, false, false}} {
		im := new(Importer)
		join := im.spanJoin()
		join.waitingBytes, join.lateBytes = c.waiting, c.late
		var records []*format.Record
		f, err := im.Read(strings.NewReader(spans), func(rec *format.Record) error {
			records = append(records, rec)
			return nil
		})
		if err != nil || len(records) != 1 {
			t.Fatalf("%+v: %d records, %v", c, len(records), err)
		}
		atOnce := len(records[0].Body) > 0
		f.Finish(0, records[0])
		warned := strings.Contains(strings.Join(f.Notes(), "\n"), "text beyond 256 MiB")
		if atOnce != c.textAtOnce || (len(records[0].Body) > 0) != c.inTime || warned == c.inTime {
			t.Errorf("%+v: text at once %v, then %s, with %q", c, atOnce, records[0].Body, f.Notes())
		}
	}
}
