package e2e

// This file runs the shell blocks of the manual, as a user would paste them into a terminal.

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

const checkout = "../.."

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	// blocksRun holds the text of each block that a test has taken.
	blocksRun sync.Map
)

func (c *cluster) page(path string) string {
	c.Helper()
	text, err := os.ReadFile(filepath.Join(checkout, path))
	c.must(err)
	return string(text)
}

// commands returns the page's first shell block that has these words.
func (c *cluster) commands(page, words string) string {
	c.Helper()
	for _, block := range shellBlock.FindAllStringSubmatch(c.page(page), -1) {
		if strings.Contains(block[1], words) {
			blocksRun.Store(block[1], true)
			return block[1]
		}
	}
	c.Fatalf("%s has no command with %q", page, words)
	return ""
}

// follow runs the page's shell block that has these words, and returns its output.
func (c *cluster) follow(page, words string, env ...string) string {
	c.Helper()
	return c.mustShell(c.commands(page, words), env...)
}

func (c *cluster) mustShell(script string, env ...string) string {
	c.Helper()
	out, code := c.shell(script, env...)
	if code != 0 {
		c.Fatalf("exit code %d from:\n%s\n%s", code, script, out)
	}
	return out
}

// shell runs a script as the cluster's admin, in the test's folder, until a command fails.
func (c *cluster) shell(script string, env ...string) (out string, code int) {
	c.Helper()
	command := exec.CommandContext(c.Context(), "sh", "-ec", script)
	command.Dir = c.dir
	command.Env = c.environ(append(env, c.path())...)
	output, err := command.CombinedOutput()
	if command.ProcessState == nil {
		c.Fatal(err)
	}
	return string(output), command.ProcessState.ExitCode()
}

// path is the variable PATH, with the programs of install first.
func (c *cluster) path() string {
	return "PATH=" + strings.Join([]string{filepath.Join(c.dir, "bin"), assets, os.Getenv("PATH")}, ":")
}

// install makes a script a program of the test's shell.
func (c *cluster) install(name, script string) {
	c.Helper()
	c.must(os.Chmod(c.write("bin/"+name, "#!/bin/sh -e\n"+script+"\n"), 0o700))
}

func ranEveryTest() bool {
	for _, name := range []string{"test.run", "test.skip", "test.list"} {
		if flag.Lookup(name).Value.String() != "" {
			return false
		}
	}
	return true
}

func checkEveryBlockWasRun() error {
	pages, err := filepath.Glob(checkout + "/docs/*.md")
	errs := []error{err}
	for _, page := range append(pages, checkout+"/README.md") {
		text, err := os.ReadFile(page)
		errs = append(errs, err)
		for _, block := range shellBlock.FindAllStringSubmatch(string(text), -1) {
			if _, wasRun := blocksRun.Load(block[1]); !wasRun {
				errs = append(errs, fmt.Errorf("no test runs these commands of %s:\n%s", filepath.Base(page), block[1]))
			}
		}
	}
	return errors.Join(errs...)
}
