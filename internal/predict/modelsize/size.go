package modelsize

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"

	"github.com/tokentape/tokentape/internal/render/words"
)

// Size is that of a cache. One field is set, or none for a size of 0.
type Size struct {
	Tokens    int
	Bytes     int64
	Unlimited bool
}

const (
	maxTokens = 2_000_000_000 // fits an int anywhere
	maxBytes  = 1024 << 40
)

var (
	sizeSyntax = regexp.MustCompile(`^(\d+(?:_\d+)*(?:\.\d+)?|\.\d+) *([a-z]*)$`)
	tokenUnits = map[string]int64{"": 1, "k": 1e3, "m": 1e6}
	byteUnits  = map[string]int64{
		"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	}

	errSyntax   = errors.New("give tokens such as 288608, 512k or 4M, memory such as 40GiB, or inf")
	errTooLarge = errors.New("the most is 2000M tokens or 1024TiB; for no limit, give inf")
)

// ParseSize reads tokens (512k), memory (40GiB) or inf. Its errors leave it to the caller to quote the text.
func ParseSize(text string) (Size, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if text == "inf" || text == "unlimited" {
		return Size{Unlimited: true}, nil
	}
	parts := sizeSyntax.FindStringSubmatch(text)
	if parts == nil {
		return Size{}, errSyntax
	}
	// Exact, since 1.001 times 1,000 is not whole in floating point.
	amount, ok := new(big.Rat).SetString(strings.ReplaceAll(parts[1], "_", ""))
	if !ok {
		return Size{}, errSyntax
	}
	switch unit := parts[2]; {
	case tokenUnits[unit] > 0:
		tokens, err := scale(amount, tokenUnits[unit], maxTokens)
		if err == nil && !amount.IsInt() {
			return Size{}, errors.New("that is not a whole number of tokens")
		}
		return Size{Tokens: int(tokens)}, err
	case byteUnits[unit] > 0:
		bytes, err := scale(amount, byteUnits[unit], maxBytes)
		if err == nil && bytes == 0 && amount.Sign() > 0 {
			return Size{}, errors.New("that is less than a byte")
		}
		return Size{Bytes: bytes}, err
	case unit == "b" || unit == "g" || unit == "t":
		return Size{}, errors.New("that unit is ambiguous, as it could count tokens or bytes; use k or M for tokens, or MiB, GiB or TiB for memory")
	}
	return Size{}, errSyntax
}

// scale multiplies amount in place, and returns its whole part.
func scale(amount *big.Rat, unit, limit int64) (int64, error) {
	if amount.Mul(amount, big.NewRat(unit, 1)).Cmp(big.NewRat(limit, 1)) > 0 {
		return 0, errTooLarge
	}
	return new(big.Int).Quo(amount.Num(), amount.Denom()).Int64(), nil
}

// In gives the size in tokens of a model, which only a size in bytes needs. An unlimited size gives 0.
func (s Size) In(m *Model) (tokens int, err error) {
	if s.Bytes == 0 {
		return s.Tokens, nil
	}
	if m == nil || m.BytesPerToken <= 0 {
		return 0, errors.New("a size in bytes needs --model-config, with the model's config.json; or give it in tokens")
	}
	switch n := s.Bytes / int64(m.BytesPerToken); {
	case n < 1:
		return 0, fmt.Errorf("that is less than one token, which takes %s bytes in this model", words.Count(m.BytesPerToken))
	case n > maxTokens:
		return 0, errors.New("that holds more than 2000M of this model's tokens, which is the most; for no limit, give inf")
	default:
		return int(n), nil
	}
}
