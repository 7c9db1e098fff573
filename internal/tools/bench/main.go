//go:build linux

// Bench measures tokentape and its peers side by side, against one mock on
// loopback. docs/performance.md gives each measure's method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tokentape/tokentape/internal/tools/bench/process"
)

// options are the command line.
type options struct {
	binary, release string
	out, page       string
	asJSON, keep    bool
	repeats         int
	peers           []string
	measures        []measure
	sizes           [2]int
	patience        time.Duration
}

func main() {
	if err := process.ReserveFiles(); err != nil {
		exit(1, err)
	}
	if role := os.Getenv(roleVariable); role != "" {
		exit(1, playRole(role, os.Args[1:]))
	}
	o, err := parseOptions(os.Args[1:])
	if err != nil {
		exit(2, err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err = run(ctx, o)
	stop()
	exit(1, err)
}

func exit(code int, err error) {
	if err == nil {
		os.Exit(0)
	}
	fmt.Fprintln(os.Stderr, "bench:", err)
	os.Exit(code)
}

func parseOptions(args []string) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.StringVar(&o.binary, "binary", "", "measure this `FILE`, and do not build tokentape")
	flags.StringVar(&o.release, "release", "", "compare with this `FILE`, an earlier build, named tokentape-VERSION")
	flags.StringVar(&o.out, "out", "", "add to the results.md and results.json in this `FOLDER`, after each measure")
	flags.StringVar(&o.page, "page", "", "also write the table into this Markdown `FILE`, such as docs/performance.md")
	flags.BoolVar(&o.asJSON, "json", false, "print JSON, with every repeat's value")
	flags.BoolVar(&o.keep, "keep", false, "keep the programs' logs and files")
	flags.IntVar(&o.repeats, "repeats", 3, "take the median of `N`")
	flags.DurationVar(&o.patience, "patience", 35*time.Second, "do not repeat a peer's run that took this `TIME`, or wait longer for its first Mooncake request")
	peers := flags.String("peers", "all", "`LIST` of peers: all, none, or some of "+strings.ToLower(strings.Join(allPeers, ",")))
	sizes := flags.String("sizes", "100000,1000000", "`SMALL,LARGE`: requests in the two traces of scale; with LARGE 0, only the first")
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), "usage: go run ./internal/tools/bench [flags] [MEASURE...]\n\nMeasures, or their groups proxy and replay; by default all:\n")
		for _, m := range measures {
			fmt.Fprintf(flags.Output(), "  %-9s %-7s %s\n", m.name, m.group, m.about)
		}
		fmt.Fprintln(flags.Output(), "\nFlags:")
		flags.PrintDefaults()
	}
	var names []string
	for _ = flags.Parse(args); flags.NArg() > 0; _ = flags.Parse(flags.Args()[1:]) { // flags may follow a measure
		names = append(names, flags.Arg(0))
	}

	if o.repeats < 1 || o.patience <= 0 {
		return o, errors.New("--repeats and --patience must be positive")
	}
	if _, err := fmt.Sscanf(*sizes, "%d,%d", &o.sizes[0], &o.sizes[1]); err != nil || o.sizes[0] < 1 || o.sizes[1] != 0 && o.sizes[1] <= o.sizes[0] {
		return o, errors.New("--sizes takes a smaller and a larger count, such as 100000,1000000")
	}
	if o.release, err = filepath.Abs(o.release); err != nil {
		return o, err
	}
	if o.peers, err = choosePeers(*peers); err != nil {
		return o, err
	}
	o.measures, err = chooseMeasures(names)
	return o, err
}

func choosePeers(list string) (peers []string, err error) {
	switch list {
	case "all":
		return allPeers, nil
	case "none":
		return nil, nil
	}
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(allPeers, func(peer string) bool { return strings.EqualFold(peer, name) })
		if i < 0 {
			return nil, fmt.Errorf("--peers: there is no peer %q; see --help", name)
		}
		peers = append(peers, allPeers[i])
	}
	return peers, nil
}

func chooseMeasures(names []string) ([]measure, error) {
	for _, name := range names {
		if !slices.ContainsFunc(measures, func(m measure) bool { return m.name == name || m.group == name }) {
			return nil, fmt.Errorf("there is no measure %q; see --help", name)
		}
	}
	return slices.DeleteFunc(slices.Clone(measures), func(m measure) bool {
		return len(names) > 0 && !slices.Contains(names, m.name) && !slices.Contains(names, m.group)
	}), nil
}
