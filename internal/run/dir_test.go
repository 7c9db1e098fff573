package run

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/google/uuid"
)

// completed is a streamed request of three tokens, 10 ms apart.
func completed(ttft float64) *Row {
	return &Row{
		ID: uuid.New(), Result: Completed, Stream: true, Status: new(200), Sent: new(0.0),
		TTFT: &ttft, E2E: new(ttft + 20), TPOT: new(10.0), Gaps: []float32{10, 10},
		PromptTokens: new(100), OutputTokens: new(3), CachedTokens: new(0), PlannedOutput: 3,
	}
}

func ended(result, reason string) *Row {
	return &Row{Result: result, Error: reason, Stream: true, Sent: new(0.0), E2E: new(1.0), PlannedOutput: 3}
}

func write(t *testing.T, rows ...*Row) (string, *Record) {
	dir, record := t.TempDir(), Evaluate(Contract{}, NewTable(rows...), nil, Evidence{})
	if err := Write(dir, record, NewTable(rows...)); err != nil {
		t.Fatal(err)
	}
	return dir, record
}

func TestARunIsReadBackWithZeroAndUnknownApart(t *testing.T) {
	rows := []*Row{completed(80), completed(0), ended(Failed, "http_500"), {Result: Skipped, Error: ReasonTooLong}}
	rows[0].Overlapped, rows[0].CachedTokens, rows[1].Overlapped = new(true), nil, new(false)
	dir, record := write(t, rows...)
	for _, path := range []string{dir, filepath.Join(dir, RecordFile)} {
		gotRecord, gotRows, err := Read(path)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff([]any{record, rows, record.Summary}, []any{gotRecord, collect(gotRows), Summarize(gotRows)}, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func TestADamagedRunIsAnErrorThatNamesIt(t *testing.T) {
	for _, c := range []struct{ file, content, want string }{
		{RecordFile, "{", "damaged"},
		{RecordFile, "{\n\"v\":1,\n}", "line 3"},
		{RecordFile, `{"v":1,"summary":{"completed":"1"}}`, "summary.completed"},
		{RecordFile, `{"v":1,"contract":{"output":{"started":"today"}}}`, "start time"},
		{RecordFile, `{"v":99,"summary":[]}`, "upgrade"},
		{RecordFile, `{"v":99}`, "upgrade"},
		{RecordFile, `{"v":1}`, "has 1 rows"},
		{ParquetFile, "PAR1", ParquetFile},
	} {
		dir, _ := write(t, completed(1))
		if err := os.WriteFile(filepath.Join(dir, c.file), []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, _, err := Read(dir); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), dir) {
			t.Errorf("%s of %q: got %v, want %q", c.file, c.content, err, c.want)
		}
	}
}

func TestTheCSVOpensWithTheFixedColumnsAndHoldsNoFormula(t *testing.T) {
	names := []string{"=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " \r\n=1"}
	rows := []*Row{ended(Failed, "timeout")}
	for _, name := range names {
		r := completed(80)
		r.Model, r.Class, rows = name, name, append(rows, r)
	}
	dir, _ := write(t, rows...)
	f, err := os.Open(filepath.Join(dir, CSVFile))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	table, err := csv.NewReader(f).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"ttft_ms,total_s,tok_s,prompt_tokens,output_tokens,ok,error", ",0.001000,,,,false,timeout", "80.000,0.100000,150.000,100,3,true,"} {
		if got := strings.Join(table[i][:7], ","); got != want {
			t.Errorf("line %d starts %q, want %q", i+1, got, want)
		}
	}
	for _, line := range table[2:] {
		for _, name := range []string{"model", "class"} {
			if cell := line[slices.Index(table[0], name)]; !strings.HasPrefix(cell, "'") {
				t.Errorf("a spreadsheet would run the %s %q", name, cell)
			}
		}
	}
}
