//go:build linux

package mock

import (
	"bytes"
	"errors"
	"strconv"
)

// request points into the bytes that were read.
type request struct {
	route  []byte // such as "GET /health"
	body   []byte
	probe  bool // anything that tokentape sends before it measures
	answer int  // -1 if none was chosen
}

// parse reports whether data holds a whole request.
func parse(data []byte) (r request, whole bool, err error) {
	head, body, found := bytes.Cut(data, []byte("\r\n\r\n"))
	if !found {
		return r, false, nil
	}
	line, head, _ := bytes.Cut(head, []byte("\r\n"))
	r = request{route: bytes.TrimSuffix(line, []byte(" HTTP/1.1")), body: body, answer: -1}
	length := 0
	for line := range bytes.Lines(head) {
		name, value, _ := bytes.Cut(line, []byte(":"))
		is := func(s string) bool { return len(name) == len(s) && bytes.EqualFold(name, []byte(s)) }
		switch value = bytes.TrimSpace(value); {
		case is("content-length"):
			length, err = strconv.Atoi(string(value))
		case is(AnswerHeader):
			r.answer, err = strconv.Atoi(string(value))
		case is("x-tokentape-phase"):
			r.probe = string(value) != "measure"
		case is("transfer-encoding"):
			err = errors.New("a request has no Content-Length")
		}
		if err != nil {
			return r, false, err
		}
	}
	if len(body) > length {
		return r, false, errors.New("a request is longer than it says")
	}
	return r, len(body) == length, nil
}

// setting returns what follows a JSON key. Most clients put their settings at one
// end of the body, and then it looks no further, so that a long prompt costs nothing.
func (r request) setting(key string) []byte {
	const end = 512
	parts := [][]byte{r.body[max(0, len(r.body)-end):], r.body[:min(len(r.body), end)]}
	if stream := []byte(`"stream"`); !bytes.Contains(parts[0], stream) && !bytes.Contains(parts[1], stream) {
		parts = [][]byte{r.body}
	}
	for _, part := range parts {
		if _, after, found := bytes.Cut(part, []byte(key)); found {
			return bytes.TrimLeft(after, ": ")
		}
	}
	return nil
}

func (r request) asks(key string) bool { return bytes.HasPrefix(r.setting(key), []byte("true")) }

func (r request) maxTokens() (n int) {
	digits := r.setting(`"max_tokens"`)
	if digits == nil {
		digits = r.setting(`"max_completion_tokens"`)
	}
	for _, d := range digits {
		if d < '0' || d > '9' {
			break
		}
		n = 10*n + int(d-'0')
	}
	return n
}

// promptTokens counts a token a word, which is exact for tokentape's filler.
func (r request) promptTokens() int { return bytes.Count(r.body, []byte(" ")) + 1 }
