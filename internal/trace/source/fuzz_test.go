package source

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/workload"
)

// Whatever is accepted must make a trace that can be planned, written and read again.
func checkImport(t *testing.T, text string, skipBad bool) {
	tr, err := OpenWith(t.Context(), []string{"-"}, strings.NewReader(text), Options{SkipBad: skipBad})
	if err != nil {
		return
	}
	defer tr.Close()
	loaded, err := workload.Load(t.Context(), tr)
	check(t, err)
	if reuse := loaded.Reuse(); reuse != nil && !(*reuse >= 0 && *reuse <= 1) {
		t.Errorf("reuse is %v", *reuse)
	}
	if again := open(t, bytes.NewReader(write(t, "-", recordsOf(t, tr)...)), "-"); again.Len() != tr.Len() {
		t.Errorf("%d of %d records came back", again.Len(), tr.Len())
	}
}

func addSamples(f *testing.F, tables bool) {
	for name := range sampleContents {
		if (filepath.Ext(name) == ".csv") == tables {
			f.Add(sample(f, name), false)
			f.Add(sample(f, name), true)
		}
	}
}

func FuzzImportJSON(f *testing.F) {
	addSamples(f, false)
	f.Add(gzipped(sample(f, "mooncake.jsonl")), false)
	f.Fuzz(checkImport)
}

func FuzzImportTable(f *testing.F) {
	addSamples(f, true)
	f.Add("sep=;\nTIMESTAMP;ContextTokens;GeneratedTokens\n14.03.2025 3:04:05,25 PM;1.250;17,0", false)
	f.Add("timestamp,input_length,output_length,hash_ids\n0,600,1,\"[1,2]\"\n", true)
	f.Fuzz(checkImport)
}
