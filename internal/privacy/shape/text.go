// Package shape replaces a request's text by chained keyed hashes, which keep
// its sizes and which requests share a prefix, and nothing else.
package shape

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"strconv"
	"strings"
)

// Text is what is left of a text: one estimate of its tokens, and its blocks'
// hashes. An empty text has neither.
type Text struct {
	Tokens int
	Blocks []uint64
}

// String writes the text as it stands in a body: the estimate, a colon, and the
// hashes in base64. Being a string keeps the body a valid request.
func (t Text) String() string {
	if len(t.Blocks) == 0 {
		return ""
	}
	hashes := make([]byte, 0, 8*len(t.Blocks))
	for _, h := range t.Blocks {
		hashes = binary.BigEndian.AppendUint64(hashes, h)
	}
	return string(appendText(nil, t.Tokens, hashes))
}

func appendText(dst []byte, tokens int, hashes []byte) []byte {
	dst = strconv.AppendInt(dst, int64(tokens), 10)
	dst = append(dst, ':')
	return base64.RawURLEncoding.AppendEncode(dst, hashes)
}

var errNotShaped = errors.New("a text is not in shape form")

// ParseText reads what String wrote.
func ParseText(s string) (Text, error) {
	if s == "" {
		return Text{}, nil
	}
	estimate, encoded, _ := strings.Cut(s, ":")
	tokens, err := strconv.Atoi(estimate)
	if err != nil {
		return Text{}, errNotShaped
	}
	hashes, err := base64.RawURLEncoding.DecodeString(encoded)
	n := len(hashes) / 8
	// The last byte can carry the estimate up to two tokens past its block's end.
	if err != nil || n == 0 || len(hashes)%8 != 0 || tokens <= BlockStart(n-1) || tokens > BlockStart(n)+2 {
		return Text{}, errNotShaped
	}
	t := Text{Tokens: tokens, Blocks: make([]uint64, n)}
	for i := range t.Blocks {
		t.Blocks[i] = binary.BigEndian.Uint64(hashes[8*i:])
	}
	return t, nil
}
