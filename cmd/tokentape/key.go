package main

import (
	"os"
	"path/filepath"

	"github.com/tokentape/tokentape/sanitize"
)

// loadKey finds the key for hashes, and keeps it out of the folder of traces.
func loadKey(path, out string) (sanitize.Key, error) {
	if text := os.Getenv("TOKENTAPE_KEY"); text != "" && path == "" {
		key, err := sanitize.ParseKey(text)
		if err != nil {
			return key, usageErrorf("TOKENTAPE_KEY: %w", err)
		}
		return key, nil
	}
	if path == "" {
		dir, err := os.UserConfigDir()
		if err != nil {
			return sanitize.Key{}, usageErrorf("there is no home folder to keep the key in; give --key-file or set TOKENTAPE_KEY")
		}
		path = filepath.Join(dir, "tokentape", "key")
	}
	if below, err := filepath.Rel(realPath(out), realPath(path)); err == nil && filepath.IsLocal(below) {
		return sanitize.Key{}, usageErrorf("the key file %s is inside --out and would travel with the traces; give a --key-file elsewhere", path)
	}
	return sanitize.LoadKey(path)
}

// realPath resolves the links in as much of a path as exists.
func realPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
}

// newKeyNotice is the line to print once loadKey has made the key file, or is
// empty if there is a key already. Call it first.
func newKeyNotice(path string) string {
	if path == "" {
		dir, err := os.UserConfigDir()
		if err != nil || os.Getenv("TOKENTAPE_KEY") != "" {
			return ""
		}
		path = filepath.Join(dir, "tokentape", "key")
	}
	if _, err := os.Stat(path); err == nil {
		return ""
	}
	return "Made a new key in " + path + "; its hashes and stand-ins match no earlier trace\n"
}
