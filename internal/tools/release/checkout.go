package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const mainPackage = "./cmd/tokentape"

// checkout is the source that is released.
type checkout struct{ dir string }

func findCheckout(ctx context.Context) (checkout, error) {
	path, err := checkout{}.run(ctx, nil, "go", "env", "GOMOD")
	if err == nil && filepath.Base(path) != "go.mod" {
		err = errors.New("run this in a checkout of tokentape")
	}
	return checkout{filepath.Dir(path)}, err
}

func (c checkout) run(ctx context.Context, env []string, program string, args ...string) (string, error) {
	var complaint strings.Builder
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Env, command.Stderr = c.dir, append(os.Environ(), env...), &complaint
	printed, err := command.Output()
	if err != nil {
		return "", errors.New(strings.TrimSpace(fmt.Sprintf("%s %s: %v\n%s", program, args[0], err, &complaint)))
	}
	return strings.TrimSpace(string(printed)), nil
}

// describe names the commit: by its tag, else by its hash after the last tag.
func (c checkout) describe(ctx context.Context) (string, error) {
	// Unpacked inside another repository, the source would take that one's version.
	if _, err := os.Stat(filepath.Join(c.dir, ".git")); err != nil {
		return "", fmt.Errorf("%s is not a git clone", c.dir)
	}
	return c.run(ctx, nil, "git", "describe", "--tags", "--match=v[0-9]*", "--always", "--abbrev=12", "--dirty")
}

// buildEnv overrides the builder's own settings where they would change the binary.
func buildEnv(platform string) []string {
	system, processor, _ := strings.Cut(platform, "/")
	return []string{
		"GOOS=" + system, "GOARCH=" + processor, "CGO_ENABLED=0", "GOAMD64=v1", "GOARM64=v8.0",
		"GOFLAGS=-mod=readonly -buildvcs=false", "GOWORK=off", "GOFIPS140=off", "GOEXPERIMENT=",
	}
}

func (c checkout) build(ctx context.Context, platform, version string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "tokentape-release")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "tokentape")
	if _, err := c.run(ctx, buildEnv(platform), "go", "build", "-trimpath",
		"-ldflags=-s -w -X main.releaseVersion="+version, "-o", binary, mainPackage); err != nil {
		return nil, err
	}
	return os.ReadFile(binary)
}

var licenseFile = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice)`)

// notices gathers the licences of the modules in the binary, which ask to travel with it.
func (c checkout) notices(ctx context.Context, platform string) ([]byte, error) {
	listed, err := c.run(ctx, buildEnv(platform), "go", "list", "-deps", "-f",
		"{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}\t{{.Dir}}{{end}}{{end}}", mainPackage)
	if err != nil {
		return nil, err
	}
	var text []byte
	for _, line := range slices.Compact(slices.Sorted(strings.SplitSeq(listed, "\n"))) {
		module, dir, _ := strings.Cut(line, "\t")
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, fmt.Errorf("the source of %s: %w", module, err)
		}
		entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return e.IsDir() || !licenseFile.MatchString(e.Name()) })
		if len(entries) == 0 {
			return nil, fmt.Errorf("%s has no licence file", module)
		}
		for _, entry := range entries {
			license, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			if err != nil {
				return nil, err
			}
			text = fmt.Appendf(text, "==== %s: %s\n\n%s\n", module, entry.Name(), license)
		}
	}
	return text, nil
}
