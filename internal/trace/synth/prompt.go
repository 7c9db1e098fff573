package synth

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadPrompt reads a whole text file as one prompt. How an editor saved it does
// not change the prompt.
func ReadPrompt(path string) (string, error) {
	saved, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), saved)
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return "", fmt.Errorf("%s is not UTF-8 text; save it as that", path)
	}
	prompt := strings.TrimSpace(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	if prompt == "" {
		return "", fmt.Errorf("%s is empty; put the prompt in it", path)
	}
	return prompt, nil
}
