package mix

import (
	"fmt"
	"strconv"
)

// Hex is a hash or a seed that is text in JSON, since tools such as jq round a 64-bit number.
type Hex uint64

// MarshalText writes 16 hexadecimal digits.
func (n Hex) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%016x", uint64(n)), nil }

// UnmarshalText reads hexadecimal digits.
func (n *Hex) UnmarshalText(text []byte) error {
	value, err := strconv.ParseUint(string(text), 16, 64)
	*n = Hex(value)
	return err
}
