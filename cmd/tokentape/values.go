package main

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/workload/schedule"
)

// Each function here makes the setter of one kind of option.

func toText(into *string) func(string) error {
	return func(s string) error {
		if *into = s; s == "" {
			return errors.New("give it a value, or leave it out")
		}
		return nil
	}
}

func toChoice(into *string, choices ...string) func(string) error {
	return func(s string) error {
		if *into = s; !slices.Contains(choices, s) {
			return errors.New("choose from " + strings.Join(choices, ", "))
		}
		return nil
	}
}

func toAddress(into *string) func(string) error {
	return func(s string) error {
		*into = s
		_, port, _ := net.SplitHostPort(s)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return errors.New("give a host and a port, like 127.0.0.1:8080")
		}
		return nil
	}
}

func toList(into *[]string) func(string) error {
	return func(s string) error {
		*into = append(*into, s)
		return nil
	}
}

// toEach reads a list with commas between its items.
func toEach[T any](into *[]T, toItem func(*T) func(string) error) func(string) error {
	return func(list string) error {
		for text := range strings.SplitSeq(list, ",") {
			var item T
			if err := toItem(&item)(strings.TrimSpace(text)); err != nil && text != list {
				return fmt.Errorf("at %q, %w", text, err)
			} else if err != nil {
				return err
			}
			*into = append(*into, item)
		}
		return nil
	}
}

func factorLike(example string) func(*float64) func(string) error {
	return func(into *float64) func(string) error { return toFactor(into, example) }
}

func toSwitch(into *bool) func(string) error {
	return func(s string) (err error) {
		if *into, err = strconv.ParseBool(s); err != nil {
			return errors.New("give true or false")
		}
		return nil
	}
}

func toCount(into *int, least int) func(string) error {
	return func(s string) (err error) {
		if *into, err = strconv.Atoi(s); err != nil || *into < least {
			return errors.New("give a whole number, " + strconv.Itoa(least) + " or more")
		}
		return nil
	}
}

func toSeed(into *uint64) func(string) error {
	return func(s string) (err error) {
		if *into, err = strconv.ParseUint(s, 10, 64); err != nil {
			return errors.New("give a whole number, 0 or more")
		}
		return nil
	}
}

// toFactor reads 2, 2x and 200% alike.
func toFactor(into *float64, example string) func(string) error {
	return func(s string) error {
		var ok bool
		if *into, ok = schedule.ParseFactor(s); !ok {
			return errors.New("give a number above zero, such as " + example)
		}
		return nil
	}
}

// toRate reads a number above zero, which may be "inf".
func toRate(into *float64) func(string) error {
	return func(s string) (err error) {
		if *into, err = strconv.ParseFloat(s, 64); err != nil || !(*into > 0) {
			return errors.New("give a number above zero")
		}
		return nil
	}
}

func toDuration(into *time.Duration) func(string) error {
	return func(s string) error {
		if err := toOffset(into)(s); err != nil || *into == 0 {
			return errors.New("give a time above zero, with a unit, such as 90s or 15m")
		}
		return nil
	}
}

// toMoment takes a real time, and leaves any other text to the setter of a time since the start.
func toMoment(into *string, otherwise func(string) error) func(string) error {
	return func(s string) error {
		if schedule.IsMoment(s) {
			*into = s
		} else if otherwise(s) != nil {
			return schedule.ErrNoMoment
		}
		return nil
	}
}

// toLimit is toDuration, with zero for no limit.
func toLimit(into *time.Duration) func(string) error {
	return func(s string) error {
		if toOffset(into)(s) != nil {
			return errors.New("give a time with a unit, such as 90s or 15m, or 0 for no limit")
		}
		return nil
	}
}

// toOffset is toDuration, but allows zero.
func toOffset(into *time.Duration) func(string) error {
	return func(s string) (err error) {
		unit := time.Duration(1)
		if days, inDays := strings.CutSuffix(s, "d"); inDays && len(days) <= 4 {
			s, unit = days+"h", 24
		}
		*into, err = time.ParseDuration(s)
		if *into *= unit; err != nil || *into < 0 {
			return errors.New("give the time since the trace's first request, such as 90s or 1h15m")
		}
		return nil
	}
}
