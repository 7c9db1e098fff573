package source

import (
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/tokentape/tokentape/internal/trace/source/foreign"
)

const (
	gatewayColumns = "arrival=when,class=team,prompt_tokens=tokens in,output_tokens=tokens out,e2e_s=seconds,status=code"
	nestedColumns  = "arrival=at,prompt_tokens=usage.in,output_tokens=usage.out"
	nestedLog      = `{"at":1772442000000,"usage":{"in":1200,"out":45}}` + "\n" + `{"at":1772442007500,"usage":{"in":80,"out":0}}`
)

func byColumns(t *testing.T, columns string) Options {
	t.Helper()
	options, err := foreign.Flags{Columns: columns}.Options()
	check(t, err)
	return options
}

// parquetLog is nestedLog with a column of timestamps.
func parquetLog(t testing.TB) string {
	type usage struct {
		In  int64 `parquet:"in"`
		Out int64 `parquet:"out"`
	}
	type call struct {
		At    int64 `parquet:"at,timestamp(microsecond)"`
		Usage usage `parquet:"usage"`
	}
	var file strings.Builder
	if err := parquet.Write(&file, []call{{1772442000000000, usage{1200, 45}}, {1772442007500000, usage{80, 0}}}); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

func TestAnyLogIsReadByItsColumns(t *testing.T) {
	table := sample(t, "gateway_log.csv")
	for name, log := range map[string]struct{ text, columns string }{
		"CSV":           {table, gatewayColumns},
		"a spreadsheet": {"Calls in March\r\n\r\n" + strings.NewReplacer(",", ";", ".", ",", "\n", "\r\n").Replace(strings.ToUpper(table)), gatewayColumns},
		"JSON":          {nestedLog, nestedColumns},
		"Parquet":       {parquetLog(t), nestedColumns},
	} {
		got, err := imported(t, log.text, byColumns(t, log.columns))
		if err != nil || outline(got) != "0s 1200/45 -, 7.5s 80/0 -" || got[0].Arrival != time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC).UnixMicro() {
			t.Errorf("%s: got %s, %v", name, outline(got), err)
		}
	}
	got, err := imported(t, table, byColumns(t, gatewayColumns))
	check(t, err)
	if first, second := got[0], got[1]; first.Class != "search" || *first.E2EMillis != 1500 || first.Outcome != "ok" || second.Outcome != "http_error" {
		t.Errorf("got %+v and %+v", first, second)
	}
}

func TestAnUnknownFileIsRefusedWithItsColumnsAndNoneOfItsData(t *testing.T) {
	for text, want := range map[string]string{
		sample(t, "gateway_log.csv"): "its columns are When, Team, Tokens in, Tokens out, Seconds, Code; say which is which, like --columns",
		nestedLog:                    "its columns are at, usage.in, usage.out;",
		parquetLog(t):                "usage.in, usage.out;",
		`{"at":1,"secret@host.org":2,"sk-secret12345678":3}`: "its columns are at, and some that are not shown",
		`{"at":1,"answers":{"secret_name":2}}`:               "its columns are at, and some that are not shown",
		"Ann Lee,question,secret,word\n":                     "nor is it another tool's",
		"2026-03-02,secret,12\n2026-03-03,secret,14\n":       "nor is it another tool's",
	} {
		_, err := imported(t, text, Options{})
		if wantError(t, err, want); err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("the error quotes the file: %v", err)
		}
	}
}

func TestAMistakeInTheColumnsIsNamed(t *testing.T) {
	for columns, want := range map[string]string{
		"when=arrival":                    `has no field "when"`,
		"arrival=when":                    "needs prompt_tokens, or the text",
		"prompt=a,prompt=b":               "names prompt twice",
		"prompt=a,body=b":                 "a request has one prompt",
		"prompt_tokens=":                  "is written like",
		"arrival=when,prompt_tokens=in":   `it has no column "in" for prompt_tokens; its columns are`,
		"arrival=sent,prompt_tokens=size": "none of the columns",
		"arrival=when,prompt_tokens=team": "line 2",
	} {
		options, err := foreign.Flags{Columns: columns}.Options()
		if err == nil {
			_, err = imported(t, sample(t, "gateway_log.csv"), options)
		}
		wantError(t, err, want)
	}
}

func TestAnImpossibleValueDoesNotPass(t *testing.T) {
	options := byColumns(t, "arrival=at,prompt_tokens=in,ttft_ms=first,e2e_ms=all")
	const table = "at,in,first,all\n1772442000,5,2000,1500\n"
	got, warnings := importedWithWarnings(t, table, options)
	if got[0].TTFTMillis != nil || !strings.Contains(warnings, "TTFT above their total time") {
		t.Errorf("got %+v, with the warnings %q", got[0], warnings)
	}
	_, err := imported(t, table+"0,5,1,2\n", options)
	wantError(t, err, "lies before 2001")
	_, err = imported(t, "1772442000,5,2000,1500\n", options)
	wantError(t, err, "needs a first row that names them")
}

func TestAConversationsRowGivesItsTimingsToItsLastRequest(t *testing.T) {
	const turn = `{"role":"user","content":"q"},{"role":"assistant","content":"a"}`
	const row = `{"id":"a","at":1772442000,"ms":900,"team":"NA","s":false,"m":[` + turn + "," + turn + "]}\n"
	got, err := imported(t, row, byColumns(t, "id,arrival=at,e2e_ms=ms,class=team,stream=s,messages=m"))
	check(t, err)
	if len(got) != 2 || got[0].E2EMillis != nil || *got[1].E2EMillis != 900 || *got[1].Stream || got[1].Class != "NA" {
		t.Errorf("got %s: %+v", outline(got), got[0])
	}
}
