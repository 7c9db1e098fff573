package rundir

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/evaluate/rowtest"
	"github.com/tokentape/tokentape/replay/result"
)

func write(t *testing.T, rows ...*result.Row) (string, *result.Record) {
	dir, record := t.TempDir(), evaluate.Run(result.Contract{}, rowtable.New(rows...), nil, evaluate.Evidence{})
	if err := Write(At(dir), record, rowtable.New(rows...)); err != nil {
		t.Fatal(err)
	}
	return dir, record
}

func TestARunIsReadBackWithZeroAndUnknownApart(t *testing.T) {
	rows := []*result.Row{rowtest.Completed(80), rowtest.Completed(0), rowtest.Ended(result.Failed, "http_500"), {Result: result.Skipped, Error: result.ReasonTooLong}}
	rows[0].Overlapped, rows[0].CachedTokens, rows[1].Overlapped = new(true), nil, new(false)
	dir, record := write(t, rows...)
	for _, path := range []string{dir, filepath.Join(dir, RecordFile)} {
		gotRecord, gotRows, err := Read(At(path))
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff([]any{record, rows, record.Summary}, []any{gotRecord, rowtest.Collect(gotRows), evaluate.Summarize(gotRows)}, cmpopts.EquateEmpty()); diff != "" {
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
		dir, _ := write(t, rowtest.Completed(1))
		if err := os.WriteFile(filepath.Join(dir, c.file), []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, _, err := Read(At(dir)); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), dir) {
			t.Errorf("%s of %q: got %v, want %q", c.file, c.content, err, c.want)
		}
	}
}

func TestTheCSVOpensWithTheFixedColumnsAndHoldsNoFormula(t *testing.T) {
	names := []string{"=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " \r\n=1"}
	rows := []*result.Row{rowtest.Ended(result.Failed, "timeout")}
	for _, name := range names {
		r := rowtest.Completed(80)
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
	for i, want := range []string{"ttft_ms,total_s,tok_s,prompt_tokens,output_tokens,ok,error", ",0.001000,,,,false,timeout", "80.000,0.100000,100.000,100,3,true,"} {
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
