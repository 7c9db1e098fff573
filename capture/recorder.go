package capture

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tokentape/tokentape/format"
)

const (
	maxQueued      = 8192
	maxQueuedBytes = 256 << 20

	// After this wait, or with a quarter of the queue in use, the recorder is behind.
	maxWait = 5 * time.Second

	flushInterval = 400 * time.Millisecond
	maxBatchBytes = 8 << 20
)

// Why records were dropped, as gap records give it.
const (
	dropQueueFull  = "queue_full"
	dropWriteError = "write_error"
	dropPanic      = "panic"
)

// A recorder takes observations without ever blocking, and has one worker
// sanitize and store them. Each ends up as a record or in a gap's count.
type recorder struct {
	notices *notices
	queue   chan *observation
	done    chan struct{}

	mu          sync.Mutex
	room        int // bytes left in the queue
	served      int
	written     int64
	dropped     map[string]int64
	unaccounted map[string]format.Gap // drops that no file holds yet, by reason

	// The worker's own, until done is closed.
	scribe     *scribe
	files      *fileSet
	batch      []*format.Record
	batchBytes int
}

func newRecorder(scribe *scribe, files *fileSet, notices *notices) *recorder {
	r := &recorder{
		notices:     notices,
		queue:       make(chan *observation, maxQueued),
		done:        make(chan struct{}),
		room:        maxQueuedBytes,
		unaccounted: map[string]format.Gap{},
		dropped:     map[string]int64{},
		scribe:      scribe,
		files:       files,
	}
	go r.work()
	return r
}

// recorderStats is the recorder's state at one moment.
type recorderStats struct {
	Written, Segments   int64 // requests stored, and segments sealed
	Queued, QueuedBytes int64
	DiskBytes           int64 // of all segments in the folder
	FellBack            int64 // stored as shape in redact mode
	Dropped             map[string]int64
}

// stats is safe from any goroutine, and never waits for the disk.
func (r *recorder) stats() recorderStats {
	r.mu.Lock()
	defer r.mu.Unlock()
	return recorderStats{
		Written: r.written, Queued: int64(len(r.queue)), QueuedBytes: int64(maxQueuedBytes - r.room),
		Dropped: maps.Clone(r.dropped),
	}
}

func (r *recorder) submit(o *observation) {
	reason := dropPanic
	o.submitted = time.Now()
	r.mu.Lock()
	r.served++
	if !o.panicked {
		reason = dropQueueFull
		if size := o.size(); size <= r.room {
			select {
			case r.queue <- o:
				r.room -= size
				r.mu.Unlock()
				return
			default:
			}
		}
	}
	r.mu.Unlock()
	r.drop(single(reason, o.arrival))
}

func (r *recorder) drop(gap format.Gap) {
	r.mu.Lock()
	r.unaccounted[gap.Reason] = merge(r.unaccounted[gap.Reason], gap)
	r.dropped[gap.Reason] += int64(gap.Count)
	r.mu.Unlock()
	r.notices.often("dropping records (" + gap.Reason + "); requests are still served")
}

func (r *recorder) work() {
	defer close(r.done)
	tick := time.NewTicker(flushInterval)
	defer tick.Stop()
	for {
		select {
		case o, open := <-r.queue:
			if !open {
				r.flush()
				return
			}
			r.take(o)
		case <-tick.C:
			r.flush()
		}
	}
}

func (r *recorder) take(o *observation) {
	size := o.size()
	r.mu.Lock()
	behind := maxQueuedBytes-r.room-size > maxQueuedBytes/4 || len(r.queue) > maxQueued/4 || time.Since(o.submitted) > maxWait
	r.mu.Unlock()
	var record *format.Record
	ok := survives(func() { record = r.scribe.request(o, behind) })
	r.mu.Lock()
	r.room += size
	r.mu.Unlock()
	if !ok {
		r.drop(single(dropPanic, o.arrival))
		return
	}
	r.batch = append(r.batch, record)
	if r.batchBytes += 1<<10 + len(record.Body) + len(record.Reply); r.batchBytes >= maxBatchBytes {
		r.flush()
	}
}

func (r *recorder) flush() {
	r.mu.Lock()
	gaps := r.unaccounted
	r.unaccounted = map[string]format.Gap{}
	r.mu.Unlock()
	for _, reason := range slices.Sorted(maps.Keys(gaps)) {
		r.batch = append(r.batch, r.scribe.gap(gaps[reason]))
	}
	if len(r.batch) == 0 {
		return
	}
	lost, err := r.files.store(r.batch)
	r.batch, r.batchBytes = nil, 0
	if err != nil {
		r.notices.often("cannot write the trace", "error", err)
	}
	for _, gap := range lost {
		r.drop(gap)
	}
}

// close must follow the last submit.
func (r *recorder) close() error {
	close(r.queue)
	<-r.done
	r.flush() // a failure of the worker's last flush has left a gap to store
	err := r.files.seal()
	if err == nil && len(r.unaccounted) > 0 {
		err = fmt.Errorf("the trace is incomplete and does not say so: %w", r.files.journal.failure)
	}
	return err
}

func (r *recorder) summarize(log *slog.Logger) {
	written := 0
	for _, out := range r.files.outputs() {
		for _, file := range out.finished {
			log.Info("wrote trace", "records", file.requests, "file", file.path)
			if out == r.files.journal {
				written += file.requests
			}
		}
	}
	if s := r.scribe; s.shape != nil {
		log.Info("fell back to shape", "behind", s.late, "unredactable", s.unredactable)
	}
	log.Info("capture closed", "served", r.served, "written", written, "dropped", r.served-written)
}

func single(reason string, arrival int64) format.Gap {
	return format.Gap{Reason: reason, Count: 1, From: arrival, To: arrival}
}

// merge adds b to a, which is empty or has the same reason.
func merge(a, b format.Gap) format.Gap {
	if a.Count == 0 {
		return b
	}
	return format.Gap{Reason: a.Reason, Count: a.Count + b.Count, From: min(a.From, b.From), To: max(a.To, b.To)}
}
