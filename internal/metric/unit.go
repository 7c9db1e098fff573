package metric

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/render/words"
)

// Unit is what a metric's values are in, and how people write them.
type Unit struct {
	Symbol string                // for an axis or a heading
	Write  func(*float64) string // one value, which may be unknown

	keySuffix string
	example   string // of a limit
	parse     func(name, text string) (float64, error)
}

// The units.
var (
	Milliseconds = &Unit{Symbol: "ms", Write: words.Millis, keySuffix: "_ms", example: "2s", parse: parseTime}
	TokenRate    = &Unit{Symbol: "tokens/s", Write: words.Number, example: "20", parse: parseTokenRate}
	Share        = &Unit{Symbol: "share", Write: words.Percent, example: "1%", parse: parseShare}
)

// ParseLimit reads an objective's limit, in the metric's unit.
func (m *Metric) ParseLimit(text string) (float64, error) { return m.Unit.parse(m.Name, text) }

func parseTime(_, text string) (float64, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return 0, errors.New("give the limit with a unit, such as 200ms or 2s")
	}
	return float64(d) / float64(time.Millisecond), nil
}

func parseTokenRate(name, text string) (float64, error) {
	rate, err := strconv.ParseFloat(text, 64)
	if err == nil && rate > 0 && !math.IsInf(rate, 0) {
		return rate, nil
	}
	return 0, fmt.Errorf("give %s as a number of tokens a second", name)
}

func parseShare(name, text string) (float64, error) {
	number, isPercent := strings.CutSuffix(text, "%")
	share, err := strconv.ParseFloat(number, 64)
	if isPercent {
		share /= 100
	}
	if err == nil && share >= 0 && share < 1 {
		return share, nil
	}
	return 0, fmt.Errorf("give %s as a share, such as 1%%", name)
}
