package rundir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/google/uuid"

	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/storage/textfile"
)

// RepliesFile holds the replies of a run made with --save-replies.
const RepliesFile = "replies.jsonl"

// Reply is the redacted answer to one completed request.
type Reply struct {
	ID     uuid.UUID `json:"id"`
	Copy   int       `json:"copy"`
	Pass   int       `json:"pass"`
	Repeat int       `json:"repeat"`

	FinishReason string `json:"finish_reason"`
	// InvalidJSON is set if a tool call's arguments, or an answer that was asked
	// for as JSON, did not parse.
	InvalidJSON bool `json:"invalid_json"`
	// KeyID names the key of the reply's stand-ins, if it has any.
	KeyID string          `json:"key_id,omitempty"`
	Reply json.RawMessage `json:"reply"` // as in a trace
}

// WriteReplies saves replies, if there are any.
func WriteReplies(dir *storage.Folder, replies []Reply) error {
	if len(replies) == 0 {
		return nil
	}
	return WriteFile(dir, RepliesFile, func(w io.Writer) error {
		out := json.NewEncoder(w)
		out.SetEscapeHTML(false)
		for _, reply := range replies {
			if err := out.Encode(reply); err != nil {
				return err
			}
		}
		return nil
	})
}

// ReadReplies returns a run's saved replies, or none.
func ReadReplies(dir *storage.Folder) ([]Reply, error) {
	text, err := dir.ReadFile(RepliesFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var replies []Reply
	number := 0
	for line := range bytes.Lines(textfile.Decode(text)) {
		number++
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		var reply Reply
		if json.Unmarshal(line, &reply) != nil || reply.ID == uuid.Nil || len(reply.Reply) == 0 {
			return nil, fmt.Errorf("%s line %d is not a saved reply", dir.Path(RepliesFile), number)
		}
		replies = append(replies, reply)
	}
	return replies, nil
}
