package evaluate

import (
	"fmt"

	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/replay/result"
)

// DescribeLoad is the load in a few words, with any scaling of classes or lengths.
func DescribeLoad(l result.Load, w result.Workload) string {
	text := l.String()
	if users := w.Selection.ClassUsers; len(users) > 0 {
		text += ", users of " + words.List(users)
	}
	if w.Selection.Scaled() {
		text += fmt.Sprintf(", lengths scaled %.4gx", w.Selection.ScaleLengths)
	}
	return text
}
