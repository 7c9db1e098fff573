package chart

import (
	"math"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// glyphs give each colour a shape, which tells dots apart on grey paper. The page's CSS repeats them in legends.
var glyphs = map[Color]polygon{
	Orange: {3, 90}, Green: {4, 45}, Purple: {4, 0}, Red: {3, 270}, Teal: {3, 180}, Gold: {3, 0},
}

func (c Color) glyph() draw.GlyphDrawer {
	if shape, has := glyphs[c]; has {
		return shape
	}
	return draw.CircleGlyph{}
}

// polygon is a regular one.
type polygon struct {
	corners int
	degrees float64 // of the first corner
}

// DrawGlyph covers about as much as a circle of the style's radius.
func (p polygon) DrawGlyph(c *draw.Canvas, style draw.GlyphStyle, at vg.Point) {
	radius := float64(style.Radius) * (1 + 1.2/float64(p.corners))
	corners := make([]vg.Point, p.corners)
	for i := range corners {
		sin, cos := math.Sincos((p.degrees/180 + 2*float64(i)/float64(p.corners)) * math.Pi)
		corners[i] = at.Add(vg.Point{X: vg.Length(radius * cos), Y: vg.Length(radius * sin)})
	}
	c.FillPolygon(style.Color, corners)
}
