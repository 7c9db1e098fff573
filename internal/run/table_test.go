package run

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
)

func collect(t *Table) (rows []*Row) {
	for _, row := range t.All() {
		rows = append(rows, row)
	}
	return rows
}

func same(t *testing.T, what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// varied is the row at an index of a run of two repeats, with every kind of result.
func varied(i, gaps int) *Row {
	random := rand.New(rand.NewPCG(uint64(i), 1))
	millis := func(mean float64) float64 { return float64(int(1000*mean*random.ExpFloat64())) / 1000 }
	r := completed(millis(200))
	r.ID, r.Repeat, r.Scheduled = uuid.UUID{byte(i), byte(i >> 8), byte(i >> 16)}, i%2, float64(i)
	r.Sent, r.Wait, r.E2E = new(r.Scheduled+millis(1)), new(millis(1)), new(*r.TTFT)
	r.Gaps = make([]float32, 1+random.IntN(2*gaps))
	for n := range r.Gaps {
		r.Gaps[n] = float32(15 + millis(5))
		*r.E2E += float64(r.Gaps[n])
	}
	r.TPOT, r.OutputTokens, r.PlannedOutput = new((*r.E2E-*r.TTFT)/float64(len(r.Gaps))), new(len(r.Gaps)+1), len(r.Gaps)+1
	r.RecordedPrompt, r.RecordedOutput, r.ObservedCache = new(90+random.IntN(20)), r.OutputTokens, []string{"cold", "warm", ""}[random.IntN(3)]
	switch random.IntN(50) {
	case 0:
		r.Result, r.Error = Failed, "timeout"
	case 1:
		r = &Row{ID: r.ID, Result: Skipped, Error: ReasonTooLong}
	}
	return r
}

func someObjectives() (all []Objective) {
	for _, text := range []string{"ttft.p95<1s", "itl.p90<30ms", "errors<5%"} {
		o, _ := ParseObjective(text)
		all = append(all, o)
	}
	return all
}

// spilled is enough rows for both of a table's files.
const spilled = 5000

func fill(t *testing.T) *Table {
	table := NewTable()
	t.Cleanup(table.Close)
	var writers sync.WaitGroup
	for part := range slices.Chunk(rand.Perm(spilled), spilled/4) {
		writers.Go(func() {
			for _, i := range part {
				table.Put(i, varied(i, 30))
			}
		})
	}
	writers.Wait()
	return table
}

func TestATableKeepsEveryFieldOfARow(t *testing.T) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Row]()) {
		var row Row
		v := reflect.ValueOf(&row).Elem().FieldByIndex(field.Index)
		if v.Kind() == reflect.Pointer {
			v.Set(reflect.New(field.Type.Elem()))
			same(t, "a zero "+field.Name, NewTable(&row).Row(0), &row)
			v = v.Elem()
		}
		v.Set(reflect.ValueOf(map[reflect.Kind]any{
			reflect.Int: -1 << 40, reflect.Float64: 1 / 3.0, reflect.Bool: true, reflect.String: "é",
			reflect.Slice: []float32{1 / 3.0, 0}, reflect.Array: uuid.New(),
		}[v.Kind()]))
		same(t, field.Name, NewTable(&row).Row(0), &row)
	}
}

func TestASpilledTableGivesTheRecordOfOneInMemory(t *testing.T) {
	dir, temp := t.TempDir(), t.TempDir()
	t.Setenv("TMPDIR", temp)
	onDisk := fill(t)
	t.Setenv("TMPDIR", filepath.Join(temp, "missing"))
	inMemory := fill(t)
	if onDisk.fields.written == 0 || onDisk.gaps.written == 0 || inMemory.fields.written+inMemory.gaps.written > 0 {
		t.Fatal("want one table in both of its files, and one in neither")
	}
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("a crash would leave %v behind", left)
	}
	record := Evaluate(Contract{}, onDisk, someObjectives(), Evidence{})
	same(t, "the record", record, Evaluate(Contract{}, inMemory, someObjectives(), Evidence{}))

	if err := Write(dir, record, onDisk); err != nil {
		t.Fatal(err)
	}
	_, read, err := Read(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer read.Close()
	for i := range spilled {
		if got, want := read.Row(i), varied(i, 30); !reflect.DeepEqual(got, want) {
			t.Fatalf("row %d came back as %+v, want %+v", i, got, want)
		}
	}
}

func TestARowIsReplacedWithoutItsGapsBeingWrittenAgain(t *testing.T) {
	table, want := fill(t), varied(0, 30)
	size := table.gaps.size()
	want.History = HistoryFresh
	table.Put(0, want)
	want.Overlapped = new(true)
	table.Amend(0, func(r *Row) { r.Overlapped = new(true) })
	same(t, "the row and the bytes of gaps", []any{table.Row(0), table.gaps.size()}, []any{want, size})
	want.Gaps[0]++
	table.Put(0, want)
	same(t, "the row with other gaps", table.Row(0), want)

	table.Truncate(1)
	table.Put(3, want)
	table.Append(want)
	same(t, "length, a dropped row, and rows", []any{table.Len(), table.Row(2), len(collect(table))}, []any{5, (*Row)(nil), 3})
}

func TestATableThatCannotBeReadGivesNoFigures(t *testing.T) {
	for _, damage := range []func(*Table) *spill{func(t *Table) *spill { return &t.fields }, func(t *Table) *spill { return &t.gaps }} {
		table, dir := fill(t), t.TempDir()
		if err := damage(table).file.Truncate(spillBuffer / 2); err != nil {
			t.Fatal(err)
		}
		record := Evaluate(Contract{}, table, someObjectives(), Evidence{})
		if !strings.Contains(strings.Join(record.InvalidReasons, ""), "its figures are wrong") || Write(dir, record, table) == nil || Exists(dir) {
			t.Errorf("it was saved, or is invalid only for %q", record.InvalidReasons)
		}
	}
}

func TestRowsOutliveAFullDisk(t *testing.T) {
	table := fill(t)
	name := filepath.Join(t.TempDir(), "gaps")
	held, _ := table.gaps.read(0, int(table.gaps.written))
	err := os.WriteFile(name, held, 0o600)
	_ = table.gaps.file.Close()
	if table.gaps.file, _ = os.Open(name); err != nil { // it can now be read but not written
		t.Fatal(err)
	}
	for i := range spilled {
		table.Append(varied(i, 30))
	}
	if rows := collect(table); !table.gaps.stuck || len(rows) != 2*spilled || !reflect.DeepEqual(rows[:spilled], rows[spilled:]) {
		t.Errorf("got %d rows and %v", len(rows), table.Err())
	}
}

// Each operation is one row of about 300 gaps; set the size with -benchtime 1000000x.
func BenchmarkRows(b *testing.B) {
	var kinds []*Row
	for i := range 1000 {
		kinds = append(kinds, varied(i, 300))
	}
	dir := b.TempDir()
	for _, stage := range []struct {
		name string
		do   func(*Table) error
	}{
		{"put", nil},
		{"evaluate", func(rows *Table) error { Evaluate(Contract{}, rows, someObjectives(), Evidence{}); return rows.Err() }},
		{"write", func(rows *Table) error { return Write(dir, &Record{}, rows) }},
	} {
		b.Run(stage.name, func(b *testing.B) {
			b.ReportAllocs()
			rows := NewTable()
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
