package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/rogpeppe/go-internal/testscript"
	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/sim"
)

func TestMain(m *testing.M) {
	// These tests wait on other processes about as long as they work. The command line still wins.
	_ = flag.Set("test.parallel", strconv.Itoa(2*runtime.GOMAXPROCS(0)))
	testscript.Main(m, map[string]func(){"tokentape": main})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("..", "..", "testdata", "script"),
		Setup: func(env *testscript.Env) error {
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("AWS_EC2_METADATA_DISABLED", "true")
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			frozen, err := filepath.Abs(filepath.Join("..", "..", "testdata"))
			env.Setenv("FROZEN", frozen)
			return err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"simulator": startSimulator, "closedport": closedPort, "exits": exits, "json": checkJSON,
			"await": await, "parquet": printParquet,
		},
	})
}

// simulator VAR [CONFIG] serves a simulator until the script ends, and puts its
// URL in VAR. CONFIG is a sim.Config in JSON. The file VAR.log gets a line for each
// request: its phase, path, headers and body.
func startSimulator(ts *testscript.TestScript, _ bool, args []string) {
	cfg := sim.Config{Instant: true}
	if len(args) > 1 {
		ts.Check(json.Unmarshal([]byte(args[1]), &cfg))
	}
	simulator := sim.New(cfg)
	seen, err := os.OpenFile(ts.MkAbs(args[0]+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	ts.Check(err)
	ts.Defer(func() { seen.Close() })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintln(seen, r.Header.Get("X-Tokentape-Phase"), r.URL, r.Header, string(body))
		r.Body = io.NopCloser(bytes.NewReader(body))
		simulator.ServeHTTP(w, r)
	}))
	ts.Defer(server.Close)
	ts.Defer(simulator.Close)
	ts.Setenv(args[0], server.URL)
}

// closedport VAR puts in VAR a loopback address where nothing listens.
func closedPort(ts *testscript.TestScript, _ bool, args []string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ts.Check(err)
	ts.Setenv(args[0], listener.Addr().String())
	ts.Check(listener.Close())
}

// exits CODE ARGS... runs tokentape and checks its exit code. Codes 1 and 2 must
// come with one line on stderr and nothing on stdout.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	if exit, ok := errors.AsType[*exec.ExitError](ts.Exec("tokentape", args[1:]...)); ok {
		code = exit.ExitCode()
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
	said := importNotice.ReplaceAllString(ts.ReadFile("stderr"), "")
	if (code == exitFailed || code == exitUsage) && (strings.Count(said, "\n") != 1 || ts.ReadFile("stdout") != "") {
		ts.Fatalf("want one line on stderr and nothing on stdout")
	}
}

var importNotice = regexp.MustCompile(`(?m)^read .* as .*\n`)

// json FILE PATH VALUE checks the JSON at a gjson path; json FILE PATH LEAST MOST
// checks that a number is in a range.
func checkJSON(ts *testscript.TestScript, _ bool, args []string) {
	text := ts.ReadFile(args[0])
	if !json.Valid([]byte(text)) {
		ts.Fatalf("%s is not one JSON value", args[0])
	}
	got := gjson.Get(text, args[1]+"|@ugly")
	if len(args) == 3 {
		if got.Raw != args[2] {
			ts.Fatalf("%s is %s, want %s", args[1], got.Raw, args[2])
		}
	} else if got.Type != gjson.Number || got.Num < gjson.Parse(args[2]).Num || got.Num > gjson.Parse(args[3]).Num {
		ts.Fatalf("%s is %s, want %s to %s", args[1], got.Raw, args[2], args[3])
	}
}

// await FILE TEXT waits for a file to hold a text.
func await(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(30 * time.Second); !strings.Contains(ts.ReadFile(args[0]), args[1]); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("%s never held %q", args[0], args[1])
		}
	}
}

// parquet FILE prints a file's decoded rows.
func printParquet(ts *testscript.TestScript, _ bool, args []string) {
	reader := parquet.NewReader(strings.NewReader(ts.ReadFile(args[0])))
	defer reader.Close()
	rows := make([]parquet.Row, reader.NumRows())
	if n, err := reader.ReadRows(rows); n < len(rows) {
		ts.Fatalf("read %d of %d rows: %v", n, len(rows), err)
	}
	for _, row := range rows {
		fmt.Fprintln(ts.Stdout(), row)
	}
}
