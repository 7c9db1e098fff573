package textfile

import "testing"

func TestEveryMarkGivesTheSameText(t *testing.T) {
	for _, saved := range []string{"é\n", Mark + "é\n", "\xff\xfe\xe9\x00\n\x00", "\xfe\xff\x00\xe9\x00\n"} {
		if got := string(Decode([]byte(saved))); got != "é\n" {
			t.Errorf("%q became %q", saved, got)
		}
	}
	for _, unmarked := range []string{"", "a", "\xe9t\xe9"} {
		if got := string(Decode([]byte(unmarked))); got != unmarked {
			t.Errorf("%q became %q", unmarked, got)
		}
	}
}
