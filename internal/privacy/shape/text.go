// Package shape replaces a request's text by chained keyed hashes, which keep
// its sizes and which requests share a prefix, and nothing else.
package shape

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
	"github.com/tokentape/tokentape/internal/base/mix"
)

// Text is what is left of a text: one estimate of its tokens, and its blocks'
// hashes. An empty text has neither.
type Text struct {
	Tokens int
	Blocks []uint64
	// Abridged says that the hashes before the last, all but some leading ones, are
	// left out. The last stands for the whole text, which an earlier record has in full.
	Abridged bool
}

const (
	hashBytes   = 8
	hashChars   = 11 // of one hash alone, in base64
	abridgement = '~'

	// maxTokens is more than any body holds.
	maxTokens = 1 << 30
)

// Last is the hash that stands for a text that is not empty, and for all before it.
func (t Text) Last() uint64 { return t.Blocks[len(t.Blocks)-1] }

// String writes the text as it stands in a body: the estimate, a colon, and the
// hashes in base64. Being a string keeps the body a valid request.
func (t Text) String() string {
	if len(t.Blocks) == 0 {
		return ""
	}
	hashes := make([]byte, 0, hashBytes*len(t.Blocks))
	for _, h := range t.Blocks {
		hashes = binary.BigEndian.AppendUint64(hashes, h)
	}
	return string(appendText(nil, t.Tokens, hashes, t.Abridged))
}

func appendText(dst []byte, tokens int, hashes []byte, abridged bool) []byte {
	dst = strconv.AppendInt(dst, int64(tokens), 10)
	dst = append(dst, ':')
	if abridged {
		last := len(hashes) - hashBytes
		dst = append(base64.RawURLEncoding.AppendEncode(dst, hashes[:last]), abridgement)
		hashes = hashes[last:]
	}
	return base64.RawURLEncoding.AppendEncode(dst, hashes)
}

var errNotShaped = errors.New("a text is not in shape form")

// ParseText reads what String wrote.
func ParseText(s string) (Text, error) { return new(Parser).Parse(s) }

// A Parser reads many texts into memory that it uses again.
type Parser struct {
	bytes  []byte
	blocks []uint64
}

// Reset gives up the texts that have been read.
func (p *Parser) Reset() { p.blocks = p.blocks[:0] }

// Parse is ParseText. The result is good until Reset.
func (p *Parser) Parse(s string) (Text, error) {
	if s == "" {
		return Text{}, nil
	}
	estimate, encoded, _ := strings.Cut(s, ":")
	tokens, err := strconv.Atoi(estimate)
	if err != nil {
		return Text{}, errNotShaped
	}
	start, t := len(p.blocks), Text{Tokens: tokens, Abridged: isAbridged(encoded)}
	if t.Abridged {
		mark := len(encoded) - hashChars - 1
		if !p.decode(encoded[:mark]) {
			return Text{}, errNotShaped
		}
		encoded = encoded[mark+1:]
	}
	if encoded == "" || !p.decode(encoded) {
		return Text{}, errNotShaped
	}
	n := len(p.blocks) - start
	most := BlockStart(n) + 2 // the last byte can carry the estimate two tokens past its block's end
	if t.Abridged {
		most = maxTokens
	}
	if n == 0 || tokens <= BlockStart(n-1) || tokens > most {
		return Text{}, errNotShaped
	}
	t.Blocks = p.blocks[start:len(p.blocks):len(p.blocks)]
	return t, nil
}

func (p *Parser) decode(encoded string) (ok bool) {
	var err error
	p.bytes, err = base64.RawURLEncoding.AppendDecode(p.bytes[:0], jsonscan.Bytes(encoded))
	if err != nil || len(p.bytes)%hashBytes != 0 {
		return false
	}
	for i := 0; i < len(p.bytes); i += hashBytes {
		p.blocks = append(p.blocks, binary.BigEndian.Uint64(p.bytes[i:]))
	}
	return true
}

func isAbridged(s string) bool { return len(s) > hashChars && s[len(s)-hashChars-1] == abridgement }

// Estimate reads only the tokens of a text in shape form. It is zero for any other.
func Estimate(s string) int {
	estimate, _, found := strings.Cut(s, ":")
	if !found {
		return 0
	}
	tokens, _ := strconv.Atoi(estimate)
	return min(max(0, tokens), maxTokens)
}

// Identity is equal for equal texts in shape form, whether or not they are abridged.
func Identity(s string) uint64 {
	if hash, ok := lastHash(s); ok {
		return mix.Of(hash, mix.String(s[:strings.IndexByte(s, ':')]))
	}
	return mix.String(s)
}

// lastHash reads only the last hash of a text in shape form.
func lastHash(s string) (hash uint64, ok bool) {
	_, encoded, _ := strings.Cut(s, ":")
	if isAbridged(encoded) {
		encoded = encoded[len(encoded)-hashChars:]
	}
	// Four characters hold three bytes, so decoding can begin at any fourth.
	skipped := max(0, len(encoded)-hashChars-1) / 4 * 4
	var room [2 * hashBytes]byte
	n, err := base64.RawURLEncoding.Decode(room[:], jsonscan.Bytes(encoded[skipped:]))
	if err != nil || n < hashBytes {
		return 0, false
	}
	return binary.BigEndian.Uint64(room[n-hashBytes:]), true
}
