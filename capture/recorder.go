package capture

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/trace"
)

const (
	maxQueued      = 8192
	maxQueuedBytes = 256 << 20

	// After this wait, or with a quarter of the queue in use, the recorder is behind.
	maxWait = 5 * time.Second

	flushInterval = 250 * time.Millisecond

	// A batch is about one zstd block, so that compressing it keeps a core from the
	// relay for a few milliseconds at most. After a failure each batch costs a new
	// file and compressor, so they are larger.
	maxBatchBytes  = 128 << 10
	maxFailedBytes = 8 << 20

	// Closing gives up when nothing has been written for this long, which is less
	// than the 30 s after which Kubernetes kills.
	maxStall = 20 * time.Second
)

// Why records were dropped, as gap records give it.
const (
	dropQueueFull  = "queue_full"
	dropWriteError = "write_error"
	dropDiskLimit  = "disk_limit"
	dropPanic      = "panic"
	dropStalled    = "stalled"

	dropClientStalled = "client_stalled"
)

// A recorder takes observations without ever blocking, and has one worker
// sanitize and store them. Each ends up as a record or in a gap's count.
type recorder struct {
	notices  *notices
	queue    chan *observation
	done     chan error
	patience time.Duration // with a stalled disk, when closing

	mu              sync.Mutex // never held while the disk is used
	room            int        // bytes left in the queue
	served, written int64
	dropped         map[string]int64
	unaccounted     map[string]format.Gap // drops that no file holds yet, by reason
	pauses          []format.Gap          // likewise
	writingSince    time.Time             // zero between writes
	givenUp         bool                  // the counts are final

	// The worker's own.
	builder    *recordBuilder
	files      *fileSet
	batch      []*format.Record
	batchBytes int
	failed     bool // the last batch
	ended      int  // segments, when the builder last forgot
}

func newRecorder(builder *recordBuilder, files *fileSet, notices *notices) *recorder {
	r := &recorder{
		notices:     notices,
		queue:       make(chan *observation, maxQueued),
		done:        make(chan error, 1),
		patience:    maxStall,
		room:        maxQueuedBytes,
		dropped:     map[string]int64{},
		unaccounted: map[string]format.Gap{},
		builder:     builder,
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
		Written: r.written, Segments: r.files.Sealed(),
		Queued: int64(len(r.queue)), QueuedBytes: int64(maxQueuedBytes - r.room),
		DiskBytes: r.files.Bytes(),
		FellBack:  r.builder.late.Load() + r.builder.unredactable.Load(),
		Dropped:   maps.Clone(r.dropped),
	}
}

func (r *recorder) submit(o *observation) {
	reason := dropPanic
	o.submitted = time.Now()
	r.mu.Lock()
	r.served++
	if !r.writingSince.IsZero() && o.submitted.Sub(r.writingSince) > maxWait {
		r.notices.warnThrottled("the disk is not answering; records wait in memory, and requests are still served")
	}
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
	r.drop(gapOfOne(reason, o.arrival))
}

// giveUp counts a request that will never be submitted.
func (r *recorder) giveUp(gap format.Gap) {
	r.mu.Lock()
	r.served++
	r.mu.Unlock()
	r.drop(gap)
}

// mark has a pause written. Each keeps its own times, so none is merged with another.
func (r *recorder) mark(pause format.Gap) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.pauses) < maxQueued {
		r.pauses = append(r.pauses, pause)
	}
}

func (r *recorder) drop(gap format.Gap) {
	r.mu.Lock()
	if !r.givenUp {
		r.unaccounted[gap.Reason] = merge(r.unaccounted[gap.Reason], gap)
		r.dropped[gap.Reason] += int64(gap.Count)
	}
	total := r.dropped[gap.Reason]
	r.mu.Unlock()
	message := "dropping records (" + gap.Reason + "); requests are still served"
	if gap.Reason == dropDiskLimit {
		message += ". To record again, move sealed files out of the folder or raise --max-disk"
	}
	r.notices.warnThrottled(message, "dropped", total)
}

func (r *recorder) work() {
	tick := time.NewTicker(flushInterval)
	defer tick.Stop()
	for {
		select {
		case o, open := <-r.queue:
			if !open {
				r.done <- r.finish()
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
	othersBytes := maxQueuedBytes - r.room - size
	r.mu.Unlock()
	behind := othersBytes > maxQueuedBytes/4 || len(r.queue) > maxQueued/4 || time.Since(o.submitted) > maxWait
	var record *format.Record
	ok := survives(func() { record = r.builder.request(o, behind) })
	o.discard()
	r.mu.Lock()
	r.room += size
	r.mu.Unlock()
	if !ok {
		r.builder.forget()
		r.drop(gapOfOne(dropPanic, o.arrival))
		return
	}
	r.batch = append(r.batch, record)
	r.batchBytes += storedSize(record)
	limit := maxBatchBytes
	if r.failed {
		limit = maxFailedBytes
	}
	if r.batchBytes >= limit {
		r.flush()
	}
}

func (r *recorder) flush() {
	r.mu.Lock()
	r.writingSince = time.Now()
	givenUp := r.givenUp
	r.mu.Unlock()
	batch := r.batch
	r.batch, r.batchBytes = nil, 0
	if givenUp {
		return
	}
	written, lost, err := r.files.store(batch)
	if len(batch) > 0 {
		r.failed = len(lost) > 0
	}
	for _, gap := range lost {
		r.drop(gap)
	}
	r.mu.Lock()
	if !r.givenUp {
		r.written += int64(written)
	}
	owed := len(r.unaccounted)+len(r.pauses) > 0
	r.mu.Unlock()

	// After a failure, gaps wait a turn: a disk that takes them but no records
	// would otherwise get a new file at every flush.
	if owed && err == nil && r.files.takesGaps() {
		err = r.storeGaps()
	}
	if err != nil {
		r.notices.warnThrottled("cannot write the trace", "error", err)
	}
	if slices.ContainsFunc(lost, func(gap format.Gap) bool { return gap.Reason == dropDiskLimit }) {
		r.files.SealRequests() // or there might be no file that the operator may move
	}
	r.files.Rotate()
	if ended := r.files.Ended(); ended != r.ended || len(lost) > 0 {
		r.ended = ended
		r.builder.forget()
	}
	r.mu.Lock()
	r.writingSince = time.Time{}
	r.mu.Unlock()
}

func (r *recorder) storeGaps() error {
	r.mu.Lock()
	gaps := r.pauses
	for _, reason := range slices.Sorted(maps.Keys(r.unaccounted)) {
		gaps = append(gaps, r.unaccounted[reason])
	}
	r.unaccounted, r.pauses = map[string]format.Gap{}, nil
	r.mu.Unlock()
	if len(gaps) == 0 {
		return nil
	}
	var records []*format.Record
	for _, gap := range gaps {
		records = append(records, r.builder.gap(gap))
	}
	stored, err := r.files.Append(records)
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, gap := range gaps {
		switch {
		case slices.Contains(stored, records[i]):
		case gap.Reason == trace.GapPaused:
			r.pauses = append(r.pauses, gap)
		default:
			r.unaccounted[gap.Reason] = merge(r.unaccounted[gap.Reason], gap)
		}
	}
	return err
}

// finish owns up to every drop, even at the disk limit or on a full disk.
func (r *recorder) finish() error {
	r.flush()
	r.files.FreeReserve()
	err := r.storeGaps()
	if err != nil {
		err = fmt.Errorf("the trace is incomplete and does not say so: %w", err)
	}
	return cmp.Or(err, r.files.Close())
}

// close must follow the last submit. It waits for as long as work gets done. If
// it gives up, the worker ends when its write returns.
func (r *recorder) close() error {
	close(r.queue)
	tick := time.NewTicker(r.patience / 20)
	defer tick.Stop()
	progress := func() int64 { return r.files.Progress() - int64(len(r.queue)) }
	for last, since := progress(), time.Now(); time.Since(since) < r.patience; {
		select {
		case err := <-r.done:
			return err
		case <-tick.C:
			if now := progress(); now != last {
				last, since = now, time.Now()
			}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.givenUp = true
	waiting := r.served - r.written
	for _, n := range r.dropped {
		waiting -= n
	}
	r.dropped[dropStalled] = waiting
	return fmt.Errorf("the disk has not answered for %v: %d records were not written, and the next start will seal the files", r.patience, waiting)
}

func (r *recorder) summarize(log *slog.Logger, skipped int64) {
	if s := r.builder; s.shape != nil {
		log.Info("fell back to shape", "behind", s.late.Load(), "unredactable", s.unredactable.Load())
	}
	r.mu.Lock()
	served, written, dropped := r.served, r.written, int64(0)
	for _, n := range r.dropped {
		dropped += n
	}
	r.mu.Unlock()
	log.Info("capture closed", "served", served+skipped, "written", written, "dropped", dropped, "skipped", skipped)
}

func gapOfOne(reason string, arrival int64) format.Gap {
	return format.Gap{Reason: reason, Count: 1, From: arrival, To: arrival}
}

// merge adds b to a, which is empty or has the same reason.
func merge(a, b format.Gap) format.Gap {
	if a.Count == 0 {
		return b
	}
	return format.Gap{Reason: a.Reason, Count: a.Count + b.Count, From: min(a.From, b.From), To: max(a.To, b.To)}
}
