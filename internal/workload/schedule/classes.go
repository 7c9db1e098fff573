package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/base/mix"
)

// ClassUsers are factors by class, which multiply with [Selection.Users].
type ClassUsers map[string]float64

// ParseFactor reads 2, 2x and 200% alike, and takes only a number above zero.
func ParseFactor(text string) (factor float64, ok bool) {
	number, percent := strings.CutSuffix(strings.ToLower(text), "%")
	if !percent {
		number = strings.TrimSuffix(number, "x")
	}
	factor, err := strconv.ParseFloat(number, 64)
	if percent {
		factor /= 100
	}
	return factor, err == nil && factor > 0 && !math.IsInf(factor, 0)
}

// ParseClassUsers reads settings such as "agents=3x".
func ParseClassUsers(settings []string) (ClassUsers, error) {
	users := ClassUsers{}
	for _, setting := range settings {
		at := strings.LastIndex(setting, "=")
		name := strings.TrimSpace(setting[:max(0, at)])
		factor, ok := ParseFactor(strings.TrimSpace(setting[at+1:]))
		switch {
		case name == "" || !ok:
			return nil, fmt.Errorf("--class-users cannot be %q: give a class and a factor above zero, like agents=3x", setting)
		case users[name] != 0:
			return nil, errors.New("--class-users names " + name + " twice; keep one")
		}
		users[name] = factor
	}
	return users, nil
}

// Settings are what ParseClassUsers reads, in one spelling and order.
func (u ClassUsers) Settings() (settings []string) {
	for _, name := range slices.Sorted(maps.Keys(u)) {
		settings = append(settings, name+"="+strconv.FormatFloat(u[name], 'f', -1, 64)+"x")
	}
	return settings
}

// Most is the largest factor of any class, counting those that are not named.
func (u ClassUsers) Most() float64 { return slices.Max(append(slices.Collect(maps.Values(u)), 1)) }

// scaled is the requests that are copied by one factor.
type scaled struct {
	requests []candidate
	factor   float64
}

// byFactor parts the requests of each scaled class from the rest, and notes each one's part.
func (s *Schedule) byFactor(requests []candidate) []scaled {
	users := s.options.ClassUsers
	if len(users) == 0 {
		return []scaled{{requests, 1}}
	}
	parts := make([]scaled, len(users)+1)
	for i := range requests {
		c := &requests[i]
		class := s.requests.Request(int(c.index)).Class
		c.part = users.partOf(class)
		parts[c.part] = scaled{append(parts[c.part].requests, *c), cmp.Or(users[class], 1)}
	}
	return parts
}

// partOf numbers the scaled classes from one, by name. The rest are part zero.
func (u ClassUsers) partOf(class string) (part int32) {
	if u[class] == 0 {
		return 0
	}
	for name := range u {
		if name <= class {
			part++
		}
	}
	return part
}

// copiesOf returns how many times each of the requests' sessions is sent, by the index of its root.
func (s Selection) copiesOf(requests []candidate, users float64) []int32 {
	whole := int32(users + 1e-9)
	partly := chooseSessions(requests, users-float64(whole), mix.Of(s.Seed, 2))
	copies := make([]int32, len(partly))
	for _, c := range requests {
		copies[c.root] = whole
		if partly[c.root] {
			copies[c.root]++
		}
	}
	return copies
}
