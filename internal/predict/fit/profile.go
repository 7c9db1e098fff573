package fit

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/predict/engine"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage"
)

// Version is the format of a saved profile.
const Version = 1

// Profile is a fit: all that a prediction needs to know of one kind of replica.
type Profile struct {
	V        int          `json:"v"`
	Costs    engine.Costs `json:"costs"`
	Settings Settings     `json:"settings"`

	Requests int    `json:"requests"` // that had timings
	Fitted   Extent `json:"fitted_on"`
	Error    Error  `json:"held_out_error"`
	Poor     bool   `json:"poor"`
	// Drift is the standard deviation of the replicas' speed over time, as a share.
	Drift float64 `json:"drift"`
	// Replicas has each one's times as a multiple of the model's.
	Replicas map[string]float64 `json:"replicas"`

	Models    []string `json:"models"`
	Simulated bool     `json:"simulated"`
	// LeftOut names what the measured deployment has and the model has not.
	LeftOut  []string `json:"left_out"`
	Warnings []string `json:"warnings"`

	// Alternatives are other costs that the timings allow.
	Alternatives []engine.Costs `json:"alternatives"`
}

// Limits of a saved profile.
const (
	mostBytes  = 1 << 20
	mostMillis = 1e7
)

// Read opens a saved profile, by a path or an s3:// URL.
func Read(ctx context.Context, name string) (*Profile, error) {
	file, err := storage.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, mostBytes+1))
	if err != nil {
		return nil, err
	} else if len(text) > mostBytes {
		return nil, fmt.Errorf("%s is over 1 MiB, and so is no profile; --save-profile writes one", name)
	}
	var p Profile
	if err := rundir.DecodeJSON(name, text, &p); err != nil {
		return nil, err
	}
	if fault := p.fault(); fault != "" {
		return nil, fmt.Errorf("%s is not a profile as --save-profile writes it: %s", name, fault)
	}
	for _, s := range []*Setting{&p.Settings.CacheTokens, &p.Settings.BlockSize, &p.Settings.MaxSeqs, &p.Settings.BatchedTokens} {
		if !slices.Contains([]string{FromRecord, FromMisses, FromTimings, FromDefault}, s.From) {
			s.From = FromProfile
		}
	}
	return &p, nil
}

func (p *Profile) fault() string {
	for _, costs := range append([]engine.Costs{p.Costs}, p.Alternatives...) {
		if costs.Step == 0 || costs.Token == 0 {
			return "its costs need step_ms and token_ms"
		}
		for _, term := range costs.Terms() {
			if *term < 0 || *term > mostMillis {
				return "a cost is below zero, or longer than hours"
			}
		}
	}
	for _, off := range p.Error.Figures {
		if off <= -1 {
			return "a held_out_error is -100% or less"
		}
	}
	s := p.Settings
	if min(s.BlockSize.Value, s.MaxSeqs.Value, s.BatchedTokens.Value) < 1 || s.BlockSize.Value > math.MaxInt32 || s.CacheTokens.Value < 0 {
		return "its settings need a block_size, max_num_seqs and max_num_batched_tokens above zero"
	}
	return ""
}
