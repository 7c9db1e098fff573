package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/storage/atomicfile"
	"github.com/tokentape/tokentape/internal/storage/bucket"
	"github.com/tokentape/tokentape/internal/storage/fault"
)

// ErrNotUndone marks a Swap that failed and could not put the earlier files back.
var ErrNotUndone = errors.New("that could not be undone")

// A Swap puts finished files in place of earlier ones. Both lists hold paths
// below the folders, with slashes, in the order in which they would be written:
// the last of Earlier is the first to go.
type Swap struct {
	From    *Folder // the staging folder of To
	To      string
	Files   []string
	Earlier []string // what goes from To, with the namesakes of Files
	Force   bool     // without it, an object that has appeared meanwhile is an fs.ErrExist
}

// Do carries the swap out. The earlier files are set aside, and deleted only once
// the new ones are all in place. After a failure both folders are as they were,
// unless the error is ErrNotUndone.
func (s Swap) Do(ctx context.Context) error {
	if IsRemote(s.To) {
		return s.inBucket(ctx, Join(s.To, earlierPrefix+newID()))
	}
	return s.onDisk(Join(s.To, earlierPrefix+strings.TrimPrefix(filepath.Base(s.From.Local), newPrefix)))
}

type move struct {
	from, to string
	name     string // the file's path as the user knows it
	optional bool   // another process may have removed the file
}

func (s Swap) onDisk(aside string) error {
	var moves []move
	for _, file := range slices.Backward(s.Earlier) {
		moves = append(moves, move{from: Join(s.To, file), to: Join(aside, file), name: Join(s.To, file), optional: true})
	}
	for _, file := range s.Files {
		moves = append(moves, move{from: Join(s.From.Local, file), to: Join(s.To, file), name: Join(s.To, file)})
	}
	if err := s.listAdded(aside); err != nil {
		_ = os.RemoveAll(aside)
		return folderError(s.To, err)
	}
	defer removeEmptyFolders(s.To, slices.Concat(s.Earlier, s.Files))

	done, err := moveAll(moves)
	if err != nil {
		err = fmt.Errorf("cannot write %w", err)
		for _, m := range slices.Backward(done) {
			if (move{from: m.to, to: m.from}).do() != nil {
				return s.notUndone(err, aside)
			}
		}
	}
	// The new names must outlast a power cut before the earlier files go.
	atomicfile.SyncFolder(s.To)
	_ = os.RemoveAll(aside)
	return err
}

// moveAll returns the moves that it made. Its error begins with the file's name.
func moveAll(moves []move) (done []move, err error) {
	// Folders need room, so they come before anything has moved.
	for _, m := range moves {
		dir := filepath.Dir(m.to)
		if _, err := os.Stat(dir); err == nil {
			continue
		}
		if err := fault.Do(fault.Grow, func() error { return os.MkdirAll(dir, 0o700) }); err != nil {
			return nil, m.explain(err)
		}
	}
	for _, m := range moves {
		err := m.do()
		if m.optional && errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return done, err
		}
		done = append(done, m)
	}
	return done, nil
}

func (m move) do() error {
	if err := fault.Do(fault.Rename, func() error { return os.Rename(m.from, m.to) }); err != nil {
		return m.explain(err)
	}
	return nil
}

func (m move) explain(err error) error {
	return fmt.Errorf("%s: %w", m.name, cmp.Or(errors.Unwrap(err), err))
}

// removeEmptyFolders removes those of the files' folders below dir that hold nothing.
func removeEmptyFolders(dir string, files []string) {
	for _, file := range files {
		for below := filepath.Dir(file); below != "."; below = filepath.Dir(below) {
			folder := filepath.Join(dir, below)
			if info, err := os.Lstat(folder); err == nil && info.IsDir() { // a link is the user's
				_ = os.Remove(folder)
			}
		}
	}
}

// inBucket copies where a disk would rename. The earlier files are whole at
// every moment, in their place or aside.
func (s Swap) inBucket(ctx context.Context, aside string) error {
	if err := copyObjects(ctx, s.To, aside, s.Earlier); err != nil {
		_ = removeObjects(ctx, aside, s.Earlier)
		return err
	}
	sent, err := s.replaceObjects(ctx)
	if err != nil {
		undoErr := removeObjects(ctx, s.To, sent)
		if undoErr == nil {
			undoErr = copyObjects(ctx, aside, s.To, s.Earlier)
		}
		if undoErr != nil && len(s.Earlier) > 0 {
			return s.notUndone(err, aside)
		}
	}
	_ = removeObjects(ctx, aside, s.Earlier)
	return err
}

// replaceObjects returns the files that may have arrived.
func (s Swap) replaceObjects(ctx context.Context) (sent []string, err error) {
	if err := removeObjects(ctx, s.To, s.Earlier); err != nil {
		return nil, err
	}
	for i, file := range s.Files {
		err := s.From.Upload(ctx, file, Join(s.To, file), s.Force)
		if err != nil && s.Force {
			return s.Files[:i+1], err // perhaps only the reply was lost
		} else if err != nil {
			return s.Files[:i], err // this one may be another writer's
		}
	}
	return s.Files, nil
}

func copyObjects(ctx context.Context, from, to string, files []string) error {
	for _, file := range files {
		if err := bucket.Copy(ctx, Join(from, file), Join(to, file)); err != nil {
			return err
		}
	}
	return nil
}

func removeObjects(ctx context.Context, dir string, files []string) error {
	for _, file := range slices.Backward(files) {
		if err := bucket.Remove(ctx, Join(dir, file)); err != nil {
			return err
		}
	}
	return nil
}

func (s Swap) notUndone(cause error, aside string) error {
	err := fmt.Errorf("%w; %w, so %s may hold some of the new files", cause, ErrNotUndone, s.To)
	if len(s.Earlier) > 0 {
		err = fmt.Errorf("%w, and the earlier ones are set aside in %s", err, aside)
	}
	return err
}
