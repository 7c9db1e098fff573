package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/render/progress"
	"github.com/tokentape/tokentape/internal/replayflag"
	"github.com/tokentape/tokentape/internal/trace/source"
	"github.com/tokentape/tokentape/internal/trace/source/foreign"
	"github.com/tokentape/tokentape/internal/workload"
)

func skipBadFlag() cli.Flag { return switchFlag("skip-bad", "", replayflag.Named("skip-bad").Usage) }

// importSections are the flags that say how to read another tool's file. The commands
// that replay have them among replay's own.
func importSections(command string, into *foreign.Flags) []section {
	var s section
	for _, group := range replayflag.Groups {
		for _, f := range group.Flags {
			// generate's --api is that of the requests it makes.
			if f.Is(replayflag.Imports) && (command != "generate" || f.Name != "api") {
				s.title, s.options = group.Title, append(s.options, optionIn(f, into))
			}
		}
	}
	return []section{s}
}

// givenImports is the import flags for repeating them in another command.
func givenImports(c *cli.Context) []section {
	return importSections(c.Command.Name, new(foreign.Flags))
}

// reading is how a trace is to be read.
type reading struct {
	scale float64
	// shared is for one of several traces, so that a flag need only apply to another.
	shared bool
}

func (r reading) options(c *cli.Context) (source.Options, error) {
	var flags foreign.Flags
	if err := readOptions(c, importSections(c.Command.Name, &flags)); err != nil {
		return source.Options{}, err
	}
	options, err := flags.Options()
	if err != nil {
		return options, usageErrorf("%w", err)
	}
	options.SkipBad, options.Shared = c.Bool("skip-bad"), r.shared
	return options, nil
}

// openTrace reads traces as the command's flags say. The caller closes the result.
func openTrace(c *cli.Context, paths []string, how reading) (*source.Trace, error) {
	options, err := how.options(c)
	if err != nil {
		return nil, err
	}
	stop := progress.New(c.App.ErrWriter).Follow(readingTheTrace)
	records, err := source.OpenWith(c.Context, paths, c.App.Reader, options)
	stop()
	if errors.Is(err, foreign.ErrUnusedFlag) {
		return nil, usageErrorf("%w", err)
	} else if err != nil {
		return nil, err
	}
	for _, line := range records.Imports() {
		fmt.Fprintln(c.App.ErrWriter, line)
	}
	return records, nil
}

func readingTheTrace() string { return "reading the trace" }

// openWorkload reads traces as a workload. The caller closes the first result.
func openWorkload(c *cli.Context, paths []string, how reading) (*source.Trace, *workload.Workload, error) {
	records, err := openTrace(c, paths, how)
	if err != nil {
		return nil, nil, err
	}
	defer progress.New(c.App.ErrWriter).Follow(readingTheTrace)()
	loaded, err := workload.Load(c.Context, records)
	if err == nil {
		loaded, err = loaded.Scaled(c.Context, how.scale)
	}
	if errors.Is(err, workload.ErrUnscalable) {
		err = usageErrorf("%w", err)
	}
	if err != nil {
		records.Close()
		return nil, nil, err
	}
	return records, loaded, nil
}

// importUse follows which import flags none of a command's traces had a use for.
type importUse struct{ unused, formats []string }

func newImportUse(c *cli.Context) (u importUse) {
	for _, o := range givenImports(c)[0].options {
		if o.isSet(c) {
			u.unused = append(u.unused, "--"+o.name)
		}
	}
	return u
}

func (u *importUse) add(records *source.Trace) {
	unused, formats := records.Unused()
	u.unused = slices.DeleteFunc(u.unused, func(name string) bool { return !slices.Contains(unused, name) })
	u.formats = append(u.formats, formats...)
}

func (u *importUse) check() error {
	if len(u.unused) == 0 {
		return nil
	}
	if len(u.formats) == 0 {
		return usageErrorf("%s does not apply, since no trace is read; leave it out", u.unused[0])
	}
	return usageErrorf("%w", foreign.RefuseUnused(u.unused, u.formats))
}
