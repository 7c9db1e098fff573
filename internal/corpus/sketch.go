package corpus

import (
	"slices"
	"strings"
	"unicode"

	"github.com/tokentape/tokentape/internal/base/mix"
)

// sketchSize gives an estimate of similarity within about 4 points near 85%.
const sketchSize = 96

// sketch is the smallest hashes among a text's runs of three words, in order.
// That of several texts is the smallest of theirs.
type sketch []uint64

func newSketch(text string) sketch {
	var hashes sketch
	var window [3]uint64
	n := 0
	for _, word := range wordsOf(text) {
		window = [3]uint64{window[1], window[2], mix.String(word)}
		if n++; n >= len(window) {
			hashes = append(hashes, mix.Of(window[:]...))
		}
	}
	if n < len(window) && text != "" {
		// Too short for a run; what has no words at all stands for itself.
		hashes = append(hashes, mix.Of(window[0], window[1], window[2], mix.String(strings.TrimFunc(text, isWordOrSpace))))
	}
	slices.Sort(hashes)
	hashes = slices.Compact(hashes)
	return slices.Clone(hashes[:min(len(hashes), sketchSize)])
}

func isWord(r rune) bool        { return unicode.IsLetter(r) || unicode.IsNumber(r) || unicode.IsMark(r) }
func isWordOrSpace(r rune) bool { return isWord(r) || unicode.IsSpace(r) }

// wordsOf ignores case, spacing and punctuation. In scripts without spaces each
// character is a word.
func wordsOf(text string) (words []string) {
	for field := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return !isWord(r) }) {
		if strings.ContainsFunc(field, unspaced) {
			words = append(words, strings.Split(field, "")...)
		} else {
			words = append(words, field)
		}
	}
	return words
}

func unspaced(r rune) bool {
	return r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai)
}

// with merges two sketches. None is ever changed, so the result may be one of them.
func (s sketch) with(other sketch) sketch {
	if len(s) == 0 {
		return other
	}
	all := make(sketch, 0, min(len(s)+len(other), sketchSize))
	for len(all) < sketchSize && len(s)+len(other) > 0 {
		switch {
		case len(other) == 0 || len(s) > 0 && s[0] < other[0]:
			all, s = append(all, s[0]), s[1:]
		case len(s) == 0 || other[0] < s[0]:
			all, other = append(all, other[0]), other[1:]
		default:
			s = s[1:]
		}
	}
	return all
}

// similarity estimates the Jaccard index: of the runs in either text, the share in both.
func (s sketch) similarity(other sketch) float64 {
	seen, shared := 0, 0
	for ; seen < sketchSize && len(s)+len(other) > 0; seen++ {
		switch {
		case len(other) == 0 || len(s) > 0 && s[0] < other[0]:
			s = s[1:]
		case len(s) == 0 || other[0] < s[0]:
			other = other[1:]
		default:
			s, other, shared = s[1:], other[1:], shared+1
		}
	}
	if seen == 0 {
		return 1
	}
	return float64(shared) / float64(seen)
}
