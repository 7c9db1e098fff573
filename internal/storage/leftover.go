package storage

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/tokentape/tokentape/internal/storage/fault"
	"github.com/tokentape/tokentape/internal/storage/filelock"
)

// The two hidden folders of a Swap on a disk share an id.
const (
	newPrefix     = ".new-"
	earlierPrefix = ".earlier-"
	// addedFile, among the earlier files, lists the new ones that have no namesake there.
	addedFile = ".added"
)

var hiddenFolder = regexp.MustCompile(`^\.(?:new|earlier)-([A-Z2-7]{8})$`)

func newID() string { return rand.Text()[:8] }

func tryLock(path string) (*os.File, error) {
	folder, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := filelock.Try(folder); err != nil {
		_ = folder.Close()
		return nil, err
	}
	return folder, nil
}

func (s Swap) listAdded(aside string) error {
	added := slices.DeleteFunc(slices.Clone(s.Files), func(file string) bool { return slices.Contains(s.Earlier, file) })
	text, err := json.Marshal(added)
	if err != nil {
		return err
	}
	return fault.Do(fault.Grow, func() error {
		if err := os.Mkdir(aside, 0o700); err != nil {
			return err
		}
		return os.WriteFile(Join(aside, addedFile), text, 0o600)
	})
}

// A Leftover is what a writer that died has left in a local folder. Either of
// its two folders may be missing.
type Leftover struct {
	New     *Folder
	Earlier string
}

// Leftovers finds those of a folder whose lock the caller holds.
func Leftovers(dir string) (found []Leftover) {
	entries, _ := os.ReadDir(dir) // what cannot be listed stays
	var ids []string
	for _, entry := range entries {
		if match := hiddenFolder.FindStringSubmatch(entry.Name()); match != nil && entry.IsDir() && !slices.Contains(ids, match[1]) {
			ids = append(ids, match[1])
		}
	}
	for _, id := range ids {
		staging := Join(dir, newPrefix+id)
		if lock, err := tryLock(staging); err == nil {
			_ = lock.Close()
		} else if isFolder(staging) {
			continue // its writer lives
		}
		found = append(found, Leftover{New: &Folder{Name: dir, Local: staging}, Earlier: Join(dir, earlierPrefix+id)})
	}
	return found
}

// Undo takes back a Swap that was under way: the new files return to their
// staging folder, and the earlier ones to their places, in the given order. It
// can itself be cut off and done again.
func (l Leftover) Undo(ctx context.Context, order func(a, b string) int) (restored bool, err error) {
	dir := l.New.Name
	earlier, err := Files(ctx, l.Earlier, true)
	if err != nil {
		return false, err
	}
	earlier = slices.DeleteFunc(earlier, func(file string) bool { return file == addedFile })
	slices.SortStableFunc(earlier, order)
	var added []string
	text, _ := os.ReadFile(Join(l.Earlier, addedFile))
	_ = json.Unmarshal(text, &added) // until the list is whole, nothing moves

	var moves []move
	for _, file := range slices.Concat(added, earlier) {
		if info, err := os.Lstat(Join(dir, file)); err == nil && !info.IsDir() && filepath.IsLocal(file) {
			moves = append(moves, move{from: Join(dir, file), to: Join(l.New.Local, file), name: Join(dir, file)})
		}
	}
	for _, file := range earlier {
		moves = append(moves, move{from: Join(l.Earlier, file), to: Join(dir, file), name: Join(dir, file)})
	}
	if _, err := moveAll(moves); err != nil {
		return false, fmt.Errorf("a command died while saving, and what it set aside in %s cannot be put back: %w", l.Earlier, err)
	}
	removeEmptyFolders(dir, added)
	return len(earlier) > 0, nil
}
