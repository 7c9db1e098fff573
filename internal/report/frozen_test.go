package report

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/replay/result"
)

// The directory is never regenerated: it stands for the runs that users have kept.
var version1 = filepath.Join("..", "..", "testdata", "run", "v1")

// dropLaterMetrics clears the metrics that were added after the run was saved.
func dropLaterMetrics(t *testing.T, s *result.Summary) {
	var saved struct{ Summary map[string]any }
	if err := rundir.ReadJSON(rundir.At(version1), rundir.RecordFile, &saved); err != nil {
		t.Fatal(err)
	}
	for _, m := range metric.All {
		if saved.Summary[m.Key()] != nil {
			continue
		}
		*m.In(s) = result.Distribution{}
		for marker, group := range s.ByCache {
			if m.InLatency != nil {
				*m.InLatency(&group) = result.Distribution{}
				s.ByCache[marker] = group
			}
		}
	}
}

func TestAVersion1RunStillOpensAndRenders(t *testing.T) {
	record, rows, err := rundir.Read(rundir.At(version1))
	if err != nil {
		t.Fatal(err)
	}
	defer rows.Close()
	computed := evaluate.Summarize(rows)
	dropLaterMetrics(t, &computed)
	computed.ByClass = nil // that release did not break a run down
	// That release counted the first token in tok_s, but not its time.
	corrected := cmpopts.IgnoreFields(result.Latency{}, "TokensPerSecond")
	if diff := cmp.Diff(record.Summary, computed, cmpopts.EquateApprox(1e-9, 0), cmpopts.EquateEmpty(), corrected); diff != "" {
		t.Errorf("the rows no longer give the summary (-saved +computed):\n%s", diff)
	}
	again := evaluate.Run(record.Contract, rows, nil, evaluate.Evidence{}).Spread
	again = slices.DeleteFunc(again, func(s result.Spread) bool {
		return !slices.ContainsFunc(record.Spread, func(saved result.Spread) bool { return saved.Figure == s.Figure })
	})
	if diff := cmp.Diff(record.Spread, again, cmpopts.EquateApprox(1e-9, 0)); diff != "" {
		t.Errorf("the rows no longer give the spread (-saved +computed):\n%s", diff)
	}
	var text, markdown, page strings.Builder
	d, err := Run(record, rows)
	if err != nil || Verbose(&text, record) != nil || d.Markdown(&markdown) != nil || d.HTML(&page) != nil {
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
