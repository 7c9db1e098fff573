package rowtable

import (
	"os"
	"path/filepath"
)

// Files is how many of the table's two files hold something.
func (t *Table) Files() int { return int(min(t.fields.written, 1) + min(t.gaps.written, 1)) }

func (t *Table) GapBytes() int64 { return t.gaps.size() }

func (t *Table) Stuck() bool { return t.gaps.stuck }

func (t *Table) DamageFields() error { return t.fields.file.Truncate(spillBuffer / 2) }

func (t *Table) DamageGaps() error { return t.gaps.file.Truncate(spillBuffer / 2) }

// FillDisk leaves the gaps in a file that can be read but not written.
func (t *Table) FillDisk(dir string) error {
	held, err := t.gaps.read(0, int(t.gaps.written))
	if err != nil {
		return err
	}
	name := filepath.Join(dir, "gaps")
	if err := os.WriteFile(name, held, 0o600); err != nil {
		return err
	}
	_ = t.gaps.file.Close()
	t.gaps.file, err = os.Open(name)
	return err
}
