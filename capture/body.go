package capture

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/tokentape/tokentape/internal/trace"
)

const (
	// A client can announce any length, so memory beyond this waits for the bytes.
	maxReserved = 256 << 10

	// While memory is short, a body must keep this pace to be held.
	pieceSize     = 64 << 10
	piecePatience = time.Second
)

// takeBody reads a body that is to be recorded. It returns what there is to
// forward as it arrives: any other body, and one that proves too large or too slow.
func (x *exchange) takeBody(r *http.Request) (io.ReadCloser, error) {
	var body io.Reader = linkedBody{r.Body, &x.link}
	if r.Body == nil {
		body = http.NoBody
	}
	if o := x.seen; o != nil && o.api != nil {
		head, rest, err := o.readBody(body, r.ContentLength)
		if err != nil {
			return nil, err
		}
		if o.limit == "" {
			o.body, o.bodyState = head, trace.BodyComplete
			return http.NoBody, nil
		}
		o.bodyState = trace.BodyOverLimit
		body = io.MultiReader(bytes.NewReader(head), releaser{&o.bodyShare}, rest)
	}
	if r.ContentLength == 0 {
		return http.NoBody, nil
	}
	// Otherwise an HTTP/1 server closes the body when the reply begins, and the
	// transport, failing to read it, cuts that reply short.
	_ = http.NewResponseController(x.ResponseWriter).EnableFullDuplex()
	x.upload = &upload{body: body}
	return x.upload, nil
}

// readBody reads to the end, or until it has to name a limit.
func (o *observation) readBody(body io.Reader, announced int64) (head []byte, rest io.Reader, err error) {
	if announced > maxBody {
		o.limit = limitBody
		return nil, body, nil
	}
	for err == nil && len(head) <= maxBody {
		if len(head) == cap(head) {
			size := nextSize(len(head), announced)
			if !o.bodyShare.grow(size) {
				o.limit = limitMemory
				return head, body, nil
			}
			full := head
			head = append(takeBuffer(size), full...)
			recycle(full)
		}
		room := head[len(head):cap(head)]
		var n int
		if !o.bodyShare.crowding() {
			n, err = body.Read(room)
		} else if next := readAside(body, min(len(room), pieceSize)); next.comesWithin(piecePatience) {
			n, err = copy(room, next.data.Bytes()), next.err
		} else {
			o.limit = limitMemory
			return head, io.MultiReader(next, body), nil
		}
		head = head[:len(head)+n]
	}
	if len(head) > maxBody {
		o.limit = limitBody
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return head, body, err
}

// nextSize leaves one byte to spare, to meet the end without growing again.
func nextSize(held int, announced int64) int {
	size := min(max(2*held, 4<<10), maxBody+1)
	if announced >= int64(held) {
		size = min(max(size, maxReserved), int(announced)+1)
	}
	_, size = poolFor(size)
	return size
}

// A piece of a body is read by a goroutine of its own, so that the wait for it can
// be given up. That goroutine ends with the request, at the latest.
type piece struct {
	data bytes.Buffer
	err  error
	done chan struct{}
}

func readAside(body io.Reader, size int) *piece {
	p := &piece{done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.data.Grow(size + bytes.MinRead)
		_, p.err = io.CopyN(&p.data, body, int64(size))
	}()
	return p
}

func (p *piece) comesWithin(limit time.Duration) bool {
	select {
	case <-p.done:
		return true
	case <-time.After(limit):
		return false
	}
}

func (p *piece) Read(into []byte) (int, error) {
	<-p.done
	if p.data.Len() == 0 && p.err != nil {
		return 0, p.err
	}
	return p.data.Read(into)
}

// A releaser is an empty part of a body. What came before it has been forwarded.
type releaser struct{ share *share }

func (r releaser) Read([]byte) (int, error) {
	r.share.release()
	return 0, io.EOF
}

type linkedBody struct {
	body io.Reader
	link *clientLink
}

func (b linkedBody) Read(p []byte) (int, error) {
	b.link.beginWait()
	n, err := b.body.Read(p)
	b.link.endWait(n)
	return n, err
}

// An upload is a request body that the transport reads on its own goroutine.
type upload struct {
	body         io.Reader
	done, failed atomic.Bool
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.body.Read(p)
	if errors.Is(err, io.EOF) {
		u.done.Store(true)
	} else if err != nil {
		u.failed.Store(true)
	}
	return n, err
}

// Close leaves the client's body to the server that owns it.
func (u *upload) Close() error { return nil }
