package rowtable_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/google/uuid"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/evaluate/rowtest"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/replay/result"
)

func same(t *testing.T, what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func someObjectives() (all []evaluate.Objective) {
	for _, text := range []string{"ttft.p95<1s", "itl.p90<30ms", "errors<5%"} {
		o, _ := evaluate.ParseObjective(text)
		all = append(all, o)
	}
	return all
}

// spilled is enough rows for both of a table's files.
const spilled = 5000

func fill(t *testing.T) *rowtable.Table {
	table := rowtable.New()
	t.Cleanup(table.Close)
	var writers sync.WaitGroup
	for part := range slices.Chunk(rand.Perm(spilled), spilled/4) {
		writers.Go(func() {
			for _, i := range part {
				table.Put(i, rowtest.Varied(i, 30))
			}
		})
	}
	writers.Wait()
	return table
}

func TestATableKeepsEveryFieldOfARow(t *testing.T) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[result.Row]()) {
		var row result.Row
		v := reflect.ValueOf(&row).Elem().FieldByIndex(field.Index)
		if v.Kind() == reflect.Pointer {
			v.Set(reflect.New(field.Type.Elem()))
			same(t, "a zero "+field.Name, rowtable.New(&row).Row(0), &row)
			v = v.Elem()
		}
		v.Set(reflect.ValueOf(map[reflect.Kind]any{
			reflect.Int: -1 << 40, reflect.Float64: 1 / 3.0, reflect.Bool: true, reflect.String: "é",
			reflect.Slice: []float32{1 / 3.0, 0}, reflect.Array: uuid.New(),
		}[v.Kind()]))
		same(t, field.Name, rowtable.New(&row).Row(0), &row)
	}
}

func TestASpilledTableGivesTheRecordOfOneInMemory(t *testing.T) {
	dir, temp := t.TempDir(), t.TempDir()
	t.Setenv("TMPDIR", temp)
	onDisk := fill(t)
	t.Setenv("TMPDIR", filepath.Join(temp, "missing"))
	inMemory := fill(t)
	if onDisk.Files() != 2 || inMemory.Files() != 0 {
		t.Fatal("want one table in both of its files, and one in neither")
	}
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("a crash would leave %v behind", left)
	}
	record := evaluate.Run(result.Contract{}, onDisk, someObjectives(), evaluate.Evidence{})
	same(t, "the record", record, evaluate.Run(result.Contract{}, inMemory, someObjectives(), evaluate.Evidence{}))

	if err := rundir.Write(rundir.At(dir), record, onDisk); err != nil {
		t.Fatal(err)
	}
	_, read, err := rundir.Read(rundir.At(dir))
	if err != nil {
		t.Fatal(err)
	}
	defer read.Close()
	for i := range spilled {
		if got, want := read.Row(i), rowtest.Varied(i, 30); !reflect.DeepEqual(got, want) {
			t.Fatalf("row %d came back as %+v, want %+v", i, got, want)
		}
	}
}

func TestARowIsReplacedWithoutItsGapsBeingWrittenAgain(t *testing.T) {
	table, want := fill(t), rowtest.Varied(0, 30)
	size := table.GapBytes()
	want.History = result.HistoryFresh
	table.Put(0, want)
	want.Overlapped = new(true)
	table.Amend(0, func(r *result.Row) { r.Overlapped = new(true) })
	same(t, "the row and the bytes of gaps", []any{table.Row(0), table.GapBytes()}, []any{want, size})
	want.Gaps[0]++
	table.Put(0, want)
	same(t, "the row with other gaps", table.Row(0), want)

	table.Truncate(1)
	table.Put(3, want)
	table.Append(want)
	same(t, "length, a dropped row, and rows", []any{table.Len(), table.Row(2), len(rowtest.Collect(table))}, []any{5, (*result.Row)(nil), 3})
}

func TestATableThatCannotBeReadGivesNoFigures(t *testing.T) {
	for _, damage := range []func(*rowtable.Table) error{(*rowtable.Table).DamageFields, (*rowtable.Table).DamageGaps} {
		table, dir := fill(t), t.TempDir()
		if err := damage(table); err != nil {
			t.Fatal(err)
		}
		record := evaluate.Run(result.Contract{}, table, someObjectives(), evaluate.Evidence{})
		if !strings.Contains(strings.Join(record.InvalidReasons, ""), "its figures are wrong") || rundir.Write(rundir.At(dir), record, table) == nil || rundir.Exists(dir) {
			t.Errorf("it was saved, or is invalid only for %q", record.InvalidReasons)
		}
	}
}

func TestRowsOutliveAFullDisk(t *testing.T) {
	table := fill(t)
	if err := table.FillDisk(t.TempDir()); err != nil {
		t.Fatal(err)
	}
	for i := range spilled {
		table.Append(rowtest.Varied(i, 30))
	}
	if rows := rowtest.Collect(table); !table.Stuck() || len(rows) != 2*spilled || !reflect.DeepEqual(rows[:spilled], rows[spilled:]) {
		t.Errorf("got %d rows and %v", len(rows), table.Err())
	}
}

// Each operation is one row of about 300 gaps; set the size with -benchtime 1000000x.
func BenchmarkRows(b *testing.B) {
	var kinds []*result.Row
	for i := range 1000 {
		kinds = append(kinds, rowtest.Varied(i, 300))
	}
	dir := b.TempDir()
	for _, stage := range []struct {
		name string
		do   func(*rowtable.Table) error
	}{
		{"put", nil},
		{"evaluate", func(rows *rowtable.Table) error {
			evaluate.Run(result.Contract{}, rows, someObjectives(), evaluate.Evidence{})
			return rows.Err()
		}},
		{"write", func(rows *rowtable.Table) error { return rundir.Write(rundir.At(dir), &result.Record{}, rows) }},
	} {
		b.Run(stage.name, func(b *testing.B) {
			b.ReportAllocs()
			rows := rowtable.New()
			defer rows.Close()
			for i := range b.N {
				rows.Put(i, kinds[i%len(kinds)])
			}
			if stage.do == nil {
				return
			}
			b.ResetTimer()
			if err := stage.do(rows); err != nil {
				b.Fatal(err)
			}
		})
	}
}
