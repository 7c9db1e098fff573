package modelsize

import (
	"strings"
	"testing"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]Size{
		"288608": {Tokens: 288608}, "288_608": {Tokens: 288608}, "010": {Tokens: 10},
		"512k": {Tokens: 512_000}, " 4M ": {Tokens: 4_000_000}, "1.5m": {Tokens: 1_500_000}, "1.001k": {Tokens: 1001},
		"40GiB": {Bytes: 40 << 30}, "40 gib": {Bytes: 40 << 30}, "40GB": {Bytes: 40e9}, "512MiB": {Bytes: 512 << 20},
		"1TiB": {Bytes: 1 << 40}, ".5GiB": {Bytes: 1 << 29}, "0.1KiB": {Bytes: 102},
		"2000M": {Tokens: 2e9}, "1024TiB": {Bytes: 1 << 50},
		"0": {}, "0GiB": {}, "inf": {Unlimited: true}, "Unlimited": {Unlimited: true},
	} {
		if got, err := ParseSize(text); err != nil || got != want {
			t.Errorf("%q: %+v, %v; want %+v", text, got, err, want)
		}
	}
	for want, texts := range map[string][]string{
		"ambiguous":        {"40G", "40B", "1t"},
		"the most is":      {"2000000001", "1025TiB", strings.Repeat("9", 40) + "k"},
		"whole number":     {"1.5", "1.0001k"},
		"less than a byte": {"0.0001kb"},
		"give tokens":      {"", "-1", "k", "1e6", "0x10", "1/2", "_1", "1__0", "4 M B", "40 gigs", "nan"},
	} {
		for _, text := range texts {
			if got, err := ParseSize(text); err == nil || !strings.Contains(err.Error(), want) || got != (Size{}) {
				t.Errorf("%q: %+v, %v; want an error with %q", text, got, err, want)
			}
		}
	}
}

func TestIn(t *testing.T) {
	m := &Model{BytesPerToken: 128 << 10}
	for _, c := range []struct {
		size  Size
		model *Model
		want  int
		err   string
	}{
		{Size{Tokens: 7}, nil, 7, ""},
		{Size{Tokens: 7}, m, 7, ""},
		{Size{Unlimited: true}, nil, 0, ""},
		{Size{}, nil, 0, ""},
		{Size{Bytes: 40 << 30}, m, 327_680, ""},
		{Size{Bytes: 256<<10 - 1}, m, 1, ""},
		{Size{Bytes: 40 << 30}, nil, 0, "--model-config"},
		{Size{Bytes: 1000}, m, 0, "takes 131,072 bytes"},
		{Size{Bytes: 1 << 50}, m, 0, "more than 2000M"},
	} {
		got, err := c.size.In(c.model)
		if got != c.want || (err == nil) != (c.err == "") || err != nil && !strings.Contains(err.Error(), c.err) {
			t.Errorf("%+v: %d, %v; want %d, %q", c.size, got, err, c.want, c.err)
		}
	}
}
