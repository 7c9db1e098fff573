package api

import "bytes"

// eventScanner cuts a server-sent event stream, arriving in pieces of any size,
// into the data of its events.
type eventScanner struct {
	line    []byte // the unfinished line
	data    []byte // of the unfinished event
	hasData bool
}

// scan calls emit for each event that p completes; the data is valid only
// during the call.
func (s *eventScanner) scan(p []byte, emit func(data []byte)) {
	for len(p) > 0 {
		end := bytes.IndexByte(p, '\n')
		if end < 0 {
			s.line = append(s.line, p...)
			return
		}
		line, rest := p[:end], p[end+1:]
		// Nearly every event is one line and comes whole, and so needs no copy.
		if len(s.line) == 0 && !s.hasData && len(rest) > 0 && rest[0] == '\n' && len(line) > 6 && string(line[:6]) == "data: " {
			emit(bytes.TrimSuffix(line[6:], []byte{'\r'}))
			p = rest[1:]
			continue
		}
		if len(s.line) > 0 {
			line = append(s.line, line...)
		}
		s.readLine(bytes.TrimSuffix(line, []byte{'\r'}), emit)
		p, s.line = rest, s.line[:0]
	}
}

func (s *eventScanner) readLine(line []byte, emit func(data []byte)) {
	if len(line) == 0 && s.hasData {
		emit(s.data)
		s.data, s.hasData = s.data[:0], false
	}
	if value, isData := bytes.CutPrefix(line, []byte("data:")); isData {
		if s.hasData {
			s.data = append(s.data, '\n')
		}
		s.data = append(s.data, bytes.TrimPrefix(value, []byte{' '})...)
		s.hasData = true
	}
}

func (s *eventScanner) buffered() int { return len(s.line) + len(s.data) }
