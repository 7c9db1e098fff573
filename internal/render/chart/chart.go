// Package chart draws small SVG charts whose colours come from the page's CSS,
// so that one drawing serves light, dark and print.
package chart

import (
	"bytes"
	"fmt"
	"image/color"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// Color names a CSS variable of the page.
type Color string

// Colors.
const (
	Blue   Color = "blue"
	Orange Color = "orange"
	Green  Color = "green"
	Purple Color = "purple"
	Muted  Color = "muted"
	Red    Color = "red"
	Gold   Color = "gold"
	Teal   Color = "teal"
	grid   Color = "rule"
	shade  Color = "shade"
)

var palette = []Color{Blue, Orange, Green, Purple, Muted, grid, Red, Gold, Teal, shade}

// Style is how a series is drawn. Dashes tell lines apart on paper.
type Style string

// Styles.
const (
	Solid  Style = "solid"
	Dashed Style = "dashed"
	Dotted Style = "dotted"
	Marked Style = "marked" // a line through visible points
	Dots   Style = "dots"
)

// Point is a place on a chart.
type Point = plotter.XY

// Series is one line or cloud.
type Series struct {
	Name   string
	Color  Color
	Style  Style
	Points []Point
}

// Chart has axes that start at zero, or a logarithmic X axis. Only X and Y are
// drawn into the picture, and they must be our own words. Pointing at a series
// shows its name and a value, with X and Y as the units.
type Chart struct {
	Title  string
	X, Y   string
	LogX   bool
	MaxX   float64 // so that charts of one run line up; zero fits the data
	Series []Series

	// Clock is set if X counts seconds, which are then labelled as times.
	Clock *Clock
	Bands []Band
}

// Band is a shaded range of X.
type Band struct{ From, To float64 }

// Add appends a series, unless it has no points.
func (c *Chart) Add(name string, color Color, style Style, points []Point) {
	if c.LogX {
		points = slices.DeleteFunc(points, func(p Point) bool { return p.X <= 0 })
	}
	if len(points) == 1 {
		style = Dots
	}
	if len(points) > 0 {
		c.Series = append(c.Series, Series{name, color, style, thin(points)})
	}
}

// maxPoints keeps a page of a million requests small.
const maxPoints = 800

// Kept returns the indexes of the points that are drawn out of n, for a caller
// that would rather not make the others.
func Kept(n int) []int {
	kept := make([]int, min(n, maxPoints))
	for i := 1; i < len(kept); i++ {
		kept[i] = i * (n - 1) / (len(kept) - 1)
	}
	return kept
}

func thin(points []Point) (kept []Point) {
	for _, i := range Kept(len(points)) {
		kept = append(kept, points[i])
	}
	return kept
}

const width, height = 420, 210

// SVG draws the chart as an element to put in a page.
func (c Chart) SVG() (string, error) {
	p := plot.New()
	p.BackgroundColor = nil
	lines := plotter.NewGrid()
	lines.Vertical.Color, lines.Horizontal.Color = nil, grid.standIn()
	p.Add(bands(c.Bands), lines)
	for _, s := range c.Series {
		if err := s.addTo(p); err != nil {
			return "", fmt.Errorf("drawing %s: %w", c.Title, err)
		}
	}
	styleAxis(&p.X, c.X, c.LogX)
	styleAxis(&p.Y, c.Y, false)
	p.X.Max = max(p.X.Max, c.MaxX)
	if c.Clock != nil {
		p.X.Label.Text, p.X.Tick.Marker = c.Clock.label(), plot.TickerFunc(c.Clock.ticks)
	}

	canvas := vgsvg.New(width, height)
	area := draw.Crop(draw.New(canvas), 2, -10, 2, -6)
	p.Draw(area)
	var out bytes.Buffer
	if _, err := canvas.WriteTo(&out); err != nil {
		return "", err
	}
	// After restyling, which must not touch the series' names.
	return strings.TrimSuffix(restyle(out.String()), "</svg>") + hoverLayer(c.spots(p, area)) + "</svg>", nil
}

type bands []Band

// Plot makes even the shortest band wide enough to see.
func (bs bands) Plot(c draw.Canvas, p *plot.Plot) {
	x, _ := p.Transforms(&c)
	for _, b := range bs {
		left, right := x(b.From), max(x(b.To), x(b.From)+2)
		c.FillPolygon(shade.standIn(), []vg.Point{{X: left, Y: c.Min.Y}, {X: right, Y: c.Min.Y}, {X: right, Y: c.Max.Y}, {X: left, Y: c.Max.Y}})
	}
}

func (s Series) addTo(p *plot.Plot) error {
	line, dots, err := plotter.NewLinePoints(plotter.XYs(s.Points))
	if err != nil {
		return err
	}
	line.Color, line.Width = s.Color.standIn(), 1.5
	line.Dashes = map[Style][]vg.Length{Dashed: {5, 3}, Dotted: {1.5, 2.5}}[s.Style]
	dots.Color, dots.Shape, dots.Radius = s.Color.standIn(), s.Color.glyph(), 2.6
	if len(s.Points) > 40 {
		dots.Radius = 1.6
	} else if len(s.Points) == 1 {
		dots.Radius = 3.6
	}
	if s.Style != Dots {
		p.Add(line)
	}
	if s.Style == Dots || s.Style == Marked {
		p.Add(dots)
	}
	return nil
}

func styleAxis(a *plot.Axis, label string, logarithmic bool) {
	ink := Muted.standIn()
	a.Label.Text, a.Label.TextStyle.Color, a.Tick.Label.Color = label, ink, ink
	a.Color, a.Tick.Color, a.Padding = ink, ink, 0
	a.Label.TextStyle.Font.Variant, a.Tick.Label.Font.Variant = "Sans", "Sans"
	a.Label.TextStyle.Font.Size, a.Tick.Label.Font.Size, a.Label.Padding = 10.5, 10, 4
	a.Tick.Marker = plot.TickerFunc(linearTicks)
	switch {
	case logarithmic:
		a.Min, a.Max, a.Scale, a.Tick.Marker = a.Min/1.3, a.Max*1.3, plot.LogScale{}, plot.TickerFunc(logTicks)
	case a.Max > 0:
		a.Min, a.Max = 0, a.Max*1.04
	default:
		a.Min, a.Max = 0, 1
	}
}

// linearTicks are at most six multiples of 1, 2 or 5 times a power of ten.
func linearTicks(_, most float64) (ticks []plot.Tick) {
	step := math.Pow(10, math.Floor(math.Log10(most/5)))
	for _, factor := range []float64{2, 2.5, 2} {
		if most/step > 6 {
			step *= factor
		}
	}
	for n := 0.0; n*step <= most; n++ {
		ticks = append(ticks, tick(n*step))
	}
	return ticks
}

func logTicks(least, most float64) (ticks []plot.Tick) {
	factors := []float64{1, 2, 5}
	switch span := most / least; {
	case span > 500:
		factors = factors[:1]
	case span < 6:
		factors = []float64{1, 1.5, 2, 3, 4, 5, 7}
	}
	for decade := math.Pow(10, math.Floor(math.Log10(least))); decade <= most; decade *= 10 {
		for _, factor := range factors {
			if v := decade * factor; v >= least && v <= most {
				ticks = append(ticks, tick(v))
			}
		}
	}
	return ticks
}

func tick(v float64) plot.Tick {
	short, unit := v, ""
	switch {
	case v >= 1e6:
		short, unit = v/1e6, "M"
	case v >= 1e3:
		short, unit = v/1e3, "k"
	}
	return plot.Tick{Value: v, Label: strconv.FormatFloat(short, 'g', 4, 64) + unit}
}

// standIn is the colour that the library draws with, until restyle names it.
func (c Color) standIn() color.Color {
	return color.NRGBA{R: 1, G: 2, B: uint8(slices.Index(palette, c)), A: 255}
}

var (
	standIns  = regexp.MustCompile(`#0102(0\d)`)
	fixedSize = regexp.MustCompile(`(?s)^.*?<svg[^>]*>`)
	fontNames = regexp.MustCompile(`font-family:[^;]*;font-variant:[^;]*;font-weight:[^;]*;font-style:[^;]*;`)
)

func restyle(svg string) string {
	svg = fixedSize.ReplaceAllString(svg, fmt.Sprintf(`<svg viewBox="0 0 %d %d" aria-hidden="true">`, width, height))
	svg = fontNames.ReplaceAllString(svg, "")
	return strings.TrimSpace(standIns.ReplaceAllStringFunc(svg, func(hex string) string {
		return "var(--" + string(palette[hex[len(hex)-1]-'0']) + ")"
	}))
}
