package export

import (
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/replay/result"
)

func TestARunTakesTheKeysOfVLLMBench(t *testing.T) {
	row := func(sent, ttft float64) *result.Row {
		return &result.Row{
			Result: result.Completed, Stream: true, Scheduled: sent, Sent: &sent, TTFT: &ttft, E2E: new(ttft + 200), TPOT: new(100.0),
			Gaps: []float32{50, 150}, PromptTokens: new(10), OutputTokens: new(3),
		}
	}
	failed := &result.Row{Result: result.Failed, Sent: new(0.0), E2E: new(5.0), Wait: new(250.0)}
	contract := result.Contract{
		Load:       result.Load{Arrivals: result.ArrivalsRate, Rate: 2, Burstiness: "inf", MaxConcurrency: 4},
		Deployment: result.Deployment{Labels: map[string]string{"gpu": "H100", "completed": "label"}},
	}
	export := func(rows ...*result.Row) string {
		var text strings.Builder
		table := rowtable.New(rows...)
		if err := VLLMBench(&text, evaluate.Run(contract, table, nil, evaluate.Evidence{}), table); err != nil {
			t.Fatal(err)
		}
		return text.String()
	}
	whole := export(row(0, 100), row(500, 1300), failed, &result.Row{Result: result.Skipped})
	for keys, want := range map[string]string{
		"num_prompts,completed,failed,duration,gpu":                   `3,2,1,2,"H100"`,
		"request_rate,burstiness,max_concurrency,request_goodput":     `2,"inf",4,null`,
		"request_throughput,output_throughput,total_token_throughput": "1,3,13",
		"mean_ttft_ms,median_ttft_ms,std_ttft_ms,p99_ttft_ms":         "700,700,600,1288",
		"mean_tpot_ms,std_itl_ms,mean_e2el_ms":                        "100,50,900",
		"max_output_tokens_per_s,max_concurrent_requests":             "3,2",
		"latencies,queue_times":                                       "[0.3,1.5,0.005],[0,0,0.25]",
	} {
		if got := gjson.Get(whole, "["+keys+"]|@ugly").Raw; got != "["+want+"]" {
			t.Errorf("%s are %s, want %s", keys, got, want)
		}
	}
	if got := gjson.Get(export(failed), "[mean_ttft_ms,std_ttft_ms,output_throughput]").Raw; got != "[null,null,null]" {
		t.Errorf("what is unknown is %s", got)
	}
}

func TestTheDateIsInUTCHoweverTheStartWasWritten(t *testing.T) {
	var record result.Record
	record.Contract.Output.Started = time.Date(2030, 1, 31, 17, 30, 0, 0, time.FixedZone("", 5*3600+1800))
	var out strings.Builder
	if err := VLLMBench(&out, &record, rowtable.New()); err != nil || !strings.Contains(out.String(), `"date": "20300131-120000"`) {
		t.Errorf("got %v and %s", err, out.String())
	}
}
