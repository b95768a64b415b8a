package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/instancekit/instancekit/instances/ccm"
)

// blocks returns the manual's fenced blocks in one language, and moves to the checkout's root.
func blocks(t *testing.T, language string) (found []string) {
	t.Chdir("../..")
	pages, _ := filepath.Glob("docs/*.md") // the pattern is valid
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(text, -1) {
			found = append(found, string(block[1]))
		}
	}
	if len(found) == 0 {
		t.Fatalf("the manual has no %s block", language)
	}
	return found
}

func execute(t *testing.T, args ...string) string {
	t.Helper()
	command, err := provider.Command()
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	command.SetArgs(args)
	command.SetOut(&out)
	if err := command.ExecuteContext(t.Context()); ccm.ExitCode(err) == 1 {
		t.Errorf("%q: %v", args, err)
	}
	return out.String()
}

func TestTheManualsOutputIsReal(t *testing.T) {
	for _, block := range blocks(t, "console") {
		line, want, _ := strings.Cut(block, "\n")
		if diff := cmp.Diff(want, execute(t, strings.Fields(strings.TrimPrefix(line, "$ go run ./examples/ccm"))...)); diff != "" {
			t.Errorf("%s (-manual +got):\n%s", line, diff)
		}
	}
}

func TestTheManualsFilesLoad(t *testing.T) {
	for _, block := range blocks(t, "yaml") {
		if strings.HasPrefix(block, "servers:") {
			if _, err := parseInventory("the manual", []byte(block)); err != nil {
				t.Error(err)
			}
			continue
		}
		config := filepath.Join(t.TempDir(), "config.yaml")
		if err := os.WriteFile(config, []byte(block+"inventory: none"), 0o600); err != nil {
			t.Fatal(err)
		}
		execute(t, "explain", "--cloud-config", config, "--nodes", "examples/ccm/nodes.yaml")
	}
}
