package main

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/transport"
)

const (
	certificateCheck = 2 * time.Second
	logPatience      = 5 * time.Second // at the end, with a log that nobody reads

	stallCheck = 250 * time.Millisecond
	// lastBytesPatience is how long connections may outlive the last request, when stopping.
	lastBytesPatience = 5 * time.Second
	crowdNotice       = 10 * time.Second
)

// run serves until ctx ends, drains, and seals. The admin port answers to the last.
func (j *captureJob) run(ctx context.Context, proxy *capture.Proxy) error {
	ctx, drain := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	helpers.Go(func() { j.narrate(ctx) })
	defer waitAtMost(&helpers, logPatience)

	clientSeats, operatorSeats := transport.Seats()
	if j.admin != nil {
		admin := newServer(proxy.Admin(ctx.Done()))
		defer admin.Close()
		door := transport.NewDoorman(j.admin, admin, operatorSeats, func(bool) {})
		helpers.Go(func() {
			if err := admin.Serve(door); !errors.Is(err, http.ErrServerClosed) {
				j.Logger.Error("the admin port stopped; requests are still served", "error", err)
			}
		})
	}

	// The server does not wait for WebSockets, whose connections it has given away.
	var open sync.WaitGroup
	server := newServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		open.Add(1)
		defer open.Done()
		proxy.ServeHTTP(w, r)
	}))
	if j.certificate != nil {
		server.TLSConfig = j.certificate.Config()
		helpers.Go(func() { j.certificate.Follow(ctx, certificateCheck, j.Logger) })
	}
	var crowded atomic.Bool
	door := transport.NewDoorman(transport.QuickListener{Listener: j.traffic}, server, clientSeats, func(waiting bool) {
		crowded.Store(true)
		if waiting {
			proxy.HangUpStalled()
		}
	})
	helpers.Go(func() { j.watch(ctx, &crowded, clientSeats) })
	served := make(chan struct{})
	helpers.Go(func() { hurry(ctx, served, server, proxy) })

	err := serveOn(ctx, door, server)
	close(served)
	drain()
	err = cmp.Or(proxy.Close(), err)
	open.Wait()
	return err
}

// hurry keeps clients that have stalled from holding up the shutdown that ctx begins.
func hurry(ctx context.Context, served <-chan struct{}, server *http.Server, proxy *capture.Proxy) {
	<-ctx.Done()
	for busy := time.Now(); time.Since(busy) < lastBytesPatience; {
		select {
		case <-served:
			return
		case <-time.After(stallCheck):
		}
		if proxy.HangUpStalled() > 0 {
			busy = time.Now()
		}
	}
	_ = server.Close()
}

// watch logs what must not wait for the log: a lack of seats, and hangups.
func (j *captureJob) watch(ctx context.Context, crowded *atomic.Bool, seats int) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP) // for good: the files are sealed after ctx has ended
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	var warned time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			j.Logger.Info("SIGHUP changes nothing; to stop, send SIGTERM")
		case <-tick.C:
			if time.Since(warned) > crowdNotice && crowded.Swap(false) {
				warned = time.Now()
				j.Logger.Warn("too many open files: idle connections are closed to let new clients in; raise the limit (ulimit -n)", "connections", seats)
			}
		}
	}
}

func waitAtMost(group *sync.WaitGroup, limit time.Duration) {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(limit):
	}
}
