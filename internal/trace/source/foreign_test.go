package source

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/workload"
)

var samples, _ = filepath.Abs("../../../testdata/import")

func sample(t testing.TB, name string) string {
	text, err := os.ReadFile(filepath.Join(samples, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func recordsOf(t *testing.T, tr *Trace) []*format.Record {
	t.Helper()
	records := make([]*format.Record, tr.Len())
	for i := range records {
		var err error
		records[i], err = tr.At(i)
		check(t, err)
	}
	return records
}

func imported(t *testing.T, text string, options Options) ([]*format.Record, error) {
	t.Helper()
	tr, err := OpenWith(t.Context(), []string{"-"}, strings.NewReader(text), options)
	if err != nil {
		return nil, err
	}
	defer tr.Close()
	return recordsOf(t, tr), nil
}

// outline gives each request's offset, counts and session, and its block size if it has one.
func outline(records []*format.Record) string {
	known := func(n *int) any {
		if n == nil {
			return "?"
		}
		return *n
	}
	var parts []string
	sessions := map[string]string{"": "-"}
	for _, r := range records {
		if sessions[r.Session] == "" {
			sessions[r.Session] = string(rune('A' + len(sessions) - 1))
		}
		part := fmt.Sprint(time.Duration(r.Arrival-records[0].Arrival)*time.Microsecond, " ", known(r.PromptTokens), "/", known(r.OutputTokens), " ", sessions[r.Session])
		if r.Prefix != nil {
			part += fmt.Sprint(" ", len(r.Prefix.IDs), "x", r.Prefix.BlockSize)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}

var sampleContents = map[string]struct {
	clock, outline string
	reused         int // -1 if it is not a matter of ids
}{
	"mooncake.jsonl":           {"relative", "0s 1025/20 - 3x512, 1.5s 700/8 - 2x512, 4.25s 1800/31 - 4x512", 512 + 1024},
	"bailian.jsonl":            {"relative", "0s 40/5 A 3x16, 1.25s 33/7 B 3x16, 8.875s 64/9 A 4x16", 32},
	"weka.json":                {"relative", "0s 150/12 A 2x64, 10.5s 130/6 B 2x64, 20s 200/10 A 3x64", 64 + 128},
	"dynamo.jsonl":             {"utc", "0s 100/9 A 2x64, 2s 140/4 A 3x64", 64},
	"litellm.jsonl":            {"utc", "0s 12/3 -, 2.75s 30/6 -", -1},
	"litellm_spend.json":       {"utc", "0s 600/10 - 2x512, 3.5s 1400/20 - 2x512", 512},
	"azure.csv":                {"utc", "0s 1250/17 -, 999.6ms 96/240 -, 3.2496s 3000/5 -", -1},
	"burstgpt.csv":             {"relative", "0s 1200/45 A, 7s 80/0 -, 30s 1320/60 A", -1},
	"sharegpt.json":            {"none", "0s ?/? A, 2µs ?/? B, 64µs ?/? A", -1},
	"openai_batch.jsonl":       {"none", "0s ?/? -, 1µs ?/? -, 2µs ?/? -", -1},
	"messages.jsonl":           {"none", "0s ?/? A, 1µs 31/4 -, 64µs ?/? A", -1},
	"otel.jsonl":               {"utc", "0s 14/3 A, 1s 200/20 -, 2.5s 30/4 A", -1},
	"otel_flat.json":           {"utc", "0s 13/3 A, 4.25s 28/5 A", -1},
	"langfuse.jsonl":           {"utc", "0s 14/4 -, 2.75s 500/50 -", -1},
	"aiperf_single_turn.jsonl": {"relative", "0s ?/7 -, 1.5s ?/11 -", -1},
	"aiperf_multi_turn.jsonl":  {"relative", "0s ?/5 A, 500ms ?/3 B, 2s ?/6 A", -1},
	"aiperf_mooncake.jsonl":    {"relative", "0s ?/5 A, 250ms 600/? - 2x512, 1s ?/6 A", -1},
	"vllm_custom.jsonl":        {"none", "0s ?/12 -, 1µs ?/4 -", -1},
}

func TestEachFormatIsRead(t *testing.T) {
	for name, want := range sampleContents {
		t.Run(name, func(t *testing.T) {
			tr := open(t, strings.NewReader(sample(t, name)), filepath.Join(samples, name), "-")
			records := recordsOf(t, tr)
			if got := outline(records); got != want.outline || records[0].Clock != want.clock {
				t.Errorf("got %s on the clock %s\nwant %s", got, records[0].Clock, want.outline)
			}
			loaded, err := workload.Load(t.Context(), tr)
			check(t, err)
			tokens := 0
			for r := range loaded.All() {
				if tokens += r.PromptTokens; r.Skip != "" {
					t.Errorf("a request is skipped: %s", r.Skip)
				}
			}
			if want.reused >= 0 && *loaded.Reuse() != float64(want.reused)/float64(tokens) {
				t.Errorf("reuse is %v of %d tokens, want %d", *loaded.Reuse(), tokens, want.reused)
			}

			converted := write(t, "-", records...)
			if bytes.Contains(converted, []byte("secret")) || bytes.Contains(converted, []byte("184467440737095516")) {
				t.Errorf("an identifier is in the clear:\n%s", converted)
			}
			again := open(t, bytes.NewReader(converted), "-", filepath.Join(samples, name))
			if !reflect.DeepEqual(recordsOf(t, again), records) {
				t.Error("the converted trace holds other records")
			}
		})
	}
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

func TestSavingAFileDifferentlyChangesNothing(t *testing.T) {
	compressor, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
	check(t, err)
	for name := range sampleContents {
		text := sample(t, name)
		want, err := imported(t, text, Options{})
		check(t, err)
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		check(t, err)
		for how, saved := range map[string]string{
			"mark and CRLF": "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"),
			"CR":            strings.ReplaceAll(text, "\n", "\r"),
			"blank lines":   "\n" + strings.ReplaceAll(text, "\n", "\n \n"),
			"no last end":   strings.TrimSpace(text),
			"comment":       "# from the March export\n```\n" + text + "```\n",
			"UTF-16":        utf16,
			"gzip":          gzipped(text),
			"zstd":          string(compressor.EncodeAll([]byte(text), nil)),
		} {
			if got, err := imported(t, saved, Options{}); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s, %s: got %s, %v", name, how, outline(got), err)
			}
		}
	}
}

func TestTablesAsSpreadsheetsSaveThem(t *testing.T) {
	const header = "TIMESTAMP,ContextTokens,GeneratedTokens\n"
	arrival := time.Date(2025, 3, 14, 15, 4, 5, 250e6, time.UTC).UnixMicro()
	tables := []string{
		"sep=;\nRequests, by hour\n;;\nTimestamp; Context Tokens ;generated_tokens;\n14.03.2025 15:04:05,25;1.250;17,0;\n;;;\n",
		"GENERATEDTOKENS\tnote\ttimestamp\tcontexttokens\n17\t\t2025-03-14T15:04:05.25Z\t1 250\n",
		header + "\uFEFF" + header + `"2025-03-14 15:04:05.25", "1,250", "1.7e1"`,
	}
	for _, date := range []string{
		"2025-03-14 16:04:05.25+01:00", "2025/3/14 15:04:05.25 UTC", "3/14/2025 3:04:05.25 PM", "14/03/25 15:04:05.25",
		"14-Mar-25 15:04:05.25", `"Friday, March 14, 2025 10:04:05.25 -0500"`,
	} {
		tables = append(tables, header+date+",1250,17")
	}
	for _, table := range tables {
		got, err := imported(t, table, Options{})
		if err != nil || outline(got) != "0s 1250/17 -" || got[0].Arrival != arrival {
			t.Errorf("%q: got %s, %v", table, outline(got), err)
		}
	}
}

func hashRow(timestamp string, tokens int, ids string) string {
	return fmt.Sprintf(`{"timestamp":%s,"input_length":%d,"output_length":1,"hash_ids":[%s]}`+"\n", timestamp, tokens, ids)
}

func TestWhatIsAmbiguousNeedsAnOption(t *testing.T) {
	const azure = "TIMESTAMP,ContextTokens,GeneratedTokens\n"
	subagent := `{"block_size":64,"requests":[{"t":0,"in":1,"out":1},{"t":5,"type":"subagent","requests":[{"t":7,"in":2,"out":1}]}]}`
	for _, c := range []struct {
		text, place, flag string
		options           Options
		want              string
	}{
		{hashRow("0", 9, "1") + hashRow("1.5", 9, "1"), "line 2", "--time-unit", Options{TimeUnit: time.Second}, "0s 9/1 - 1x512, 1.5s 9/1 - 1x512"},
		{`{"timestamp":7,"input_length":9,"output_length":1}`, "line 1", "--time-unit", Options{TimeUnit: time.Second}, "0s 9/1 -"},
		{
			hashRow("1767225600000000999", 9, "") + hashRow("1767225600002700000", 9, ""), "line 1", "--time-unit",
			Options{TimeUnit: time.Nanosecond}, "0s 9/1 -, 2.7ms 9/1 -",
		},
		{"\n" + hashRow("0", 600, "1"), "line 2", "--hash-block-size", Options{HashBlockSize: 1024}, "0s 600/1 - 1x1024"},
		{hashRow("0", 150, "1,2") + hashRow("0", 64, "1") + hashRow("0", 127, "1") + hashRow("0", 200, "1,2,3"), "line 4", "--hash-block-size", Options{HashBlockSize: 64}, "0s 150/1 - 2x64, 0s 64/1 - 1x64, 0s 127/1 - 1x64, 0s 200/1 - 3x64"},
		{azure + "1/1/2025 0:00:00,1,1\n1/2/2025 0:00:00,1,1", "line 3", "--date-order", Options{DateOrder: "dmy"}, "0s 1/1 -, 744h0m0s 1/1 -"},
		{azure + "1/1/2025 0:00:00,1,1\n1/2/2025 0:00:00,1,1", "line 3", "--date-order", Options{DateOrder: "mdy"}, "0s 1/1 -, 24h0m0s 1/1 -"},
		{azure + "45730.5,1,1", "line 2", "day number", Options{TimeUnit: time.Second}, "0s 1/1 -"},
		{"Timestamp;Request tokens;Response tokens\n0;1;1\n1.500;2.000;1", "line 3", "--decimal-mark", Options{DecimalMark: ","}, "0s 1/1 -, 25m0s 2000/1 -"},
		{"Timestamp;Request tokens;Response tokens\n0;1;1\n1.500;2.000;1", "line 3", "--decimal-mark", Options{DecimalMark: "."}, "0s 1/1 -, 1.5s 2/1 -"},
		{subagent, "line 1", "--nested-times", Options{NestedTimes: "relative"}, "0s 1/1 A, 12s 2/1 B"},
		{subagent, "line 1", "--nested-times", Options{NestedTimes: "absolute"}, "0s 1/1 A, 7s 2/1 B"},
	} {
		_, err := imported(t, c.text, Options{})
		wantError(t, err, "standard input: "+c.place+":", c.flag)
		if got, err := imported(t, c.text, c.options); err != nil || outline(got) != c.want {
			t.Errorf("%q: got %s, %v; want %s", c.text, outline(got), err, c.want)
		}
	}
}

func TestBlockSizeFollowsFromTheRows(t *testing.T) {
	tr := open(t, strings.NewReader(hashRow("0", 1025, strings.Repeat("1,", 64)+"1")), "-")
	if got := outline(recordsOf(t, tr)); got != "0s 1025/1 - 65x16" || !strings.Contains(tr.Warnings()[0], "blocks of 16") {
		t.Errorf("got %s, with %q", got, tr.Warnings())
	}
}

func TestDamagedFilesNameThePlaceAndQuoteNothing(t *testing.T) {
	good := hashRow("0", 1025, "1,2,3")
	for text, want := range map[string]string{
		good + `{"input_length":9,"output_length":1,"hash_ids":[1]}`:     `line 2: "timestamp" is missing`,
		good + "\n" + hashRow("0", 1025, "1,2"):                          "line 3: 1025 tokens in blocks of 512 need 3 hash_ids, not 2",
		good + hashRow("0", -4, "1"):                                     `line 2: "input_length" must be a whole number`,
		good + hashRow("0", 4, `"secret"`):                               `line 2: "hash_ids" must be a list`,
		hashRow("NaN", 4, "1"):                                           "line 1: not valid JSON",
		"{\"prompt\":\"a\"}\n{\"prompt\":\"secret\"\n{\"prompt\":\"b\"}": "line 3: not valid JSON, in the row that begins at line 2",
		"{\"prompt\":\"secr\xe9t\"}":                                     "UTF-8",
		`[{"conversations":[]},{"conversations":[{"from":"secret"}]}]`:   `line 1 (item 2): "conversations[0].from"`,
		"TIMESTAMP,ContextTokens\n2025-03-14 00:00:00,1":                 `line 2: "GeneratedTokens" is missing`,
		"Timestamp,Request tokens,Response tokens\n1,1,250,7":            "line 2: the row has more cells",
		"Timestamp,Request tokens,Request tokens\n1,1,2":                 "line 1: two columns",
		"Timestamp,Request tokens,Response tokens\n":                     "no records",
		`{"startTime":1,"call_type":"completion","metadata":"{secret"}`:  `"metadata" is not valid JSON`,
	} {
		_, err := imported(t, text, Options{})
		if wantError(t, err, want); err != nil && strings.Contains(err.Error(), "secr") {
			t.Errorf("the error quotes the file: %v", err)
		}
	}
}

func TestFoldersOfOtherToolsFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	reuse := func(tr *Trace) float64 {
		loaded, err := workload.Load(t.Context(), tr)
		check(t, err)
		return *loaded.Reuse()
	}

	// A log's segments share prefixes, and may overlap or end early.
	lines := strings.SplitAfter(sample(t, "dynamo.jsonl"), "\n")
	writeText(t, "log/a.000000.jsonl.gz", gzipped(lines[0]+lines[1]))
	writeText(t, "log/a.000001.jsonl.gz", gzipped(lines[1]+lines[2]+lines[2][:40]))
	tr := open(t, nil, "log")
	if !reflect.DeepEqual(recordsOf(t, tr), recordsOf(t, open(t, nil, filepath.Join(samples, "dynamo.jsonl")))) || !strings.Contains(tr.Warnings()[0], "cut short at line 3") {
		t.Errorf("got %s, with %q", outline(recordsOf(t, tr)), tr.Warnings())
	}

	// Equal ids in different files are unrelated, unless a file says otherwise.
	for scope, reused := range map[string]float64{"local": 2 * 192, "global": 192 + 448} {
		text := strings.Replace(sample(t, "weka.json"), "local", scope, 1)
		writeText(t, scope+"/a.json", text)
		writeText(t, scope+"/b.json", strings.Replace(text, "session-a", "session-b", 1))
		if got := reuse(open(t, nil, scope)); got != reused/960 {
			t.Errorf("%s ids: %v tokens are reused, want %v", scope, got*960, reused)
		}
	}
	writeText(t, "local/c.json", sample(t, "weka.json")[:300])
	_, err := Open(t.Context(), []string{"local"}, nil)
	wantError(t, err, "c.json", "cut short")

	writeText(t, "batch/in.jsonl", sample(t, "openai_batch.jsonl"))
	writeText(t, "batch/out.jsonl", `{"custom_id":"three","response":{"body":{"usage":{"prompt_tokens":4,"completion_tokens":5}}}}`)
	if got := outline(recordsOf(t, open(t, nil, "batch"))); got != "0s ?/? -, 1µs ?/? -, 2µs 4/5 -" {
		t.Errorf("a batch with its results: %s", got)
	}
	writeText(t, "batch/other.jsonl", `{"custom_id":"three","url":"/v1/completions","body":{"prompt":"b"}}`)
	if tr := open(t, nil, "batch"); strings.Contains(outline(recordsOf(t, tr)), "4/5") || !strings.Contains(fmt.Sprint(tr.Warnings()), "1 batch results are not used") {
		t.Errorf("a result was joined to one of two requests: %q", tr.Warnings())
	}
}

func TestOurOwnTraceInGzip(t *testing.T) {
	wantIDs(t, open(t, strings.NewReader(gzipped(string(write(t, "-", request(1, 0), request(2, 1))))), "-"), 1, 2)
}
