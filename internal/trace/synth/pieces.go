package synth

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/google/uuid"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/privacy/shape"
	"github.com/tokentape/tokentape/internal/trace"
)

// A piece is a stretch of made-up text. Its key stands for all that comes before it
// too. Of two pieces with one key, the shorter is the start of the longer.
type piece struct {
	key    uint64
	tokens int
	role   string
}

type pieces []piece

func (ps pieces) with(key uint64, tokens int, role string) pieces {
	if tokens <= 0 {
		return ps
	}
	return append(ps, piece{key, tokens, role})
}

func (ps pieces) tokens() (n int) {
	for _, p := range ps {
		n += p.tokens
	}
	return n
}

// cut keeps the first so many tokens.
func (ps pieces) cut(tokens int) pieces {
	for i := range ps {
		if tokens <= ps[i].tokens {
			return ps[:i].with(ps[i].key, tokens, ps[i].role)
		}
		tokens -= ps[i].tokens
	}
	return ps
}

// blocks names each block after the piece that holds its last token.
func (ps pieces) blocks(start func(n int) int) (ids []uint64) {
	total, i, end := ps.tokens(), 0, ps[0].tokens
	for n := 0; start(n) < total; n++ {
		for end < min(start(n+1), total) {
			i++
			end += ps[i].tokens
		}
		ids = append(ids, mix.Of(ps[i].key, uint64(n)))
	}
	return ids
}

func (ps pieces) message(role string) api.Message {
	t := shape.Text{Tokens: ps.tokens(), Blocks: ps.blocks(shape.BlockStart)}
	if n := len(t.Blocks); t.Tokens < shape.BlockStart(n) {
		t.Blocks[n-1] = mix.Of(t.Last(), uint64(t.Tokens)) // part of a block is other text than the whole
	}
	return say(role, t.String())
}

// stretched scales a text until its first piece ends with a block, since only whole blocks
// are shared. A workload scales it back to the record's token count.
func (ps pieces) stretched() pieces {
	scale, longer := float64(blockEnd(ps[0].tokens))/float64(ps[0].tokens), slices.Clone(ps)
	for i, p := range ps {
		longer[i].tokens = int(math.Round(float64(p.tokens) * scale))
	}
	return longer
}

// blockEnd rounds up to the end of a shaped text's block.
func blockEnd(tokens int) int {
	n := 0
	for shape.BlockStart(n) < tokens {
		n++
	}
	return shape.BlockStart(n)
}

// messages joins neighbours that have one role.
func (ps pieces) messages() (messages []api.Message) {
	from := 0
	for i, p := range ps {
		if i+1 == len(ps) || ps[i+1].role != p.role {
			messages, from = append(messages, ps[from:i+1].message(p.role)), i+1
		}
	}
	return messages
}

func say(role, text string) api.Message {
	return api.Message{Role: role, Parts: []api.Part{{Text: api.Text{Value: text}}}}
}

func newRecord(to *api.API, session uint64, output int) *format.Record {
	return &format.Record{
		Kind: trace.KindRequest, Clock: trace.ClockRelative, API: to.Name, Path: to.Path, Stream: new(true),
		Mode: trace.ModeShape, Session: fmt.Sprintf("%016x", session), BodyState: trace.BodyComplete,
		OutputTokens: new(output),
	}
}

// setBody gives a record a prompt and a reply in shape form.
func setBody(record *format.Record, prompt pieces, reply piece) {
	request := &api.Request{API: api.ByName(record.API), Stream: *record.Stream, MaxTokens: reply.tokens}
	if request.API == api.Chat {
		request.Messages = prompt.messages()
	} else {
		request.Messages = []api.Message{prompt.stretched().message(api.RoleUser)}
	}
	record.Body, record.Reply = request.Encode(), api.EncodeReply(pieces{reply}.messages())
	record.PromptTokens = new(prompt.tokens())
}

// recordID is a UUIDv7 whose time field is the request's number.
func recordID(seed uint64, n int) (id uuid.UUID) {
	binary.BigEndian.PutUint64(id[:], uint64(n)<<16|0x7000)
	binary.BigEndian.PutUint64(id[8:], mix.Of(seed, uint64(n))>>2|1<<63)
	return id
}
