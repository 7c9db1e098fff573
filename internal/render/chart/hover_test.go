package chart

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func TestSeriesThatMeetShareASpotAndTheirNamesStayText(t *testing.T) {
	c := Chart{X: "ms", Y: "% of requests at or below", LogX: true}
	c.Add("</title><script>#010203", Blue, Solid, []Point{{X: 10, Y: 50}, {X: 1500, Y: 99.99}})
	c.Add("replayed", Green, Dashed, []Point{{X: 10, Y: 50}, {X: 90, Y: 100}})
	svg, err := c.SVG()
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"<title>&lt;/title&gt;&lt;script&gt;#010203: 50% of requests at or below 10 ms\nreplayed: 50% of requests at or below 10 ms</title>",
		"% of requests at or below 1,500 ms", ": 99.9",
	} {
		if !strings.Contains(svg, want) {
			t.Errorf("no %q in %s", want, svg)
		}
	}
}

func TestASpotLiesOnItsPoint(t *testing.T) {
	c := Chart{X: "x users", Y: "ms"}
	c.Add("p95", Blue, Solid, []Point{{X: 1, Y: 20}, {X: 2, Y: 300}})
	svg, err := c.SVG()
	if err != nil {
		t.Fatal(err)
	}
	place := func(pattern string) (x, y float64) {
		found := regexp.MustCompile(fmt.Sprintf(pattern, `([\d.]+)`)).FindStringSubmatch(svg)
		if found == nil {
			t.Fatalf("no %s in %s", pattern, svg)
		}
		x, _ = strconv.ParseFloat(found[1], 64)
		y, _ = strconv.ParseFloat(found[2], 64)
		return x, y
	}
	x, y := place(`cx="%[1]s" cy="%[1]s" r="7"><title>p95: 300 ms at 2x users<`)
	endX, endY := place(`L%[1]s,%[1]s" style="fill:none;stroke:var\(--blue\)`) // drawn upside down
	if math.Hypot(x-endX, y-(height-endY)) > 0.2 {
		t.Errorf("the spot is at %v, %v and the line ends at %v, %v", x, y, endX, height-endY)
	}
}
