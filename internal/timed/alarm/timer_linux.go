package alarm

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// preciseTimer is a timerfd that is read through Go's poller.
type preciseTimer struct {
	fd    int
	file  *os.File
	ticks [8]byte
}

func newPreciseTimer() *preciseTimer {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil
	}
	return &preciseTimer{fd: fd, file: os.NewFile(uintptr(fd), "timerfd")}
}

// wait also sets a deadline, because a busy process looks at Go's timers between
// any two goroutines, and at the poller only when it has run out of work.
func (t *preciseTimer) wait(due time.Time) {
	// Zero would switch the timer off. Setting it forgets an expiry that was not read.
	left := unix.ItimerSpec{Value: unix.NsecToTimespec(max(1, time.Until(due).Nanoseconds()))}
	if unix.TimerfdSettime(t.fd, 0, &left, nil) == nil && t.file.SetReadDeadline(due) == nil {
		_, _ = t.file.Read(t.ticks[:])
	}
}

func (t *preciseTimer) close() { _ = t.file.Close() }
