package workload

import (
	"iter"
	"slices"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/privacy/shape"
	"github.com/tokentape/tokentape/internal/trace"
)

// Records calls visit, in arrival order, with the records of some of the workload's
// requests, and with every gap record. They make a whole trace: a text that only the
// other requests had in full is spelled out again.
func (w *Workload) Records(requests iter.Seq[*Request], visit func(*format.Record) error) error {
	indexes := slices.Clone(w.gaps)
	for r := range requests {
		indexes = append(indexes, r.record)
	}
	slices.Sort(indexes)
	restorer, err := w.restorerFor(indexes)
	if err != nil {
		return err
	}
	for _, i := range indexes {
		record, err := w.records.At(i)
		if err != nil {
			return err
		}
		if restorer.Lacks() && record.Mode == trace.ModeShape {
			record.Body = restorer.Restore(record.Body)
		}
		if err := visit(record); err != nil {
			return err
		}
	}
	return nil
}

func (w *Workload) restorerFor(kept []int) (*shape.Restorer, error) {
	restorer := new(shape.Restorer)
	if !w.abridged || len(kept) == 0 || len(kept) == w.records.Len() {
		return restorer, nil
	}
	for _, i := range kept {
		if err := w.showShapes(i, restorer.Keeps); err != nil {
			return nil, err
		}
	}
	for i := 0; i < kept[len(kept)-1] && restorer.Lacks(); i++ {
		if _, isKept := slices.BinarySearch(kept, i); isKept {
			continue
		}
		if err := w.showShapes(i, restorer.Leaves); err != nil {
			return nil, err
		}
	}
	return restorer, nil
}

// showShapes shows the body and the reply of a record that is in shape mode.
func (w *Workload) showShapes(i int, see func([]byte)) error {
	record, err := w.records.At(i)
	if err == nil && record.Mode == trace.ModeShape {
		see(record.Body)
		see(record.Reply)
	}
	return err
}
