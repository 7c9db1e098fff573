package schedule

import (
	"strings"
	"testing"
	"time"
)

func TestRealTimesBecomeOffsets(t *testing.T) {
	start := time.Date(2026, 3, 31, 23, 0, 3, 0, time.UTC)
	short, long := span{start, start.Add(2 * time.Hour)}, span{start, start.Add(50 * time.Hour)}
	for _, c := range []struct {
		span
		from, to, want string
	}{
		{short, "23:10:03", "23:20:03", "10m0s 20m0s"},
		{short, "23:50:03", "0:10:03", "50m0s 1h10m0s"},
		{short, "23:00", "02:00:03", "0s 3h0m0s"},
		{short, "01:10:03+02:00", "11:20:03 pm", "10m0s 20m0s"},
		{short, "2026-03-31 23:10:03.5 UTC", "2026-04-01", "10m0.5s 59m57s"},
		{short, "2026-03-31T18:10:03-0500", "", "10m0s 0s"},
		{long, "2026-04-01T22:00:03Z", "02:00:03", "23h0m0s 27h0m0s"},
		{long, "14:00", "", "comes on 2 days"},
		{short, "23:30", "23:10", "--to must be later than --from"},
		{short, "03:00", "", "is not in the trace: the trace runs from 2026-03-31 23:00:03"},
		{short, "2026-04-02", "", "is after the last request"},
		{short, "22:55", "", "0s 0s"},
		{short, "00:00:03", "18:00:03", "1h0m0s 19h0m0s"},
		{short, "02:00", "00:00:03", "0s 1h0m0s"},
		{short, "14:00", "15:00", "is before the first request"},
		{short, "", "22:00", "is not in the trace"},
		{short, "31/03/2026 23:10", "", "give the time since"},
	} {
		f, err := c.resolve(Filter{FromTime: c.from, ToTime: c.to})
		got := f.From.String() + " " + f.To.String()
		if err != nil {
			got = err.Error()
		}
		if got != c.want && (err == nil || !strings.Contains(got, c.want)) {
			t.Errorf("from %q to %q gives %s, want %s", c.from, c.to, got, c.want)
		}
	}
}
