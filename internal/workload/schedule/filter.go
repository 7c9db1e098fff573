package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/workload"
)

// What makes a window busy.
const (
	ByTokens   = "tokens"
	ByRequests = "requests"
)

// Filter takes part of a trace and changes nothing in it. Its zero value takes all.
type Filter struct {
	OnlyModels, OnlyAPIs, OnlyClasses, OnlySources []string

	From, To time.Duration // counted from the trace's first request
	Peak     time.Duration // take the busiest window of this length
	PeakBy   string        // "tokens" (the default) or "requests"

	FromTime, ToTime string // real times in the place of From and To, until [Resolve]
}

// ErrNothingSelected means that no request passes the selection.
var ErrNothingSelected = errors.New("no request of the trace is in the selection; 'tokentape inspect' shows its length, sessions, models, classes and sources")

// Check names the flag at fault if a filter makes no sense.
func Check(f Filter) error {
	switch {
	case f.From < 0 || f.To < 0 || f.Peak < 0:
		return errors.New("--from, --to and --peak cannot be negative")
	case f.To > 0 && f.To <= f.From:
		return errors.New("--to must be later than --from")
	case f.From > 0 && f.FromTime != "", f.To > 0 && f.ToTime != "":
		return errors.New("--from and --to each take one time")
	case f.Peak > 0 && (f.From > 0 || f.FromTime != ""):
		return errors.New("--peak and --from cannot be combined: each chooses the window")
	case f.Peak > 0 && (f.To > 0 || f.ToTime != ""):
		return errors.New("--peak and --to cannot be combined: each chooses the window")
	case f.PeakBy != "" && f.PeakBy != ByTokens && f.PeakBy != ByRequests:
		return fmt.Errorf("--peak-by cannot be %q; choose from tokens, requests", f.PeakBy)
	case f.PeakBy != "" && f.Peak == 0:
		return errors.New("--peak-by needs --peak")
	}
	for _, name := range f.OnlyAPIs {
		if api.ByName(name) == nil {
			return fmt.Errorf("--only-api cannot be %q; choose from %s", name, strings.Join(api.Names(), ", "))
		}
	}
	return nil
}

// Requests is a workload or a sizing of one, as far as a schedule needs one.
type Requests interface {
	Len() int
	Request(i int) *workload.Request
}

// candidate is what selection needs to know of a request.
type candidate struct {
	arrival       time.Duration
	rootKey       uint64
	index, root   int32
	parent, after int32
	tokens        int32
	part          int32 // see byFactor
}

// apply returns the requests that pass, and the window, which Peak may have chosen.
func (f Filter) apply(requests Requests) (kept []candidate, from, to time.Duration) {
	allows := func(wanted []string, value string) bool { return len(wanted) == 0 || slices.Contains(wanted, value) }
	var demands []Demand
	kept = make([]candidate, 0, requests.Len())
	for i := range requests.Len() {
		r := requests.Request(i)
		if allows(f.OnlyModels, r.Model) && allows(f.OnlyAPIs, r.APIName()) && allows(f.OnlyClasses, r.Class) && allows(f.OnlySources, r.Source) {
			demand := DemandOf(r)
			kept = append(kept, candidate{
				arrival: r.Arrival, rootKey: r.Session.RootKey, index: int32(i), root: int32(r.Session.RootIndex),
				parent: int32(r.Parent), after: int32(r.After), tokens: int32(min(demand.Tokens, math.MaxInt32)),
			})
			if f.Peak > 0 {
				demands = append(demands, demand)
			}
		}
	}
	if len(kept) == 0 {
		return nil, f.From, f.To
	}
	origin := requests.Request(0).Arrival
	from, to = f.From, f.To
	if f.Peak > 0 {
		from = Busiest(demands, f.Peak, f.PeakBy).Start - origin
		to = from + f.Peak
	}
	return slices.DeleteFunc(kept, func(c candidate) bool {
		offset := c.arrival - origin
		return offset < from || to > 0 && offset >= to
	}), from, to
}

func indexes(kept []candidate) []int {
	list := make([]int, len(kept))
	for i, c := range kept {
		list[i] = int(c.index)
	}
	return list
}

// Select returns the indexes of the requests that pass a filter, at most limit of them if that is set.
func Select(w *workload.Workload, f Filter, limit int) ([]int, error) {
	f, err := Resolve(f, w)
	if err != nil {
		return nil, err
	}
	kept, _, _ := f.apply(w)
	if len(kept) == 0 {
		return nil, ErrNothingSelected
	}
	return indexes(kept[:min(len(kept), cmp.Or(limit, len(kept)))]), nil
}

// Cut writes the records that pass a filter, at most limit of them if that is
// set, and returns how many requests they were. The gap records that touch the
// window go with them, so that the cut does not look more complete than it is.
func Cut(w *workload.Workload, f Filter, limit int, write func(*format.Record) error) (int, error) {
	f, err := Resolve(f, w)
	if err != nil {
		return 0, err
	}
	kept, from, to := f.apply(w)
	if len(kept) == 0 {
		return 0, ErrNothingSelected
	}
	origin := w.Request(0).Arrival
	if limit > 0 && limit < len(kept) {
		kept, to = kept[:limit], kept[limit].arrival-origin
	}
	requests, next := indexes(kept), 0
	return len(kept), w.Records(w.Some(requests), func(record *format.Record) (err error) {
		if gap := record.Gap; gap != nil {
			first, last := time.Duration(gap.From)*time.Microsecond-origin, time.Duration(gap.To)*time.Microsecond-origin
			if from > 0 && last < from || to > 0 && first >= to {
				return nil
			}
			return write(record)
		}
		r := w.Request(requests[next])
		next++
		if _, isKept := slices.BinarySearch(requests, r.Continues()); !isKept {
			if record, err = w.Standalone(r, record); err != nil {
				return err
			}
		}
		return write(record)
	})
}
