package inspect

import (
	"encoding/json"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
)

type records []*format.Record

func (r records) Len() int                         { return len(r) }
func (r records) At(i int) (*format.Record, error) { return r[i], nil }

func request(startMillis int64, millis float64, outcome string) *format.Record {
	return &format.Record{
		Kind: trace.KindRequest, Clock: trace.ClockRelative, API: "chat", Arrival: startMillis * 1000, E2EMillis: &millis, Outcome: outcome,
	}
}

func TestProfilesOfEdgeCases(t *testing.T) {
	for name, c := range map[string]struct {
		records    records
		path, want string
	}{
		"only a gap": {
			records{{Kind: trace.KindGap, Gap: &format.Gap{Count: 3}}},
			"[requests,dropped,duration_s,prompt_tokens,prefix_reuse,peaks]", "[0,3,null,null,null,[]]",
		},
		"one request has no rate": {
			records{request(5, 1, trace.OK)}, "[duration_s,request_rate,start,peak_open]", "[0,null,null,1]",
		},
		"back to back is not overlap": {
			records{request(0, 10, trace.OK), request(10, 10, trace.OK)}, "peak_open", "1",
		},
		"a long request overlaps short ones": {
			records{request(0, 100, trace.OK), request(1, 5, trace.OK), request(2, 1, trace.OK), request(50, 1, trace.OK)}, "peak_open", "3",
		},
		"failures are not latency": {
			records{request(0, 10, trace.OK), request(1, 900, trace.Timeout)}, "[e2e_ms.count,e2e_ms.max,outcomes]", `[1,10,{"ok":1,"timeout":1}]`,
		},
	} {
		loaded, err := workload.Load(t.Context(), c.records)
		if err != nil {
			t.Fatal(err)
		}
		profile, err := json.Marshal(Describe(loaded, nil))
		if got := gjson.GetBytes(profile, c.path).Raw; err != nil || got != c.want {
			t.Errorf("%s: %s is %s, %v; want %s", name, c.path, got, err, c.want)
		}
	}
}
