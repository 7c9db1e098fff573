//go:build linux

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/tokentape/tokentape/internal/tools/bench/mock"
)

// sendBare replays a workload with net/http, from bodies made beforehand, and waits on a timerfd.
func sendBare(trace, target, out string) error {
	w, err := readWorkload(trace)
	if err != nil {
		return err
	}
	bodies := make([][]byte, len(w))
	for i, e := range w {
		bodies[i] = fmt.Appendf(nil, `{"model":%q,"prompt":%q,"max_tokens":%d,"stream":true,"stream_options":{"include_usage":true}}`,
			mock.Model, strings.Repeat(mock.Word, e.PromptTokens), e.MaxTokens)
	}
	fd, err := unix.TimerfdCreate(unix.CLOCK_REALTIME, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return err
	}
	timer := os.NewFile(uintptr(fd), "timer")
	defer timer.Close()

	client := &http.Client{Transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 4096}}
	timings := make([]timing, len(w))
	var sends errgroup.Group
	var ticks [8]byte
	began := time.Now()
	for i, e := range w {
		due := unix.ItimerSpec{Value: unix.NsecToTimespec(began.Add(e.due()).UnixNano())}
		if err = unix.TimerfdSettime(fd, unix.TFD_TIMER_ABSTIME, &due, nil); err == nil {
			_, err = timer.Read(ticks[:])
		}
		if err != nil {
			break
		}
		sends.Go(func() error { return timeStream(client, target, bodies[i], &timings[i]) })
	}
	if err := errors.Join(err, sends.Wait()); err != nil {
		return err
	}
	text, err := json.Marshal(timings)
	if err != nil {
		return err
	}
	return os.WriteFile(out, text, 0o666)
}

// timeStream reads the clock at each event. It looks into none but the usage, for the mock's number.
func timeStream(client *http.Client, target string, body []byte, t *timing) error {
	sent := time.Now()
	response, err := client.Post(target+"/v1/completions", "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for lines := bufio.NewReader(response.Body); ; {
		line, err := lines.ReadSlice('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if len(line) == 1 {
			continue
		}
		if t.Total = time.Since(sent); t.TTFT == 0 {
			t.TTFT = t.Total
		}
		if bytes.HasSuffix(line, []byte("}}\n")) {
			t.Number = int(gjson.GetBytes(line[len("data: "):], "usage.prompt_tokens").Int())
		}
	}
}
