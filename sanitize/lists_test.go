package sanitize_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/sanitize"
)

func rawRequest(dialect *api.API, body string) *format.Record {
	return &format.Record{Kind: trace.KindRequest, Mode: trace.ModeRaw, API: dialect.Name, BodyState: trace.BodyComplete, Body: []byte(body)}
}

func TestANumberBeforeAToolHidesNoCredential(t *testing.T) {
	in := rawRequest(api.Responses, `{"input":"a","tools":[0,{"type":"mcp","authorization":"`+canary+`"}]}`)
	if out := must(sanitize.New(testKey, trace.ModeRaw)).Record(in); strings.Contains(string(out.Body), canary) {
		t.Errorf("the record holds the key: %s", out.Body)
	}
}

func TestNoListOfNumbersEscapesTheLimitOnItems(t *testing.T) {
	numbers := "[" + strings.Repeat("1,", 2*api.MaxItems) + "1]"
	for _, mode := range []string{trace.ModeShape, trace.ModeRedact, trace.ModeRaw} {
		sanitizer := must(sanitize.New(testKey, mode))
		for _, member := range []string{
			`"tools":[{"function":{"name":"f","parameters":{"enum":@}}}]`, `"guided_json":{"required":@}`,
			`"structured_outputs":{"choice":@}`, `"guided_choice":@`, `"stop":@`, `"tools":@`, `"chat_template_kwargs":{"a":@}`,
		} {
			in := rawRequest(api.Chat, `{"messages":[{"role":"user","content":"a"}],`+strings.Replace(member, "@", numbers, 1)+`}`)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			sanitizer.Record(in)
			runtime.ReadMemStats(&after)
			if took := int(after.TotalAlloc - before.TotalAlloc); took > 16*len(in.Body) {
				t.Errorf("%s with %s: %d bytes for a body of %d", mode, member, took, len(in.Body))
			}
		}
	}
}
