package replay

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"
)

// settings points, by flag, to the fields that every shard takes from the plan.
func (c *Config) settings() map[string]any {
	return map[string]any{
		"skip-bad": &c.SkipBad, "model": &c.Model, "session-header": &c.SessionHeader,
		"only-model": &c.OnlyModels, "only-api": &c.OnlyAPIs, "only-class": &c.OnlyClasses, "only-source": &c.OnlySources,
		"from": (*duration)(&c.From), "to": (*duration)(&c.To), "peak": (*duration)(&c.Peak), "peak-by": &c.PeakBy,
		"sample": &c.Sample, "replicas": &c.Replicas, "users": &c.Users, "limit": &c.Limit,
		"duration": (*duration)(&c.Duration), "loop": &c.Loop, "seed": (*hexNumber)(&c.Seed),
		"speed": &c.Speed, "pacing": &c.Pacing, "max-gap": (*duration)(&c.MaxGap),
		"rate": (*unbounded)(&c.Rate), "burstiness": (*unbounded)(&c.Burstiness),
		"ramp-up-strategy": &c.RampUpStrategy, "ramp-up-start-rps": &c.RampUpStartRPS, "ramp-up-end-rps": &c.RampUpEndRPS,
		"concurrency": &c.Concurrency, "max-concurrency": &c.MaxConcurrency,
		"cache": &c.Cache, "reset-cache": &c.ResetCache, "session-mode": &c.SessionMode, "history": &c.History,
		"output-length": &c.OutputLength, "scale-lengths": &c.ScaleLengths, "too-long": &c.TooLong, "remote-media": &c.RemoteMedia,
		"context-length": &c.ContextLength, "block-size": &c.BlockSize, "warmup": &c.Warmup,
		"slo": &c.SLO, "max-error-rate": &c.MaxErrorRate, "grace": (*duration)(&c.Grace),
		"first-byte-timeout": (*duration)(&c.FirstByteTimeout), "idle-timeout": (*duration)(&c.IdleTimeout),
		"question": &c.Question,
	}
}

// encodeSettings leaves out those that were not given.
func (c *Config) encodeSettings() map[string]json.RawMessage {
	encoded := map[string]json.RawMessage{}
	for flag, field := range c.settings() {
		if !reflect.ValueOf(field).Elem().IsZero() {
			encoded[flag], _ = json.Marshal(field) // validated, so finite
		}
	}
	return encoded
}

// takeSettings fills in a plan's settings. One that is given again must agree.
func (c *Config) takeSettings(stored map[string]json.RawMessage) error {
	var planned Config
	fields := planned.settings()
	for flag, value := range stored {
		if fields[flag] == nil || json.Unmarshal(value, fields[flag]) != nil {
			return fmt.Errorf("%s is damaged, or from a later release: its setting %q cannot be read", c.Plan, flag)
		}
	}
	defaulted, own := planned.withDefaults(), c.settings()
	for _, flag := range slices.Sorted(maps.Keys(own)) {
		field := reflect.ValueOf(own[flag]).Elem()
		if !field.IsZero() && !reflect.DeepEqual(own[flag], defaulted.settings()[flag]) && !reflect.DeepEqual(own[flag], fields[flag]) {
			return configErrorf("--%s differs from the plan's; leave it out, or prepare another plan", flag)
		}
		field.Set(reflect.ValueOf(fields[flag]).Elem())
	}
	return nil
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
