package source

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/trace/source/foreign"
	"github.com/tokentape/tokentape/internal/workload"
)

// Whatever is accepted must make a trace that can be planned, written and read again.
func checkImport(t *testing.T, text string, skipBad bool) {
	checkImportWith(t, text, Options{SkipBad: skipBad})
}

func checkImportWith(t *testing.T, text string, options Options) {
	tr, err := OpenWith(t.Context(), []string{"-"}, strings.NewReader(text), options)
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

func FuzzImportColumns(f *testing.F) {
	f.Add(sample(f, "gateway_log.csv"), gatewayColumns)
	f.Add(nestedLog, nestedColumns)
	f.Add(sample(f, "messages.jsonl"), "messages")
	f.Add(`{"t":1767225600123,"q":"Name a river.","b":{"prompt":"a"}}`, "arrival=t,body=b")
	f.Fuzz(func(t *testing.T, text, columns string) {
		if options, err := (foreign.Flags{Columns: columns}).Options(); err == nil {
			checkImportWith(t, text, options)
		}
	})
}

func FuzzImportParquet(f *testing.F) {
	f.Add(parquetLog(f))
	f.Fuzz(func(t *testing.T, file string) { checkImportWith(t, file, byColumns(t, nestedColumns)) })
}
