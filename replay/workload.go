package replay

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tokentape/tokentape/internal/render/progress"
	"github.com/tokentape/tokentape/internal/trace/source"
	"github.com/tokentape/tokentape/internal/trace/source/foreign"
	"github.com/tokentape/tokentape/internal/workload"
)

// Workload is a trace that has been read once. It never changes, whatever then
// happens to the trace's files. Any number of replays can use it, also at the same
// time and against different targets: set it as Config.Workload.
type Workload struct {
	names   []string
	skipBad bool
	imports Import
	trace   *source.Trace
	loaded  *workload.Workload

	mu     sync.Mutex
	scaled map[float64]*workload.Workload // by Config.ScaleLengths
	closed bool
}

// Load reads the whole of cfg.Traces, with cfg.Stdin, cfg.SkipBad and cfg.Import. It
// selects nothing: Limit, Sample, ScaleLengths, the Filter and the rest have no effect
// here, and each [Run] selects from the workload by its own Config.
//
// The rest of cfg is only checked, so that a mistake shows before a long wait. It
// can be meant for Run, [DryRun] or [Prepare], and needs no Target. A shard's that
// names no traces takes them from its plan. The caller closes the workload.
func Load(ctx context.Context, cfg Config) (*Workload, error) {
	cfg.Workload = nil
	if len(cfg.Traces) > 0 {
		// The plan may be one that Prepare has yet to write.
		cfg.Plan, cfg.Shard, cfg.Shards, cfg.StartAt, cfg.StartIn = "", 0, 0, time.Time{}, 0
	}
	if err := cfg.checkOffline(ctx); err != nil {
		return nil, err
	}
	log := progress.New(cfg.Log)
	defer log.Follow(readingTheTrace)()
	return load(ctx, &cfg, log)
}

func readingTheTrace() string { return "reading the trace" }

func load(ctx context.Context, cfg *Config, log *progress.Log) (*Workload, error) {
	options, err := foreign.Flags(cfg.Import).Options()
	if err != nil {
		return nil, configError(err.Error())
	}
	options.SkipBad = cfg.SkipBad
	trace, err := source.OpenWith(ctx, cfg.Traces, cfg.Stdin, options)
	if errors.Is(err, foreign.ErrUnusedFlag) {
		return nil, configError(err.Error())
	} else if err != nil {
		return nil, err
	}
	for _, line := range trace.Imports() {
		log.Printf("%s", line)
	}
	loaded, err := workload.Load(ctx, trace)
	if err != nil {
		trace.Close()
		return nil, err
	}
	return &Workload{
		names: slices.Clone(cfg.Traces), skipBad: cfg.SkipBad, imports: cfg.Import, trace: trace, loaded: loaded,
		scaled: map[float64]*workload.Workload{},
	}, nil
}

// Len is the number of requests in the whole trace.
func (w *Workload) Len() int { return w.loaded.Len() }

// Hash stands for the records, whichever files held them. A run's contract has it
// too, unless the run scaled their lengths.
func (w *Workload) Hash() string { return w.loaded.Hash }

// Close frees the temporary files that hold the bodies. Call it after the last replay has returned.
func (w *Workload) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil
	}
	w.closed = true
	return w.trace.Close()
}

// scaledBy works out each scale once.
func (w *Workload) scaledBy(ctx context.Context, factor float64) (*workload.Workload, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil, configErrorf("the workload has been closed")
	}
	if known := w.scaled[factor]; known != nil {
		return known, nil
	}
	scaled, err := w.loaded.Scaled(ctx, factor)
	if errors.Is(err, workload.ErrUnscalable) {
		return nil, configError(err.Error())
	} else if err != nil {
		return nil, err
	}
	w.scaled[factor] = scaled
	return scaled, nil
}

// nameWorkload says where a loaded workload came from, as a plan for shards must.
func (c *Config) nameWorkload() {
	if c.Workload != nil {
		c.Traces, c.SkipBad, c.Import = c.Workload.names, c.Workload.skipBad, c.Workload.imports
	}
}
