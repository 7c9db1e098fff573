package sweep

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/report"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/storage/filelock"
	"github.com/tokentape/tokentape/replay"
)

// The files of a sweep's folder, beside its report.
const (
	resultFile = "sweep.json"
	planFile   = rundir.SweepPlanFile
	runsDir    = "runs"
	// failedFile lies beside a run whose server failed, which may itself look whole.
	failedFile = "failed.txt"
)

// plan is written before the first run, and is what a resumed sweep must agree with.
type plan struct {
	V int `json:"v"`
	// Started tells this sweep's runs from those of one that it has replaced.
	Started time.Time `json:"started"`
	// Parts has a hash of each thing that must stay the same. Values and rounds may be added.
	Parts map[string]mix.Hex `json:"parts"`
}

type folder struct {
	name string
	plan plan
	lock *os.File
}

func partsOf(o *Options, preview *replay.Preview) map[string]mix.Hex {
	var commands, names []string
	for _, command := range o.commands() {
		commands = append(commands, rundir.Scrub(command.String()))
	}
	for _, v := range o.variables() {
		names = append(names, v.Name)
	}
	s, parts, labels := &o.Search, map[string]mix.Hex{}, map[string]string{}
	for name, value := range s.Replay.Labels {
		labels[name] = rundir.ScrubLabel(name, value)
	}
	for name, part := range map[string]any{
		"the trace or its selection": preview.Workload, "the load": preview.Load, "the objectives": s.Replay.SLO, "the model": s.Replay.Model,
		"the target": rundir.Scrub(s.Replay.Target), "the headers": slices.Sorted(maps.Keys(s.Replay.Header)), "the labels": labels,
		"the command": commands, "what is varied": names, "the search": []any{o.Capacity, s.By, s.Steps, s.Start, s.Headroom},
	} {
		text, _ := json.Marshal(part) // of plain fields
		parts[name] = mix.Hex(mix.String(string(text)))
	}
	return parts
}

// openFolder begins a sweep there, or takes one up. The caller closes it.
func openFolder(ctx context.Context, o *Options, preview *replay.Preview) (*folder, error) {
	f := &folder{name: o.Search.Replay.Out, plan: plan{V: 1, Started: time.Now().UTC(), Parts: partsOf(o, preview)}}
	err := f.reserve(o.Search.Resume)
	if err == nil {
		err = f.begin(ctx, o.Search.Resume, o.Search.Replay.Force)
	}
	if err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *folder) reserve(resume bool) (err error) {
	if storage.IsRemote(f.name) {
		return nil
	}
	if _, err := os.Stat(f.name); err != nil && resume {
		return f.nothingToResume()
	}
	if err := storage.CheckFolder(f.name); err != nil {
		return err
	}
	if f.lock, err = os.Open(f.name); err == nil && errors.Is(filelock.Try(f.lock), filelock.ErrTaken) {
		return fmt.Errorf("another sweep or run is under way in %s; give each its own --out", f.name)
	}
	return err
}

func (f *folder) nothingToResume() error {
	return fmt.Errorf("%s holds no sweep to resume; check --out, or leave out --resume", f.name)
}

func (f *folder) begin(ctx context.Context, resume, force bool) error {
	path := storage.Join(f.name, planFile)
	for _, other := range []string{rundir.RecordFile, rundir.CapacityFile} {
		if found, _ := storage.Exists(ctx, storage.Join(f.name, other)); found {
			return fmt.Errorf("%s holds a run or a search; choose another --out", f.name)
		}
	}
	found, err := storage.Exists(ctx, path)
	switch {
	case err != nil:
		return err
	case resume && !found:
		return f.nothingToResume()
	case resume:
		return f.resume(ctx, path)
	case found && !force:
		return fmt.Errorf("%s already holds a sweep; pass --resume to go on with it, or --force to replace it", f.name)
	}
	return storage.WriteFile(ctx, path, force, func(w io.Writer) error { return rundir.WriteJSON(w, f.plan) })
}

func (f *folder) resume(ctx context.Context, path string) error {
	text, err := storage.ReadFile(ctx, path)
	if err != nil {
		return err
	}
	var saved plan
	if err := rundir.DecodeJSON(path, text, &saved); err != nil {
		return err
	}
	changed := slices.DeleteFunc(slices.Sorted(maps.Keys(f.plan.Parts)), func(name string) bool { return saved.Parts[name] == f.plan.Parts[name] })
	if len(changed) > 0 {
		return fmt.Errorf("--resume needs the flags that the sweep began with, and this differs in %s", words.List(changed))
	}
	f.plan = saved
	return nil
}

func (f *folder) id() string { return fmt.Sprintf("%016x", mix.Of(uint64(f.plan.Started.UnixNano()))) }

func markFailed(ctx context.Context, run string) error {
	return storage.WriteFile(ctx, storage.Join(run, failedFile), true, func(w io.Writer) error {
		_, err := io.WriteString(w, "The server failed during this run, so it has no rank. --resume makes it again.\n")
		return err
	})
}

func hasFailed(ctx context.Context, run string) bool {
	found, _ := storage.Exists(ctx, storage.Join(run, failedFile)) // reading the run says what is wrong
	return found
}

// owns reports whether something that started at a time is of this sweep.
func (f *folder) owns(started time.Time) bool { return !started.Before(f.plan.Started) }

// hasBegun reports whether this sweep has finished some steps of a search.
func (f *folder) hasBegun(ctx context.Context, search string) bool {
	record, err := rundir.FetchRecord(ctx, storage.Join(search, rundir.StepsDir, "baseline"))
	return err == nil && f.owns(record.Contract.Output.Started)
}

func (f *folder) save(ctx context.Context, r *Result) error {
	page := Page(r)
	write := func(name string, content func(io.Writer) error) error {
		return storage.WriteFile(ctx, storage.Join(f.name, name), true, content)
	}
	return errors.Join(write(report.HTMLFile, page.HTML), write(report.MarkdownFile, page.Markdown),
		write(resultFile, func(w io.Writer) error { return rundir.WriteJSON(w, r) }))
}

func (f *folder) close() {
	if f.lock != nil {
		_ = f.lock.Close()
	}
}
