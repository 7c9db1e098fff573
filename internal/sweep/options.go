// Package sweep runs the same traffic against each combination of some server settings, and ranks them.
package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/capacity"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/sweep/launch"
	"github.com/tokentape/tokentape/internal/workload/schedule"
)

// mostRuns keeps a slip of the finger from taking a GPU for months.
const mostRuns = 1000

// Names that a sweep fills in itself.
const (
	portName   = "port"
	serverName = "server" // which of several commands
)

// Options describe a sweep.
type Options struct {
	// Search has the replay of each run. Its other fields count only with Capacity, and its Repeat is the rounds.
	Search   capacity.Options
	Capacity bool

	Serve  []launch.Command
	Apply  launch.Command // for a server that something else runs
	Vary   []Variable
	Prices []Price

	// Hurry is closed when a server is not to be waited for any longer. It may be nil.
	Hurry <-chan struct{}
}

// Variable is a name, and the values that it takes.
type Variable struct {
	Name   string
	Values []string
	secret bool
}

var variableName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]*(?:[_.-][A-Za-z0-9]+)*$`)

// ParseVariable reads NAME=A,B. A comma within brackets, or after a backslash, belongs to its value.
func ParseVariable(text string) (Variable, error) {
	name, list, found := strings.Cut(text, "=")
	v := Variable{Name: strings.TrimLeft(strings.TrimSpace(name), "-")}
	if !found || !variableName.MatchString(v.Name) {
		return v, errors.New("write it like seqs=16,64,256")
	}
	var value strings.Builder
	depth := 0
	for rest := list + ","; rest != ""; rest = rest[1:] {
		switch c := rest[0]; {
		case strings.HasPrefix(rest, `\,`) && len(rest) > 2:
			value.WriteByte(',')
			rest = rest[1:]
		case c == ',' && (depth == 0 || len(rest) == 1):
			v.Values = append(v.Values, strings.TrimSpace(value.String()))
			value.Reset()
		default:
			depth = max(0, depth+strings.Count("{[", string(c))-strings.Count("}]", string(c)))
			value.WriteByte(c)
		}
	}
	if depth > 0 && strings.Contains(v.Values[len(v.Values)-1], ",") {
		return v, errors.New("a bracket is not closed")
	}
	return v, nil
}

// Price is that of an hour of every setting, or of those with one value of a variable.
type Price struct {
	Name, Value string
	PerHour     float64
}

// ParsePrice reads PRICE or NAME=VALUE:PRICE.
func ParsePrice(text string) (p Price, err error) {
	at := strings.LastIndex(text, ":")
	perHour, isPrice := schedule.ParseFactor(text[at+1:])
	name, value, scoped := strings.Cut(text[:max(0, at)], "=")
	if !isPrice || at >= 0 && !scoped {
		return p, errors.New("give a price above zero, like 2.5, or gpus=2:5 for some settings")
	}
	return Price{name, value, perHour}, nil
}

func (o *Options) commands() []launch.Command {
	if o.Apply != nil {
		return []launch.Command{o.Apply}
	}
	return o.Serve
}

func (o *Options) rounds() int { return cmp.Or(o.Search.Replay.Repeat, 1) }

// variables has one more than the user's if there are several commands.
func (o *Options) variables() []Variable {
	if len(o.Serve) < 2 {
		return o.Vary
	}
	servers := Variable{Name: serverName}
	for i, command := range o.Serve {
		name := command.Program()
		if slices.ContainsFunc(slices.Delete(slices.Clone(o.Serve), i, i+1), func(c launch.Command) bool { return c.Program() == name }) {
			name = fmt.Sprintf("%s %d", name, i+1)
		}
		servers.Values = append(servers.Values, name)
	}
	return append([]Variable{servers}, o.Vary...)
}

func sameName(a, b string) bool { return rundir.LabelKey(a) == rundir.LabelKey(b) }

func (o *Options) variable(name string) *Variable {
	all := o.variables()
	if i := slices.IndexFunc(all, func(v Variable) bool { return sameName(v.Name, name) }); i >= 0 {
		return &all[i]
	}
	return nil
}

// Check names the flag at fault if the options make no sense. It quotes no command, which can hold a key.
func (o *Options) Check() error {
	target, runs := o.Search.Replay.Target, o.rounds()
	for _, v := range o.variables() {
		runs = min(runs*len(v.Values), mostRuns+1)
	}
	hasNoPort := func(c launch.Command) bool { return !slices.Contains(c.Names(), portName) }
	switch {
	case (len(o.Serve) == 0) == (o.Apply == nil):
		return errors.New("give either --serve, like 'vllm serve MODEL --port {port} --max-num-seqs {seqs}', or --apply with --target")
	case len(o.variables()) == 0:
		return errors.New("say what to try, like --vary seqs=16,64,256")
	case o.Apply != nil && (target == "" || !hasNoPort(o.Apply)):
		return errors.New("--apply needs --target, and has no {port}: something else runs the server")
	case target == "" && slices.ContainsFunc(o.Serve, hasNoPort):
		return errors.New("--serve needs {port} where the server's port goes, or else a --target")
	case runs > mostRuns:
		return fmt.Errorf("that is more than %d runs; vary less", mostRuns)
	case o.Search.Resume && o.Search.Replay.Force:
		return errors.New("--resume and --force cannot be combined: one keeps the finished runs, and the other replaces them")
	case o.Search.Replay.FailFast:
		return errors.New("--fail-fast cannot be used here: a run that is cut short has no goodput to rank by")
	}
	err := cmp.Or(o.checkVariables(), o.checkPlaceholders(), o.checkPrices())
	if err == nil && o.Capacity {
		err = o.Search.Check()
	}
	return err
}

func (o *Options) checkVariables() error {
	var names []string
	for _, v := range o.variables() {
		key, labels := rundir.LabelKey(v.Name), map[string]bool{}
		for _, value := range v.Values {
			labels[v.label(value)] = true
		}
		switch {
		case key == portName || key == commandLabel:
			return fmt.Errorf("--vary cannot name %s, which the sweep sets itself", v.Name)
		case slices.Contains(names, key):
			return fmt.Errorf("--vary names %s twice; give its values in one list", v.Name)
		case o.Search.Replay.Labels[key] != "":
			return fmt.Errorf("--label and --vary both name %s; a setting is a label already", v.Name)
		case len(labels) < len(v.Values):
			return fmt.Errorf("--vary %s has a value twice, or two that differ only in a credential; --repeat runs each several times", v.Name)
		}
		names = append(names, key)
	}
	return nil
}

var harmless = regexp.MustCompile(`^[\w@%+=:,./-]*$`)

func (o *Options) checkPlaceholders() error {
	for _, command := range o.commands() {
		for _, name := range command.Names() {
			if name != portName && o.variable(name) == nil {
				return fmt.Errorf("the command has {%s}, and no --vary names it", name)
			}
		}
		for _, name := range command.InScripts() {
			if v := o.variable(name); v != nil && slices.ContainsFunc(v.Values, func(value string) bool { return !harmless.MatchString(value) }) {
				return fmt.Errorf(`{%s} stands in a shell's script, which would run its value; pass it as an argument, like sh -c 'serve "$1"' _ {%[1]s}`, name)
			}
		}
	}
	return nil
}

func (o *Options) checkPrices() error {
	for _, p := range o.Prices {
		if v := o.variable(p.Name); p.Name != "" && (v == nil || !slices.Contains(v.Values, p.Value)) {
			return fmt.Errorf("--cost-per-hour names a value of %s that is not varied", p.Name)
		}
	}
	if len(o.Prices) > 0 && slices.ContainsFunc(o.settings(), func(s *setting) bool { return s.price == 0 }) {
		return errors.New("--cost-per-hour leaves some settings without a price; add a plain one for the rest")
	}
	return nil
}

// unused names the variables that change nothing.
func (o *Options) unused() (names []string) {
	for _, v := range o.Vary {
		uses := func(c launch.Command) bool {
			return slices.ContainsFunc(c.Names(), func(name string) bool { return sameName(name, v.Name) })
		}
		c := &o.Search.Replay
		if !slices.ContainsFunc(o.commands(), uses) && !uses(slices.Concat([]string{c.Target, c.Model}, c.Metrics, c.ReplicaURLs)) {
			names = append(names, v.Name)
		}
	}
	return names
}
