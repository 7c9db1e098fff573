//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/trace"
)

// The endings of the files that capture writes by default.
const (
	zstdFiles    = ".jsonl.zst"
	parquetFiles = ".parquet"
)

// checkRecorded stops capture, and fails unless each of its formats holds every request. Other proxies record nothing.
func (p *proxy) checkRecorded(ctx context.Context, requests int) error {
	if p.traces == "" {
		return nil
	}
	recorded, err := p.recorded(ctx)
	if err == nil && recorded != requests {
		return p.Errorf("recorded %d of %d requests", recorded, requests)
	}
	return err
}

// recorded stops capture, and counts the whole shape records in the format that has fewer.
func (p *proxy) recorded(ctx context.Context) (int, error) {
	if err := p.Stop(ctx); err != nil {
		return 0, err
	}
	var counts [2]int
	for i, ending := range []string{zstdFiles, parquetFiles} {
		for _, path := range p.files(ending) {
			n, err := countWhole(path)
			if err != nil {
				return 0, fmt.Errorf("%s: %w", filepath.Base(path), err)
			}
			counts[i] += n
		}
	}
	return min(counts[0], counts[1]), nil
}

func (p *proxy) files(ending string) (paths []string) {
	_ = filepath.WalkDir(p.traces, func(path string, _ os.DirEntry, _ error) error { // what is not found is not counted
		if strings.HasSuffix(path, ending) {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

// size is that of the files in one format.
func (p *proxy) size(ending string) (total int64, err error) {
	for _, path := range p.files(ending) {
		info, err := os.Stat(path)
		if err != nil {
			return 0, err
		}
		total += info.Size()
	}
	return total, nil
}

func countWhole(path string) (n int, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	reader, err := format.NewReader(file)
	if err != nil {
		return 0, err
	}
	defer reader.Close()
	for {
		r, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return n, nil
		} else if err != nil {
			return n, err
		}
		if isShape(r) && r.Outcome == trace.OK && r.PromptTokens != nil && r.TTFTMillis != nil && len(r.Reply) > 0 {
			n++
		}
	}
}

func isShape(r *format.Record) bool {
	return r.Mode == "shape" && r.BodyState == "complete" && len(r.Body) > 0
}
