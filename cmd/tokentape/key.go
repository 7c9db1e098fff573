package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/tokentape/tokentape/internal/storage/volatile"
	"github.com/tokentape/tokentape/sanitize"
)

// loadKey finds the key for hashes, and keeps it out of the folder of traces.
func loadKey(path, out string) (sanitize.Key, error) {
	key, _, err := loadLastingKey(path, out)
	return key, err
}

// loadLastingKey also says why the key may be gone at the next start.
func loadLastingKey(path, out string) (key sanitize.Key, risk string, err error) {
	chosen := path != ""
	if text := os.Getenv("TOKENTAPE_KEY"); text != "" && !chosen {
		if key, err = sanitize.ParseKey(text); err != nil {
			return key, "", usageErrorf("TOKENTAPE_KEY: %w", err)
		}
		return key, "", nil
	}
	if !chosen {
		dir, err := os.UserConfigDir()
		if err != nil {
			return key, "", usageErrorf("there is no home folder to keep the key in; give --key-file or set TOKENTAPE_KEY")
		}
		path = filepath.Join(dir, "tokentape", "key")
	}
	if below, err := filepath.Rel(realPath(out), realPath(path)); err == nil && filepath.IsLocal(below) {
		return key, "", usageErrorf("the key file %s is inside --out and would travel with the traces; give a --key-file elsewhere", path)
	}
	_, absent := os.Stat(path)
	if key, err = sanitize.LoadKey(path); err != nil && absent != nil {
		return key, "", fmt.Errorf("%w; give a --key-file in a folder that can be written, or set TOKENTAPE_KEY", err)
	}
	// A file that the operator supplies, as a Kubernetes secret on tmpfs, is supplied again.
	if err == nil && (!chosen || absent != nil) {
		if where := volatile.Place(realPath(path)); where != "" {
			risk = path + " is " + where
		}
	}
	return key, risk, err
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
