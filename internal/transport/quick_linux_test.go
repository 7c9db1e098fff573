//go:build amd64 || arm64

package transport

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// A variant says which of a connection's calls bypass package net.
type variant struct {
	name                  string
	quickRead, quickWrite bool
}

// The first is what the others are compared with. So is the second, to show the noise.
var variants = []variant{{"net", false, false}, {"net-again", false, false}, {"read", true, false}, {"write", false, true}, {"both", true, true}}

const (
	streamsPerVariant = 100
	chunkSize         = 200
	turnTime          = 50 * time.Millisecond
	senderEnv         = "TOKENTAPE_TEST_SENDER"
)

// BenchmarkSocketCalls gives the CPU time of each variant as a share of package
// net's, for chunks that are only read, as replay does, or also written, as
// capture does. The variants take turns, and the figure is the median of the
// rounds. The chunks come from another process, whose calls would otherwise wake
// this one's monitor thread.
func BenchmarkSocketCalls(b *testing.B) {
	if address := os.Getenv(senderEnv); address != "" {
		sendChunks(b, address)
		return
	}
	for _, work := range []string{"receive", "relay"} {
		for _, rate := range []int{2000, 20000} {
			b.Run(fmt.Sprintf("%s/%d-a-second", work, rate), func(b *testing.B) { compareVariants(b, work == "relay", rate) })
		}
	}
}

func compareVariants(b *testing.B, relay bool, rate int) {
	r := startReceiver(b, relay)
	chunks := rate / int(time.Second/turnTime)
	var plain []float64
	ratios := make([][]float64, len(variants))
	for round := 0; b.Loop(); round++ {
		costs := make([]float64, len(variants))
		for turn := range variants {
			i := (round + turn) % len(variants)
			costs[i] = float64(r.turn(b, i, chunks).Nanoseconds()) / float64(chunks)
		}
		plain = append(plain, costs[0])
		for i, cost := range costs {
			ratios[i] = append(ratios[i], cost/costs[0])
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(plain), "net-cpu-ns/chunk")
	for i := 1; i < len(variants); i++ {
		b.ReportMetric(median(ratios[i]), variants[i].name+"/net")
	}
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

// A receiver holds this process's end of every stream.
type receiver struct {
	orders   io.Writer // to the sender
	awaited  atomic.Int64
	turnDone chan struct{}
}

func startReceiver(b *testing.B, relay bool) *receiver {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(err)
	defer listener.Close()
	check(listener.SetDeadline(time.Now().Add(time.Minute)))

	sender := exec.CommandContext(b.Context(), os.Args[0], "-test.run=^$", "-test.bench=^BenchmarkSocketCalls$", "-test.cpu=1")
	sender.Env = append(os.Environ(), senderEnv+"="+listener.Addr().String())
	orders, err := sender.StdinPipe()
	check(err)
	check(sender.Start())
	var streams sync.WaitGroup
	b.Cleanup(func() {
		_ = sender.Wait() // it is killed, which ends the streams
		streams.Wait()
	})

	r := &receiver{orders: orders, turnDone: make(chan struct{}, 1)}
	for _, v := range variants {
		for range streamsPerVariant {
			c, err := listener.Accept()
			check(err)
			streams.Go(func() { r.follow(c, v, relay) })
		}
	}
	return r
}

func (r *receiver) follow(c net.Conn, v variant, relay bool) {
	defer c.Close()
	from, to := c, c
	if v.quickRead {
		from = quicken(c)
	}
	if v.quickWrite {
		to = quicken(c)
	}
	buf := make([]byte, 4<<10)
	for {
		n, err := from.Read(buf)
		if err == nil && relay {
			_, err = to.Write(buf[:n])
		}
		if err != nil {
			return
		}
		if r.awaited.Add(int64(-n)) == 0 {
			r.turnDone <- struct{}{}
		}
	}
}

// turn returns this process's CPU time for some chunks on one variant's streams.
func (r *receiver) turn(b *testing.B, variant, chunks int) time.Duration {
	r.awaited.Store(int64(chunks * chunkSize))
	before := cpuTime()
	fmt.Fprintln(r.orders, variant, chunks)
	select {
	case <-r.turnDone:
	case <-time.After(time.Minute):
		b.Fatal("the chunks did not arrive")
	}
	return cpuTime() - before
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a bad address
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// sendChunks is the other process. It spreads each turn's chunks evenly over turnTime.
func sendChunks(b *testing.B, address string) {
	conns := make([]net.Conn, len(variants)*streamsPerVariant)
	for i := range conns {
		c, err := net.Dial("tcp", address)
		if err != nil {
			b.Fatal(err)
		}
		defer c.Close()
		go func() { _, _ = io.Copy(io.Discard, c) }()
		conns[i] = c
	}
	chunk := make([]byte, chunkSize)
	for {
		var variant, chunks int
		if _, err := fmt.Scanln(&variant, &chunks); err != nil {
			return
		}
		began := time.Now()
		for i := range chunks {
			// Go's own timers are good to a millisecond only.
			if wait := turnTime*time.Duration(i)/time.Duration(chunks) - time.Since(began); wait > 0 {
				_ = syscall.Nanosleep(new(syscall.NsecToTimespec(wait.Nanoseconds())), nil)
			}
			if _, err := conns[variant*streamsPerVariant+i%streamsPerVariant].Write(chunk); err != nil {
				return
			}
		}
	}
}
