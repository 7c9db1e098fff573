package format_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"

	"github.com/google/uuid"

	"github.com/tokentape/tokentape/format"
)

func Example() {
	var file bytes.Buffer
	w, err := format.NewWriter(&file, format.Zstd)
	if err != nil {
		log.Fatal(err)
	}
	err = w.Write(&format.Record{
		ID:           uuid.Must(uuid.NewV7()),
		Kind:         "request",
		Arrival:      1500,
		Clock:        "relative",
		PromptTokens: new(42),
	})
	if err := errors.Join(err, w.Close()); err != nil {
		log.Fatal(err)
	}

	r, err := format.NewReader(&file)
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()
	for {
		rec, err := r.Read()
		if errors.Is(err, io.EOF) || errors.Is(err, format.ErrCutShort) {
			break
		}
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(rec.Arrival, *rec.PromptTokens, rec.CachedTokens)
	}
	// Output: 1500 42 <nil>
}
