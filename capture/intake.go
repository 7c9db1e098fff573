package capture

import (
	"sync"

	"github.com/tokentape/tokentape/internal/transport"
)

const maxIntake = 1024

// An intake takes finished requests off their goroutines. It is apart from the
// recorder so that metrics go on while the disk stalls and after recording ends.
type intake struct {
	handle func(*observation) // waits for neither the disk nor the log
	queue  chan *observation
	done   chan struct{}

	mu     sync.RWMutex
	closed bool
}

func newIntake(handle func(*observation)) *intake {
	in := &intake{handle: handle, queue: make(chan *observation, maxIntake), done: make(chan struct{})}
	go func() {
		defer close(in.done)
		for o := range in.queue {
			handle(o)
		}
	}()
	return in
}

// submit loses nothing. With a full queue the caller, whose reply has been
// sent, does the work itself.
func (in *intake) submit(o *observation) {
	if !in.offer(o) {
		in.handle(o)
	}
}

func (in *intake) offer(o *observation) bool {
	in.mu.RLock()
	defer in.mu.RUnlock()
	if in.closed {
		return false
	}
	select {
	case in.queue <- o:
		return true
	default:
		return false
	}
}

func (in *intake) close() {
	in.mu.Lock()
	in.closed = true
	close(in.queue)
	in.mu.Unlock()
	<-in.done
}

// conclude counts a finished request, and passes it on if it is to be recorded.
func (p *Proxy) conclude(o *observation) {
	transport.AllowPreemption() // for the recorder too, which goes on from here
	if o.skip == "" && o.admission.settle() {
		defer p.recording.open.Done()
	} else if o.skip == "" {
		o.skip = dropClientStalled
	}
	o.guard(func() {
		p.metrics.count(o)
		if o.skip != "" {
			return
		}
		p.advisor.consider(o)
		if !p.sampler.keeps(o) {
			o.skip = skipSampled
		}
	})
	o.bodyShare.release()
	o.replyShare.release()
	if o.skip != "" {
		if o.skip != dropClientStalled { // that was counted when it was given up
			p.recording.skipped[o.skip].Add(1)
		}
		o.discard()
		return
	}
	p.recorder.submit(o)
}
