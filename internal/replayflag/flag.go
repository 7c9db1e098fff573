// Package replayflag describes each setting of a replay once. Its flag and help,
// its checks, its place in a shard plan and in a run's contract, and what compare
// makes of a difference in it all follow from its row in [All].
package replayflag

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"
)

// Flag is one setting. The Go type of its field decides how a value is written.
type Flag struct {
	Name, Alias string
	Field       string // of replay.Config
	TimeField   string // takes the value in Field's place if it is a real time
	Usage       string
	Default     string // as help words it

	Choices []string
	Example string  // of a factor, which may be written 2, 2x or 200%; a number without one is a rate
	Least   int     // of a count
	Most    float64 // zero is any finite number

	// Key is its place in a run's contract, under Selection or Load. It is empty
	// for a setting that changes neither what is sent nor when.
	Key string
	// AsRecorded is the contract's value when the replay is the recording's own.
	AsRecorded string
	Traits     Trait
}

// The parts of a contract that hold settings.
const (
	Selection = "selection."
	Load      = "load."
)

// Trait is a set of facts about a flag. With none, shards take it from their plan,
// and compare counts any difference in it, between runs or from a recording.
type Trait uint

// Traits.
const (
	Secret     Trait = 1 << iota // never repeated in a message or a stored command
	Local                        // each shard has its own, or the plan holds it in a form of its own
	Cuts                         // it takes part of a trace and changes nothing, so convert has it too
	MayBeZero                    // a time that can be given as zero
	ShapesLoad                   // a capacity search leaves it out of its baseline
	NeedsTimes                   // it is an error on a trace without arrival times
	BendsTimes                   // it changes the recorded times, so it cannot go with generated ones
	OneRun                       // a capacity search does not offer it
	RunsOnly                     // a recording has nothing to compare it with
	Live                         // it is about a real server or a run's record, so predict does not offer it
	Incidental                   // runs that differ in it are comparable
	Imports                      // it says how to read another tool's file, so every command that takes a trace has it
)

// Is reports whether the flag has any of some traits.
func (f Flag) Is(traits Trait) bool { return f.Traits&traits != 0 }

// Group is a heading in the help, and its flags.
type Group struct {
	Title string
	Flags []Flag
}

// All yields every flag, in the order of the help.
func All(yield func(Flag) bool) {
	for _, group := range Groups {
		for _, f := range group.Flags {
			if !yield(f) {
				return
			}
		}
	}
}

// Named returns a flag that is known to exist.
func Named(name string) Flag {
	for f := range All {
		if f.Name == name {
			return f
		}
	}
	panic("replay has no flag " + name)
}

// In returns a pointer to the flag's field in the struct that config points to.
func (f Flag) In(config any) any { return f.field(config).Addr().Interface() }

// TimeIn is In for the TimeField.
func (f Flag) TimeIn(config any) *string { return Flag{Field: f.TimeField}.In(config).(*string) }

func (f Flag) field(config any) reflect.Value {
	return reflect.ValueOf(config).Elem().FieldByName(f.Field)
}

// Given lists, with their dashes, the flags of some traits that config sets.
func Given(config any, traits Trait) (names []string) {
	for f := range All {
		if f.Is(traits) && !f.field(config).IsZero() {
			names = append(names, "--"+f.Name)
		}
	}
	return names
}

// Clear unsets the flags of some traits.
func Clear(config any, traits Trait) {
	for f := range All {
		if f.Is(traits) {
			f.field(config).SetZero()
		}
	}
}

// Check names the first flag whose value is outside its choices or its range.
func Check(config any) error {
	for f := range All {
		var err error
		switch value := f.field(config).Interface().(type) {
		case string:
			err = f.checkChoice(value)
		case int:
			err = f.checkNumber(float64(value))
		case time.Duration:
			err = f.checkNumber(float64(value))
		case float64:
			err = f.checkNumber(value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f Flag) checkChoice(value string) error {
	if value == "" || len(f.Choices) == 0 || slices.Contains(f.Choices, value) {
		return nil
	}
	return fmt.Errorf("--%s cannot be %q; choose from %s", f.Name, value, strings.Join(f.Choices, ", "))
}

func (f Flag) checkNumber(value float64) error {
	most := f.Most
	if most == 0 {
		most = math.MaxFloat64
	}
	switch {
	case value > most && most == 1:
		return fmt.Errorf("--%s is a share: write it like 10%% or 0.1", f.Name)
	case value > most:
		return fmt.Errorf("--%s is too large", f.Name)
	case value < 0 || math.IsNaN(value):
		return fmt.Errorf("--%s must be above zero", f.Name)
	}
	return nil
}
