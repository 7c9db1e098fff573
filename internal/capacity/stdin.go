package capacity

import (
	"errors"
	"io"
	"slices"

	"github.com/tokentape/tokentape/internal/storage/scratch"
	"github.com/tokentape/tokentape/replay"
)

// keepStdin copies standard input, since every step reads the trace.
func (o *Options) keepStdin() (cleanUp func(), err error) {
	var kept scratch.File
	cleanUp = func() { _ = kept.Close() }
	if !slices.Contains(o.Replay.Traces, "-") {
		return cleanUp, nil
	}
	if _, err := io.Copy(&kept, o.Replay.Stdin); err != nil {
		cleanUp()
		return nil, errors.New("cannot keep a copy of standard input; name the trace's file instead")
	}
	o.Replay.Stdin = io.NewSectionReader(&kept, 0, kept.Size())
	return cleanUp, nil
}

// rewound gives a step the kept input from its start.
func rewound(cfg replay.Config) replay.Config {
	if kept, ok := cfg.Stdin.(*io.SectionReader); ok {
		cfg.Stdin = io.NewSectionReader(kept, 0, kept.Size())
	}
	return cfg
}
