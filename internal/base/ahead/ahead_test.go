package ahead

import "testing"

func TestItemsComeInOrderAndTheSequenceEndsWithTheLoop(t *testing.T) {
	for _, wanted := range []int{0, 1, batchItems, 1000, 5000} {
		made, ended := 0, false
		numbers := func(yield func(int) bool) {
			for made < 5000 && yield(made) {
				made++
			}
			ended = true
		}
		got := 0
		for n := range Of(numbers, func(int) int { return 1 }) {
			if n != got {
				t.Fatalf("item %d is %d", got, n)
			}
			if got == wanted {
				break
			}
			got++
		}
		if got != wanted || !ended || made > wanted+4*batchItems {
			t.Errorf("of %d wanted: %d came, %d were made, ended: %v", wanted, got, made, ended)
		}
	}
}
