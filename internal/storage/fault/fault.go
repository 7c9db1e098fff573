// Package fault lets a test fail any write of a command's output.
package fault

import "sync/atomic"

// Kind tells apart the writes that a full disk would refuse.
type Kind int

// The kinds of write.
const (
	Grow   Kind = iota // making a file or a folder, or adding to it
	Rename             // giving it its name
)

var injected atomic.Pointer[func(Kind) error]

// Inject has fail called before each write in this process, until stop is.
func Inject(fail func(Kind) error) (stop func()) {
	injected.Store(&fail)
	return func() { injected.Store(nil) }
}

// Do carries out a write, unless a test fails it.
func Do(kind Kind, write func() error) error {
	if fail := injected.Load(); fail != nil {
		if err := (*fail)(kind); err != nil {
			return err
		}
	}
	return write()
}
