package rundir

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/storage/filelock"
	"github.com/tokentape/tokentape/internal/storage/textfile"
	"github.com/tokentape/tokentape/replay/result"
)

// maxJournalLine holds the gaps of several million events.
const maxJournalLine = 64 << 20

// OnlyJournal reports whether a directory holds a run that has not been saved.
func OnlyJournal(dir *storage.Folder) bool { return dir.Has(JournalFile) && !dir.Has(RecordFile) }

// recoverInto appends the rows of a journal to a table, and judges them as a run that died.
func recoverInto(all *rowtable.Table, dir *storage.Folder) (*result.Record, error) {
	file, err := dir.Open(JournalFile)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if onDisk, ok := file.(*os.File); ok && errors.Is(filelock.Try(onDisk), filelock.ErrTaken) {
		return nil, fmt.Errorf("the run in %s is still under way", dir.Name)
	}
	rows := rowtable.New()
	defer rows.Close()
	opening, err := readJournal(file, rows)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir.Path(JournalFile), err)
	}
	var objectives []evaluate.Objective
	for _, text := range opening.Objectives {
		o, err := evaluate.ParseObjective(text)
		if err != nil {
			return nil, fmt.Errorf("%s is damaged: %w", dir.Path(JournalFile), err)
		}
		objectives = append(objectives, o)
	}
	opening.Contract.Load.Repeats = max(1, rows.Repeats())
	record := evaluate.Run(opening.Contract, rows, objectives, evaluate.Evidence{
		Warnings: opening.Warnings, Invalid: opening.Invalid, Unfaithful: opening.Unfaithful, ColdStart: opening.ColdStart,
		Died: true, Planned: opening.Requests,
	})
	for row := range rows.Scan(rowtable.WithGaps) {
		all.Append(row)
	}
	return record, cmp.Or(rows.Err(), all.Err())
}

// readJournal puts the rows in the order of their schedule, and returns the
// opening. The last line may be cut short.
func readJournal(r io.Reader, rows *rowtable.Table) (opening *Opening, err error) {
	lines := bufio.NewScanner(textfile.NewReader(r))
	lines.Buffer(nil, maxJournalLine)
	var places []int
	damaged := 0
	for n := 1; lines.Scan(); n++ {
		var line journalLine
		switch {
		case strings.Trim(lines.Text(), " \t\x00") == "": // a power cut can leave zeros
		case damaged > 0:
			return nil, fmt.Errorf("line %d is damaged; delete it to read the rest", damaged)
		case json.Unmarshal(lines.Bytes(), &line) != nil:
			damaged = n
		case line.V > result.Version:
			return nil, fmt.Errorf("it has format version %d; upgrade tokentape to read it", line.V)
		case line.Opening != nil:
			opening = line.Opening
		case line.Row != nil:
			rows.Append(line.Row)
			places = append(places, line.Place)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, err
	} else if opening == nil {
		return nil, errors.New("the run died before it had saved anything, or this is no journal")
	}
	if damaged > 0 {
		opening.Warnings = append(opening.Warnings, fmt.Sprintf("the journal's last line, %d, is cut short or damaged and was left out", damaged))
	}
	order := make([]int, len(places))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(places[a], places[b]) })
	rows.Keep(slices.CompactFunc(order, func(a, b int) bool { return places[a] == places[b] }))
	return opening, nil
}

// SetJournalAside moves the journal of a run that died to a folder of its own, which it
// returns. That is empty for a bucket, or if there is no such journal.
func SetJournalAside(ctx context.Context, dir string) (string, error) {
	if storage.IsRemote(dir) {
		return "", nil
	}
	file, err := os.Open(storage.Join(dir, JournalFile))
	if err != nil {
		return "", nil
	}
	defer file.Close()
	if errors.Is(filelock.Try(file), filelock.ErrTaken) {
		return "", nil
	}
	aside := freeName(ctx, dir, unfinishedFolder)
	if err := os.Mkdir(aside, 0o700); err != nil {
		return "", err
	}
	return aside, os.Rename(file.Name(), storage.Join(aside, JournalFile))
}

// downloadJournal joins the parts of the latest journal in a bucket, if there is one.
func downloadJournal(ctx context.Context, folder *storage.Folder) error {
	parts, err := storage.Files(ctx, storage.Join(folder.Name, journalParts), false)
	parts = slices.DeleteFunc(parts, func(name string) bool { return !partName.MatchString(name) })
	if err != nil || len(parts) == 0 {
		return err
	}
	slices.Sort(parts)
	latest, _, _ := strings.Cut(parts[len(parts)-1], "-")
	return WriteFile(folder, JournalFile, func(w io.Writer) error {
		for _, part := range parts {
			if !strings.HasPrefix(part, latest) {
				continue
			}
			lines, err := storage.ReadFile(ctx, storage.Join(folder.Name, journalParts, part))
			if err != nil {
				return err
			}
			if _, err := w.Write(lines); err != nil {
				return err
			}
		}
		return nil
	})
}

// DiedNotice tells where SetJournalAside has put a journal.
func DiedNotice(aside string) string {
	return fmt.Sprintf("a run died before it was saved; 'tokentape report %s' opens the rows that it had finished", aside)
}
