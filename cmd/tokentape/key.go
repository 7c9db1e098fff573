package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/tokentape/tokentape/internal/privacy/keyfile"
	"github.com/tokentape/tokentape/sanitize"
)

func findKey(path, out string) (keyfile.Found, error) {
	found, err := keyfile.Load(path, out)
	if _, ok := errors.AsType[keyfile.SettingError](err); ok {
		return found, usageErrorf("%w", err)
	}
	return found, err
}

// loadKey is findKey, and says so if the key is new.
func loadKey(path, out string, log io.Writer) (sanitize.Key, error) {
	found, err := findKey(path, out)
	if found.Notice != "" {
		fmt.Fprintln(log, found.Notice)
	}
	return found.Key, err
}
