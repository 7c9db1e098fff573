package rundir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/storage/textfile"
	"github.com/tokentape/tokentape/replay/result"
)

// ReadJSON reads run.json or capacity.json, which an editor or a shell may have saved again.
func ReadJSON(dir *storage.Folder, name string, into any) error {
	text, err := dir.ReadFile(name)
	if err != nil {
		return err
	}
	return DecodeJSON(dir.Path(name), text, into)
}

// DecodeJSON is ReadJSON for a file that has been read.
func DecodeJSON(path string, text []byte, into any) error {
	text = textfile.Decode(text)
	version := gjson.GetBytes(text, "v").Int()
	if version > result.Version {
		return fmt.Errorf("%s has format version %d; upgrade tokentape to read it", path, version)
	}
	err := json.Unmarshal(text, into)
	if bad, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("%s is damaged: line %d is not valid JSON", path, 1+bytes.Count(text[:bad.Offset], []byte("\n")))
	}
	if bad, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && bad.Field != "" {
		return fmt.Errorf("%s is damaged: %s is not of type %s", path, bad.Field, bad.Type.Kind())
	}
	if _, ok := errors.AsType[*time.ParseError](err); ok {
		return fmt.Errorf("%s is damaged: write its start time like 2030-01-31T12:00:00Z", path)
	}
	if err != nil || version < 1 {
		return fmt.Errorf("%s is damaged, or was not written by tokentape", path)
	}
	return nil
}
