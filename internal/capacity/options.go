package capacity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/predict"
	"github.com/tokentape/tokentape/internal/replayflag"
	"github.com/tokentape/tokentape/internal/workload/schedule"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/result"
)

// What a search can vary.
const (
	ByUsers       = "users"
	BySpeed       = "speed"
	ByRate        = "rate"
	ByConcurrency = "concurrency"
	byClass       = "class:" // and its name
)

// grownClass is the class whose users a search varies, if it is one by class.
func grownClass(by string) (name string, isByClass bool) {
	name, isByClass = strings.CutPrefix(by, byClass)
	return name, isByClass && name != ""
}

// Defaults.
const (
	DefaultHeadroom = 0.2
	DefaultMaxSteps = 8
)

// Options describe a search.
type Options struct {
	Replay replay.Config // everything but the load

	By       string
	Steps    []float64 // run these loads instead of searching
	Start    float64
	MaxSteps int
	Resume   bool // take the finished steps in Replay.Out as they are

	predict.Basis // of the prediction that the search starts from
	NoPredict     bool

	Headroom float64
	Demand   float64 // the load to plan replicas for; by default the recorded one
	// DemandIsMultiple makes Demand a multiple of the recorded load, as it always
	// is by users and by speed.
	DemandIsMultiple bool
	CostPerHour      float64 // of the target
}

// Check names the flag at fault if the options make no sense.
func (o Options) Check() error {
	by, c := cmp.Or(o.By, ByUsers), o.Replay
	given, known := map[string]bool{ByUsers: c.Users > 0, BySpeed: c.Speed > 0, ByRate: c.Rate > 0, ByConcurrency: c.Concurrency > 0}[by]
	fractional := func(load float64) bool { return load != math.Trunc(load) }
	class, isByClass := grownClass(by)
	scaled, _ := schedule.ParseClassUsers(c.ClassUsers) // replay checks them
	switch {
	case !known && !isByClass:
		return fmt.Errorf("--by cannot be %q; choose from users, speed, rate, concurrency, class:NAME", by)
	case isByClass && scaled[class] != 0:
		return fmt.Errorf("--class-users cannot name %s under --by %s: the search sets it; see --start and --steps", class, by)
	case isByClass && o.Demand > 0:
		return errors.New("--demand cannot be used with --by class, since the other classes need replicas too; search --by users with --class-users")
	case given:
		return fmt.Errorf("--%s and --by %s cannot be combined: the search sets it; see --start and --steps", by, by)
	case (by == ByUsers || isByClass) && (c.Rate > 0 || c.Concurrency > 0):
		return fmt.Errorf("--by %s cannot be combined with --rate or --concurrency, which would fix the load; search --by one of them", by)
	case c.RampUpStrategy != "":
		return errors.New("--ramp-up-strategy cannot be used here: each step holds one load")
	case len(c.SLO) == 0:
		return errors.New("say what the server must meet, like --slo 'ttft.p95<2s'")
	case len(o.Steps) > 0 && o.Start > 0:
		return errors.New("--steps and --start cannot be combined: given steps are not searched")
	case len(o.Steps) > 0 && o.MaxSteps > 0:
		return errors.New("--steps and --max-steps cannot be combined: given steps are not searched")
	case by == ByConcurrency && (fractional(o.Start) || slices.ContainsFunc(o.Steps, fractional)):
		return errors.New("--by concurrency needs whole numbers in --start and --steps")
	case by == ByConcurrency && o.DemandIsMultiple:
		return errors.New("--demand counts open requests under --by concurrency, so write it without x or %")
	case o.Resume && c.Force:
		return errors.New("--resume and --force cannot be combined: one keeps the finished steps, and the other replaces them")
	case o.Headroom < 0 || o.Headroom >= 1:
		return errors.New("--headroom is a share below 100%, such as 20%")
	case o.NoPredict && (o.Profile != "" || len(o.Calibrate) > 0):
		return errors.New("--no-predict cannot be combined with --calibrate or --profile, which are for the prediction")
	}
	return o.Basis.Check()
}

func (o Options) withDefaults() Options {
	o.By, o.MaxSteps = cmp.Or(o.By, ByUsers), cmp.Or(o.MaxSteps, DefaultMaxSteps)
	o.Replay.Cache = cmp.Or(o.Replay.Cache, "warm")
	o.Replay.Question = cmp.Or(o.Replay.Question, result.QuestionCapacity)
	return o
}

// load reads the trace once, unless the caller has, so that every step sends the same workload.
func (o *Options) load(ctx context.Context) (release func(), err error) {
	if o.Replay.Workload != nil {
		return func() {}, nil
	}
	o.Replay.Workload, err = replay.Load(ctx, o.at(cmp.Or(o.Start, 1)))
	return func() { _ = o.Replay.Workload.Close() }, err
}

// at is the replay of one step.
func (o Options) at(load float64) replay.Config {
	c := o.Replay
	switch o.By {
	case ByUsers:
		c.Users = load
	case BySpeed:
		c.Speed = load
	case ByRate:
		c.Rate = load
	case ByConcurrency:
		c.Concurrency = int(load)
	}
	class, isByClass := grownClass(o.By)
	if isByClass {
		c.ClassUsers = slices.Concat(c.ClassUsers, schedule.ClassUsers{class: load}.Settings())
	}
	if (o.By == ByUsers || isByClass) && len(o.Replay.ClassUsers) == 0 && load*cmp.Or(o.Replay.Users, 1) <= 1 && c.SessionMode == "shared" {
		c.SessionMode = "" // there are no copies yet
	}
	return c
}

// asRecorded is the selection with nothing that shapes the load.
func (o Options) asRecorded() replay.Config {
	c := o.Replay
	replayflag.Clear(&c, replayflag.ShapesLoad)
	return c
}

// scale is how much of the recorded traffic a load of 1x is, after --sample and
// the factor that the search does not vary.
func (o Options) scale() float64 {
	return cmp.Or(o.Replay.Sample, 1) * cmp.Or(o.Replay.Users, 1) * cmp.Or(o.Replay.Speed, 1)
}

func (o Options) replicas() (recorded, replayed float64) {
	recorded, replayed, _ = schedule.ParseReplicas(o.Replay.Replicas) // replay has checked it
	return recorded, replayed
}
