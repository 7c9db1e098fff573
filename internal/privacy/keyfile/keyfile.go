// Package keyfile finds the key for hashes and stand-ins, and keeps it apart from
// the traces: whoever holds both can confirm a guessed prompt.
package keyfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tokentape/tokentape/internal/storage/volatile"
	"github.com/tokentape/tokentape/sanitize"
)

// Found is a key, and what its user should be told of it.
type Found struct {
	Key    sanitize.Key
	Notice string // set if the key was made just now
	Risk   string // why it may be gone at the next start
}

// A SettingError means that the key must be given in another way.
type SettingError struct{ error }

// Load reads the key from the file at path, or else from $TOKENTAPE_KEY, or else
// from the user's configuration folder. It makes a file that is missing, and
// refuses one that is inside out, where the traces go.
func Load(path, out string) (Found, error) {
	key, file, err := locate(path)
	if file == "" {
		return Found{Key: key}, err
	}
	return loadFile(file, out, path != "")
}

// Existing is Load for a caller to whom a new key would be useless.
func Existing(path string) (sanitize.Key, error) {
	key, file, err := locate(path)
	if file == "" {
		return key, err
	}
	if _, err := os.Stat(file); err != nil {
		return key, fmt.Errorf("there is no key in %s; give the --key-file or TOKENTAPE_KEY that capture uses, or start capture once to make one", file)
	}
	return sanitize.LoadKey(file)
}

// locate returns the key, or the file that holds it.
func locate(path string) (key sanitize.Key, file string, err error) {
	if path != "" {
		return key, path, nil
	}
	if text := os.Getenv("TOKENTAPE_KEY"); text != "" {
		if key, err = sanitize.ParseKey(text); err != nil {
			err = SettingError{fmt.Errorf("TOKENTAPE_KEY: %w", err)}
		}
		return key, "", err
	}
	dir, err := os.UserConfigDir()
	if err != nil {
		return key, "", SettingError{errors.New("there is no home folder to keep the key in; give --key-file or set TOKENTAPE_KEY")}
	}
	return key, filepath.Join(dir, "tokentape", "key"), nil
}

func loadFile(path, out string, chosen bool) (Found, error) {
	if below, err := filepath.Rel(realPath(out), realPath(path)); err == nil && filepath.IsLocal(below) {
		return Found{}, SettingError{fmt.Errorf("the key file %s is inside --out and would travel with the traces; give a --key-file elsewhere", path)}
	}
	_, err := os.Stat(path)
	existed := err == nil
	key, err := sanitize.LoadKey(path)
	if err != nil && !existed {
		err = fmt.Errorf("%w; give a --key-file in a folder that can be written, or set TOKENTAPE_KEY", err)
	}
	if err != nil {
		return Found{}, err
	}

	found := Found{Key: key}
	if !existed {
		found.Notice = "Made a new key in " + path + "; its hashes and stand-ins match no earlier trace"
	}
	// A file that the operator supplies, as a Kubernetes secret on tmpfs, is supplied again.
	if chosen && existed {
		return found, nil
	}
	if where := volatile.Place(realPath(path)); where != "" {
		found.Risk = path + " is " + where
	}
	return found, nil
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
