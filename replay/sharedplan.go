package replay

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/transport"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/replay/result"
)

const planVersion = 1

// sharedPlan is the file that makes the shards of a replay agree. It holds no
// credential and no text of the trace.
type sharedPlan struct {
	V       int       `json:"v"`
	ID      string    `json:"plan"`
	StartAt time.Time `json:"start_at,omitzero"`
	Shards  int       `json:"shards,omitzero"`
	Command string    `json:"command"`

	Traces   []string                   `json:"traces"`
	Hash     string                     `json:"workload_hash"`
	Settings map[string]json.RawMessage `json:"settings"`
	Secrets  []string                   `json:"not_stored"`
	Metrics  []string                   `json:"metrics"`

	Deployment  result.Deployment     `json:"deployment"`
	Models      map[string]plan.Model `json:"models"`
	Forcing     api.Forcing           `json:"forcing"`
	Salting     workload.Salting      `json:"salting"`
	Calibration plan.Calibration      `json:"calibration"`

	Salt   mix.Hex `json:"salt"`
	Reset  string  `json:"reset"`
	Primed int     `json:"primed"`
	// PrimedFor is the cache size that the priming was worked out for, zero if that was
	// unknown. A plan without it was primed without regard to the time before its window.
	PrimedFor *int              `json:"primed_for_cache_tokens"`
	ColdStart *result.ColdStart `json:"cold_start"`
	Warnings  []string          `json:"warnings"`
}

func (p *sharedPlan) write(ctx context.Context, path string, force bool) error {
	return storage.WriteFile(ctx, path, force, func(w io.Writer) error { return rundir.WriteJSON(w, p) })
}

func readPlan(ctx context.Context, path string) (*sharedPlan, error) {
	var p sharedPlan
	text, err := storage.ReadFile(ctx, path)
	if err == nil {
		err = rundir.DecodeJSON(path, text, &p)
	}
	if err != nil {
		return nil, fmt.Errorf("--plan: %w", err)
	}
	if p.ID == "" || p.Hash == "" || p.Salt == 0 {
		return nil, fmt.Errorf("%s is not a plan; write one with replay --prepare", path)
	}
	return &p, nil
}

// locate makes the traces' names good in any working directory. What came from
// standard input has none.
func locate(traces []string) []string {
	if slices.Contains(traces, "-") {
		return nil
	}
	located := slices.Clone(traces)
	for i, name := range traces {
		if path, err := filepath.Abs(name); err == nil && !strings.Contains(name, "://") {
			located[i] = path
		}
	}
	return located
}

// withoutSecrets takes a URL that has been validated.
func withoutSecrets(url string) string {
	endpoint, _ := transport.ParseEndpoint(url)
	return endpoint.String()
}

func holdsSecrets(url string) bool { return strings.ContainsAny(url, "@?") }

func headerFlag(name string) string { return "--header '" + http.CanonicalHeaderKey(name) + ": ...'" }
