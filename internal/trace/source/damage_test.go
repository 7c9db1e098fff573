package source

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestSkipBadReadsOnAndSaysHowMuch(t *testing.T) {
	own := func(id byte) string { return string(write(t, "-", request(id, 0))) }
	row := func(time string) string { return hashRow(time, 4, "1") }
	const table = "Timestamp,Request tokens,Response tokens\n"
	for name, c := range map[string]struct {
		text           string
		place, warning string
	}{
		"our own":    {own(1) + own(2)[:50] + "\n" + own(3), "line 2", "skipped 1 bad record;"},
		"bad field":  {row("0") + hashRow("1", -4, "1") + row("2"), "line 2", "skipped 1 bad record;"},
		"torn rows":  {row("0") + row("1")[:20] + "\n" + "secret\n" + row("1")[:14] + "\n" + row("2") + "}\n", "line 2", "skipped 4 bad records;"},
		"torn first": {row("0")[:len(row("0"))-4] + "\n" + row("1") + row("2"), "line ", "skipped 1 bad record;"},
		"table":      {table + "1,5,5\n2,x,5\n3,5,5,5\n4,5\"5,5\n5,5,5\n", "line 3", "skipped 3 bad records;"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := imported(t, c.text, Options{})
			wantError(t, err, c.place, "--skip-bad")
			tr, err := OpenWith(t.Context(), []string{"-"}, strings.NewReader(c.text), Options{SkipBad: true})
			check(t, err)
			defer tr.Close()
			said := fmt.Sprint(tr.Warnings())
			if tr.Len() != 2 || !strings.Contains(said, c.warning) || !strings.Contains(said, c.place) || strings.Contains(said, "secret") {
				t.Errorf("%d records, with %s", tr.Len(), said)
			}
		})
	}
}

func TestSkipBadSettlesNothingThatIsAmbiguous(t *testing.T) {
	_, err := imported(t, "TIMESTAMP;ContextTokens;GeneratedTokens\n2025-03-14 00:00:00;5;1\n2025-03-14 00:00:01;1.000;1\n", Options{SkipBad: true})
	wantError(t, err, "--decimal-mark")
}

func TestSkipBadPassesOverParquetWithoutAFooter(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "a.jsonl", request(1, 0))
	writeText(t, "b.parquet", "PAR1 and no more")
	tr, err := OpenWith(t.Context(), []string{"."}, nil, Options{SkipBad: true})
	check(t, err)
	defer tr.Close()
	if wantIDs(t, tr, 1); !strings.Contains(fmt.Sprint(tr.Warnings()), "b.parquet: skipped the rest of the file") {
		t.Errorf("warnings: %q", tr.Warnings())
	}
}

func TestBombsAreRefused(t *testing.T) {
	// Members of a gzip file are joined in unpacking.
	filler := strings.Repeat(gzipped(strings.Repeat("a", 1<<20)), 300)
	_, err := imported(t, gzipped(`{"v":1,"id":"`)+filler, Options{})
	wantError(t, err, "unpacks to over 250 times")
	_, err = imported(t, `{"prompt":"a"}`+"\n"+strings.Repeat("[", 1<<20), Options{})
	wantError(t, err, "line 2", "nested over 10000 deep")
}

func TestSegmentThatIsSealedAfterListingIsStillRead(t *testing.T) {
	t.Chdir(t.TempDir())
	const stem = "20260102T150405Z-3fa91c07b2d4-000001"
	write(t, stem+".open.jsonl", request(1, 0))
	inputs, err := search(t.Context(), ".")
	check(t, err)
	check(t, os.Rename(stem+".open.jsonl", stem+".jsonl"))
	content, err := inputs[0].open(t.Context(), nil)
	check(t, err)
	content.Close()
}
