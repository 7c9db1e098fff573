package report

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/rundir"
)

// The directory is never regenerated: it stands for the runs that users have kept.
func TestAVersion1RunStillOpensAndRenders(t *testing.T) {
	record, rows, err := rundir.Read(filepath.Join("..", "..", "testdata", "run", "v1"))
	if err != nil {
		t.Fatal(err)
	}
	defer rows.Close()
	if diff := cmp.Diff(record.Summary, evaluate.Summarize(rows), cmpopts.EquateApprox(1e-9, 0), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("the rows no longer give the summary (-saved +computed):\n%s", diff)
	}
	var text, markdown, page strings.Builder
	d, err := Run(record, rows)
	if err != nil || Text(&text, record) != nil || d.Markdown(&markdown) != nil || d.HTML(&page) != nil {
		t.Fatal("cannot render it")
	}
	for _, form := range []string{text.String(), markdown.String(), page.String()} {
		for _, want := range []string{"met its objectives", "24 completed", "9.96", "2.38 ms outside the engine", "Between 2 repeats", "gsm8k"} {
			if !strings.Contains(form, want) {
				t.Errorf("no %q in the form that begins %.40q", want, form)
			}
		}
	}
}
