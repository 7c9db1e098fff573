package workload

import (
	"testing"

	"github.com/tokentape/tokentape/internal/privacy/picture"
)

func TestARareImageTakesTheCountOfOneOfItsShape(t *testing.T) {
	wide, square := picture.Size{Width: 320, Height: 128}, picture.Size{Width: 200, Height: 200}
	if got := nearestSize(picture.Size{Width: 210, Height: 205}, []picture.Size{wide, square}); got != square {
		t.Errorf("got %v, which is nearer only in area", got)
	}
}
