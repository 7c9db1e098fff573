package main

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/sanitize"
)

// These compile only while each function, variable and constant keeps its type.
var (
	_ func(capture.Config) (*capture.Proxy, error)             = capture.New
	_ func(*capture.Proxy, <-chan struct{}) http.Handler       = (*capture.Proxy).Admin
	_ func(*capture.Proxy) error                               = (*capture.Proxy).Close
	_ func(*capture.Proxy, http.ResponseWriter, *http.Request) = (*capture.Proxy).ServeHTTP

	_ func(string) (sanitize.Key, error)                                          = sanitize.LoadKey
	_ func() sanitize.Key                                                         = sanitize.NewKey
	_ func(string) (sanitize.Key, error)                                          = sanitize.ParseKey
	_ func(sanitize.Key) bool                                                     = sanitize.Key.IsZero
	_ func(context.Context, string) sanitize.Option                               = sanitize.WithPresidio
	_ func(string) sanitize.Option                                                = sanitize.WithRules
	_ sanitize.Option                                                             = nil
	_ func(sanitize.Key, string, ...sanitize.Option) (*sanitize.Sanitizer, error) = sanitize.New
	_ func(*sanitize.Sanitizer) error                                             = (*sanitize.Sanitizer).Err
	_ func(sanitize.Sanitizer, fmt.State, rune)                                   = sanitize.Sanitizer.Format
	_ func(*sanitize.Sanitizer, *format.Record) *format.Record                    = (*sanitize.Sanitizer).Record
	_ func(*sanitize.Sanitizer) map[string]int                                    = (*sanitize.Sanitizer).Replaced
	_ func(*sanitize.Sanitizer) []string                                          = (*sanitize.Sanitizer).UnmatchedRules

	_ uint8                                                    = format.Version
	_ *error                                                   = &format.ErrCutShort
	_ [3]format.Encoding                                       = [...]format.Encoding{format.JSONL: 0, format.Zstd: 1, format.Parquet: 2}
	_ func(io.Reader) (*format.Reader, error)                  = format.NewReader
	_ func(*format.Reader) error                               = (*format.Reader).Close
	_ func(*format.Reader) (*format.Record, error)             = (*format.Reader).Read
	_ func(*format.Reader)                                     = (*format.Reader).SkipBad
	_ func(*format.Reader) format.Skipped                      = (*format.Reader).Skipped
	_ func(io.Writer, format.Encoding) (*format.Writer, error) = format.NewWriter
	_ func(*format.Writer) error                               = (*format.Writer).Close
	_ func(*format.Writer) error                               = (*format.Writer).Flush
	_ func(*format.Writer, *format.Record) error               = (*format.Writer).Write

	_ *error                                                        = &replay.ErrConfig
	_ func(context.Context, replay.Config) (*replay.Preview, error) = replay.DryRun
	_ func(context.Context, replay.Config) (*replay.Preview, error) = replay.Prepare
	_ func(context.Context, replay.Config) (*replay.Result, error)  = replay.Run
)
