package sweep

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/sweep/launch"
	"github.com/tokentape/tokentape/replay"
)

// commandLabel is the label that holds how a server was started.
const commandLabel = "server_command"

// A setting is one value of each variable.
type setting struct {
	variables []Variable
	values    []string
	command   launch.Command
	price     float64 // zero if it is unknown

	trials  []*trial // that have finished, in order
	failure *failure
}

// label is a value as it may be stored.
func (v Variable) label(value string) string {
	if v.secret && value != "" {
		return rundir.Redacted
	}
	return cmp.Or(rundir.ScrubLabel(v.Name, value), "(none)")
}

// settings lists the combinations. The last variable changes fastest.
func (o *Options) settings() (all []*setting) {
	variables, combinations := o.variables(), [][]string{nil}
	for _, v := range variables {
		var longer [][]string
		for _, values := range combinations {
			for _, value := range v.Values {
				longer = append(longer, append(slices.Clone(values), value))
			}
		}
		combinations = longer
	}
	for _, values := range combinations {
		s := &setting{variables: variables, values: values, command: o.commands()[0]}
		if len(o.Serve) > 1 {
			s.command = o.Serve[slices.Index(variables[0].Values, values[0])]
		}
		for _, p := range o.Prices { // one for a value goes before a plain one
			if value, _ := s.value(p.Name); p.Name == "" && s.price == 0 || p.Name != "" && value == p.Value {
				s.price = p.PerHour
			}
		}
		all = append(all, s)
	}
	return all
}

func (s *setting) value(name string) (string, bool) {
	i := slices.IndexFunc(s.variables, func(v Variable) bool { return sameName(v.Name, name) })
	if i < 0 {
		return "", false
	}
	return s.values[i], true
}

// on is value for a server on some port.
func (s *setting) on(port int) func(string) (string, bool) {
	return func(name string) (string, bool) {
		if name == portName {
			return strconv.Itoa(port), true
		}
		return s.value(name)
	}
}

func (s *setting) labels() map[string]string {
	labels := map[string]string{}
	for i, v := range s.variables {
		labels[v.Name] = v.label(s.values[i])
	}
	return labels
}

// String leaves out what all the settings share.
func (s *setting) String() string {
	return cmp.Or(s.describe(2), s.describe(1))
}

// describe names the variables that take at least so many values.
func (s *setting) describe(fewest int) string {
	var parts []string
	for i, v := range s.variables {
		if len(v.Values) >= fewest {
			parts = append(parts, v.Name+"="+v.label(s.values[i]))
		}
	}
	return strings.Join(parts, " ")
}

// shownCommand leaves the port open, so that it is the same in every round.
func (s *setting) shownCommand() string {
	const port = "PORT"
	return rundir.Scrub(s.command.With(func(name string) (string, bool) {
		if name == portName {
			return port, true
		}
		value, known := s.value(name)
		if known && value != "" {
			value = rundir.ScrubLabel(name, value)
		}
		return value, known
	}).String())
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// folder depends on the values alone, so that a sweep can be resumed with more of them.
func (s *setting) folder() string {
	whole := s.describe(1)
	name := strings.Trim(notInNames.ReplaceAllString(strings.ToLower(whole), "-"), "-")
	return fmt.Sprintf("%s-%06x", name[:min(len(name), 60)], mix.String(whole)>>40)
}

// replayOn aims a replay at the setting's server.
func (s *setting) replayOn(port int, c replay.Config) replay.Config {
	c.Target, c.Model = launch.Fill(cmp.Or(c.Target, "http://127.0.0.1:{port}"), s.on(port)), launch.Fill(c.Model, s.on(port))
	c.Metrics = launch.Command(c.Metrics).With(s.on(port))
	c.ReplicaURLs = launch.Command(c.ReplicaURLs).With(s.on(port))
	labels := map[string]string{commandLabel: s.shownCommand()}
	if s.price > 0 {
		labels[rundir.PriceLabel] = strconv.FormatFloat(s.price, 'f', -1, 64)
	}
	maps.Copy(labels, c.Labels)
	maps.Copy(labels, s.labels())
	c.Labels, c.Varied, c.Repeat = labels, slices.Sorted(maps.Keys(s.labels())), 0
	return c
}
