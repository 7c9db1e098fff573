package chart

import (
	"fmt"
	"html"
	"math"
	"strings"
	"time"
	"unicode"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg/draw"

	"github.com/tokentape/tokentape/internal/render/words"
)

// reach is how near the pointer must come to a point, in the picture's units.
const reach = 7

// A spot shows values under the pointer. Series that meet share one, so that none hides another.
type spot struct {
	x, y   float64
	series int // the last one that it names
	lines  []string
}

// spots are at most one in each square of the picture, however many points there are.
func (c Chart) spots(p *plot.Plot, area draw.Canvas) (spots []*spot) {
	data := p.DataCanvas(area)
	toX, toY := p.Transforms(&data)
	squares := map[[2]int]*spot{}
	for i, s := range c.Series {
		// From the end, so that a distribution's last square names its highest value.
		for j := len(s.Points) - 1; j >= 0; j-- {
			point := s.Points[j]
			x, y := float64(toX(point.X)), height-float64(toY(point.Y))
			square := [2]int{int(x / reach), int(y / reach)}
			at := squares[square]
			if at == nil {
				at = &spot{x: x, y: y, series: -1}
				squares[square], spots = at, append(spots, at)
			}
			if at.series != i {
				at.series, at.lines = i, append(at.lines, c.describe(s, point))
			}
		}
	}
	return spots
}

func (c Chart) describe(s Series, p Point) string {
	x := quantity(p.X, c.X)
	if c.Clock != nil {
		x = c.Clock.moment(time.Duration(p.X * float64(time.Second)))
	}
	name := strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, s.Name)
	if strings.HasSuffix(c.Y, " at or below") {
		return fmt.Sprintf("%s: %s %s", name, quantity(p.Y, c.Y), x)
	}
	return fmt.Sprintf("%s: %s at %s", name, quantity(p.Y, c.Y), x)
}

func quantity(v float64, unit string) string {
	number := words.Number(&v)
	if !strings.HasPrefix(unit, "%") {
		if strings.HasPrefix(unit, "x ") {
			return number + unit
		}
		return number + " " + unit
	}
	if v > 99 && v < 100 { // a tail must not round up to the whole
		number = fmt.Sprintf("%.2f", math.Floor(v*100)/100)
	}
	return number + unit
}

// hoverLayer needs no script: a browser shows each title, and the page's CSS rings the point.
func hoverLayer(spots []*spot) string {
	var b strings.Builder
	b.WriteString(`<g class="spots">`)
	for _, s := range spots {
		fmt.Fprintf(&b, `<circle cx="%.1f" cy="%.1f" r="%d"><title>%s</title></circle>`, s.x, s.y, reach, html.EscapeString(strings.Join(s.lines, "\n")))
	}
	return b.String() + "</g>"
}
