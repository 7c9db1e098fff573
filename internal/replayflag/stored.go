package replayflag

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/base/mix"
)

// Encode returns the settings that shards take from their plan, by flag. It leaves
// out those that are not set.
func Encode(config any) map[string]json.RawMessage {
	encoded := map[string]json.RawMessage{}
	for f := range All {
		if !f.Is(Local) && !f.field(config).IsZero() {
			encoded[f.Name], _ = json.Marshal(f.inPlan(config)) // checked, so finite
		}
	}
	return encoded
}

// Decode fills in what Encode returned.
func Decode(stored map[string]json.RawMessage, config any) error {
	fields := map[string]any{}
	for f := range All {
		if !f.Is(Local) {
			fields[f.Name] = f.inPlan(config)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		if fields[name] == nil || json.Unmarshal(stored[name], fields[name]) != nil {
			return fmt.Errorf("its setting %q cannot be read", name)
		}
	}
	return nil
}

// Adopt gives a shard's config the planned settings. One that the shard sets too must
// be the same as planned, with or without the defaults.
func Adopt(config, planned, withDefaults any) error {
	for f := range All {
		if f.Is(Local) {
			continue
		}
		own := f.field(config)
		agrees := func(other any) bool { return reflect.DeepEqual(own.Interface(), f.field(other).Interface()) }
		if !own.IsZero() && !agrees(planned) && !agrees(withDefaults) {
			return fmt.Errorf("--%s differs from the plan's; leave it out, or prepare another plan", f.Name)
		}
		own.Set(f.field(planned))
	}
	return nil
}

// inPlan points to the flag's field, as a type that a plan can hold.
func (f Flag) inPlan(config any) any {
	switch field := f.In(config).(type) {
	case *time.Duration:
		return (*duration)(field)
	case *uint64:
		return (*mix.Hex)(field)
	case *float64:
		if math.IsInf(f.Most, 1) {
			return (*unbounded)(field)
		}
	}
	return f.In(config)
}

// Record fills in a part of a contract with the settings that belong there. Times
// are in seconds. A number that can be infinite is left to the caller.
func Record(config any, part string, into any) {
	values := map[string]any{}
	for f := range All {
		key, belongs := strings.CutPrefix(f.Key, part)
		if !belongs || f.field(config).IsZero() || math.IsInf(f.Most, 1) {
			continue
		}
		values[key] = f.field(config).Interface()
		if d, isTime := values[key].(time.Duration); isTime {
			values[key] = d.Seconds()
		}
	}
	// A test shows that every key has a field of its type.
	text, _ := json.Marshal(values)
	_ = json.Unmarshal(text, into)
}

// Difference is the name by which compare knows a difference in the flag, or
// empty if a contract does not hold it.
func (f Flag) Difference() string {
	_, key, _ := strings.Cut(f.Key, ".")
	return strings.TrimSuffix(key, "_s")
}

// duration is written as on the command line.
type duration time.Duration

func (d duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

func (d *duration) UnmarshalText(text []byte) error {
	value, err := time.ParseDuration(string(text))
	*d = duration(value)
	return err
}

// unbounded is a number that can be infinite, which JSON's cannot.
type unbounded float64

func (n unbounded) MarshalText() ([]byte, error) {
	return strconv.AppendFloat(nil, float64(n), 'g', -1, 64), nil
}

func (n *unbounded) UnmarshalText(text []byte) error {
	value, err := strconv.ParseFloat(string(text), 64)
	*n = unbounded(value)
	return err
}
