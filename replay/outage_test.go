package replay_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/capacity"
)

// failing answers the measured requests that down picks with a status. The baseline's ten come first.
func failing(status int, down func(n int64) bool) func(http.ResponseWriter, *http.Request) bool {
	var measured atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("X-Tokentape-Phase") != "measure" || !down(measured.Add(1)-10) {
			return false
		}
		w.WriteHeader(status)
		return true
	}
}

func TestAnOutageIsNotTakenForTheServersCapacity(t *testing.T) {
	for status, repeats := range map[int]int{500: 1, 502: 2, 503: 1} {
		class := fmt.Sprint("http_", status)
		onFakeClock(t, class+" for a moment", func(t *testing.T) {
			o := search(t, 20, failing(status, func(n int64) bool { return n == 5 || n == 6 }), "ttft.p95<1s")
			o.Steps = []float64{1}
			r := find(t, o)
			if s := r.Steps[0]; len(r.Steps) != 1 || s.Outcome != capacity.Passed || s.Repeated != 1 {
				t.Errorf("got %+v", r.Steps)
			}
			if want := "met an outage (failed requests: " + class; !strings.Contains(strings.Join(r.Warnings, "\n"), want) {
				t.Errorf("no %q in %q", want, r.Warnings)
			}
		})
		onFakeClock(t, class+" every time", func(t *testing.T) {
			o := search(t, 20, failing(status, func(n int64) bool { return n > 0 && n%3 == 0 }), "ttft.p95<1s")
			o.Steps = []float64{1}
			r := find(t, o)
			if s := r.Steps[0]; s.Outcome != capacity.Failed || s.Repeated != repeats || !strings.Contains(strings.Join(r.WhatFailed, ","), class) {
				t.Errorf("got %+v", s)
			}
		})
	}
}

func TestAFreezeIsNotTakenForTheServersCapacity(t *testing.T) {
	onFakeClock(t, "once", func(t *testing.T) {
		var thaw atomic.Int64
		freeze := failing(0, func(n int64) bool {
			if n == 5 {
				thaw.Store(time.Now().Add(5 * time.Second).UnixNano())
			}
			time.Sleep(time.Until(time.Unix(0, thaw.Load())))
			return false
		})
		o := search(t, 20, freeze, "ttft.p95<1s")
		o.Steps = []float64{1}
		r := find(t, o)
		if s := r.Steps[0]; s.Outcome != capacity.Passed || s.Repeated != 1 || !strings.Contains(strings.Join(r.Warnings, ""), "was silent for") {
			t.Errorf("got %+v, and %q", s, r.Warnings)
		}
	})
}
