package evaluate

import (
	"fmt"

	"github.com/tokentape/tokentape/replay/result"
)

// DescribeLoad is the load in a few words, with any scaling of the lengths.
func DescribeLoad(l result.Load, w result.Workload) string {
	if w.Selection.Scaled() {
		return fmt.Sprintf("%s, lengths scaled %.4gx", l, w.Selection.ScaleLengths)
	}
	return l.String()
}
