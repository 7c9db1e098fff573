package metric

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/replay/result"
)

func TestTheTableAndTheSummaryAgree(t *testing.T) {
	var summary result.Summary
	unclaimed := map[*result.Distribution]string{} // to its JSON key
	for _, field := range reflect.VisibleFields(reflect.TypeOf(summary)) {
		pointer := reflect.ValueOf(&summary).Elem().FieldByIndex(field.Index).Addr().Interface()
		if d, ok := pointer.(*result.Distribution); ok {
			unclaimed[d] = field.Tag.Get("json")
		}
	}
	for _, m := range All {
		if (m.InLatency == nil) == (m.inSummary == nil) {
			t.Fatalf("%s needs exactly one of InLatency and inSummary", m.Name)
		}
		key, free := unclaimed[m.In(&summary)]
		if !free {
			t.Errorf("%s has the field of another metric", m.Name)
		} else if key != m.Key() {
			t.Errorf("%s has the field with the key %s, want %s", m.Name, key, m.Key())
		}
		delete(unclaimed, m.In(&summary))
	}
	for _, key := range unclaimed {
		t.Errorf("the summary has %s, which no metric of All fills in", key)
	}
}

func TestNoEntryContradictsItself(t *testing.T) {
	name := regexp.MustCompile(`^[a-z0-9_]+$`)
	for _, m := range All {
		byMarker := m.InLatency != nil
		for fault, has := range map[string]bool{
			"needs a lower-case name of its own":          !name.MatchString(m.Name) || ByName(m.Name) != m,
			"needs a label and a unit":                    m.Label == "" || m.Unit == nil,
			"needs exactly one of Read and PerGap":        (m.Read != nil) == m.PerGap,
			"is PerGap, so needs NeedsGaps and InLatency": m.PerGap && (!m.NeedsGaps || !byMarker),
			"is PerGap, and too large to be Main":         m.PerGap && m.Main,
			"is shown by marker, so needs InLatency":      (m.ListedByMarker || m.Main) && !byMarker,
			"is OfAllSent, but Latency is of completed":   m.OfAllSent && byMarker,
		} {
			if has {
				t.Errorf("%s %s", m.Name, fault)
			}
		}
		for _, statistic := range slices.Concat(m.Compared, m.ComparedByMarker) {
			if _, ok := stats.ParseStatistic(statistic); !ok {
				t.Errorf("%s is compared at %q, which is no statistic", m.Name, statistic)
			}
		}
	}
}

// Without NeedsGaps, such a metric would be read from rows that lack them, and be silently wrong.
func TestAMetricThatReadsGapsSaysSo(t *testing.T) {
	without := result.Row{
		Result: result.Completed, Stream: true, Sent: new(2.0), Wait: new(1.0),
		TTFT: new(100.0), FirstAnswer: new(110.0), TPOT: new(20.0), E2E: new(160.0),
		PromptTokens: new(50), OutputTokens: new(4), CachedTokens: new(16),
	}
	with := without
	with.Gaps = []float32{10, 15, 35}
	for _, m := range All {
		reads := !slices.Equal(m.Append(nil, &with), m.Append(nil, &without))
		if reads && !m.NeedsGaps {
			t.Errorf("%s reads the gaps, and lacks NeedsGaps", m.Name)
		}
	}
}

func TestTheManualDefinesEveryMetric(t *testing.T) {
	page, err := os.ReadFile(filepath.Join("..", "..", "docs", "results.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range All {
		if !strings.Contains(string(page), "`"+m.Key()+"`") {
			t.Errorf("docs/results.md does not define %s", m.Key())
		}
	}
}
