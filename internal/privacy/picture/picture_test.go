package picture

import "testing"

func TestAGeneratedImageHasItsSizeAndFollowsItsSeed(t *testing.T) {
	for _, size := range []Size{{1, 1}, {3, 500}, {640, 480}} {
		url := Generate(size, 1)
		if got := Measure(url); got != size || url != Generate(size, 1) || url == Generate(size, 2) {
			t.Errorf("%v measures as %v", size, got)
		}
	}
}

func TestWhatIsNoInlineImageOrBeyondTheLimitsHasNoSize(t *testing.T) {
	const gifOf65535Square = "data:image/gif;base64,R0lGODlh/////wAAADs="
	for _, url := range []string{"", "https://images.example/a.png;base64,", "data:image/png;base64,AAAA", gifOf65535Square} {
		if got := Measure(url); got != (Size{}) {
			t.Errorf("%q measures as %v", url, got)
		}
	}
}
