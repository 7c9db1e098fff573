package main

import (
	"bufio"
	"io"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/storage"
)

// fileFlag names a file that a command writes beside its usual output.
func fileFlag(name, content string) cli.Flag {
	return &cli.StringFlag{Name: name, Usage: "write " + content + " to `FILE`, or - for standard output"}
}

func runOutFlag() cli.Flag {
	return &cli.StringFlag{Name: "out", Usage: "`FOLDER` for the results", DefaultText: "runs/TIME"}
}

// checkStdout refuses two claims on standard output.
func checkStdout(c *cli.Context, fileFlags ...string) error {
	var claims []string
	if c.Bool("json") {
		claims = append(claims, "--json")
	}
	for _, name := range fileFlags {
		if c.String(name) == "-" {
			claims = append(claims, "--"+name+" -")
		}
	}
	if len(claims) > 1 {
		return usageErrorf("%s and %s cannot be combined: both write to standard output", claims[0], claims[1])
	}
	return nil
}

// flagFiles are the files that a command's fileFlags name. None appears before
// all are whole. Defer abort.
type flagFiles struct {
	files  []storage.File
	stdout func() error
}

// add stages the file that a flag names, if it names one.
func (f *flagFiles) add(c *cli.Context, flag string, write func(io.Writer) error) error {
	return f.addPath(c, c.String(flag), write)
}

func (f *flagFiles) addPath(c *cli.Context, path string, write func(io.Writer) error) error {
	switch path {
	case "":
		return nil
	case "-":
		f.stdout = func() error { return write(c.App.Writer) }
		return nil
	}
	file, err := storage.Create(path, c.Bool("force"))
	if err != nil {
		return err
	}
	f.files = append(f.files, file)
	buffered := bufio.NewWriterSize(file, 256<<10)
	if err := write(buffered); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	return file.Finish()
}

func (f *flagFiles) commit() error {
	if err := storage.CommitAll(f.files...); err != nil || f.stdout == nil {
		return err
	}
	return f.stdout()
}

func (f *flagFiles) abort() {
	for _, file := range f.files {
		file.Abort()
	}
}

// writeFlagFile is for a command that has one such file, and writes nothing else.
func writeFlagFile(c *cli.Context, flag string, write func(io.Writer) error) error {
	var files flagFiles
	defer files.abort()
	if err := files.add(c, flag, write); err != nil {
		return err
	}
	return files.commit()
}
