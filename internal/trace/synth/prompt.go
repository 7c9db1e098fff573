package synth

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tokentape/tokentape/internal/storage/textfile"
)

// ReadPrompt reads a whole text file as one prompt. How an editor saved it does
// not change the prompt.
func ReadPrompt(path string) (string, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return "", err
	}
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return "", fmt.Errorf("%s is not UTF-8 text; save it as that", path)
	}
	prompt := strings.TrimSpace(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	if prompt == "" {
		return "", fmt.Errorf("%s is empty; put the prompt in it", path)
	}
	return prompt, nil
}
