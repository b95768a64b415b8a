//go:build mutate

package mutation

// The tests are compiled once, with a switch around each rule, and run once for each rule.

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// A rule is code that is in its file exactly once. It is an expression and what stands in its place,
// or a statement to leave out.
type rule struct {
	name, file, code, without string
}

// leftOut marks a rule that is a statement.
const leftOut = ""

// switches is added to each package. MUTANT holds the name of the rule that is taken out.
const switches = `package %s

import "os"

var mutantName = os.Getenv("MUTANT")

func mutant[T any](name string, code, without T) T {
	if name == mutantName {
		return without
	}
	return code
}
`

// withSwitch returns the source with the rule behind its switch.
func (r rule) withSwitch(source string) (string, error) {
	if n := strings.Count(source, r.code); n != 1 {
		return "", fmt.Errorf("rule %q: %s has %q %d times; update the table", r.name, r.file, r.code, n)
	}

	switched := fmt.Sprintf("mutant(%q, %s, %s)", r.name, r.code, r.without)
	if r.without == leftOut {
		switched = fmt.Sprintf("if mutantName != %q {\n%s\n}", r.name, r.code)
	}
	return strings.Replace(source, r.code, switched, 1), nil
}

var failedTest = regexp.MustCompile(`(?m)^--- FAIL: (\S+)`)

func TestEveryRuleIsTested(t *testing.T) {
	mapperTests, instancesTests := buildTests(t, "mapper"), buildTests(t, "instances")
	const slow = "Budget|Memory|Overhead|Large"
	fromQuickToSlow := [][]string{
		{mapperTests},
		{instancesTests, "-test.run", "Judge"},
		{instancesTests, "-test.skip", slow},
		{instancesTests, "-test.run", slow},
	}

	// firstFailure returns the name of a test, or "". A crash or a hang does not count.
	firstFailure := func(t *testing.T, mutant string) string {
		for _, args := range fromQuickToSlow {
			command := exec.CommandContext(t.Context(), args[0], append(args[1:], "-test.failfast", "-test.timeout=10m")...)
			command.Env = append(os.Environ(), "MUTANT="+mutant)
			out, _ := command.CombinedOutput()
			if failed := failedTest.FindSubmatch(out); failed != nil {
				return string(failed[1])
			}
		}
		return ""
	}

	if name := firstFailure(t, ""); name != "" {
		t.Fatalf("%s fails with every rule in place", name)
	}
	for _, r := range rules {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			if name := firstFailure(t, r.name); name != "" {
				t.Logf("caught by %s", name)
			} else {
				t.Error("no test fails without it")
			}
		})
	}
	t.Logf("%d rules", len(rules))
}

// buildTests returns the test program of a package, with every rule's switch.
func buildTests(t *testing.T, pkg string) string {
	root, err := filepath.Abs("../../..")
	must(t, err)

	sources := map[string]string{}
	for _, r := range rules {
		if sources[r.file] == "" {
			source, err := os.ReadFile(filepath.Join(root, r.file))
			must(t, err)
			sources[r.file] = string(source)
		}
		switched, err := r.withSwitch(sources[r.file])
		if err != nil {
			t.Error(err)
			continue
		}
		sources[r.file] = switched
		dir := path.Dir(r.file)
		sources[dir+"/mutant.go"] = fmt.Sprintf(switches, path.Base(dir))
	}
	if t.Failed() {
		t.FailNow()
	}

	dir := t.TempDir()
	write := func(name string, data []byte) string {
		file := filepath.Join(dir, strings.ReplaceAll(name, "/", "-"))
		must(t, os.WriteFile(file, data, 0o600))
		return file
	}
	replace := map[string]string{}
	for file, source := range sources {
		replace[filepath.Join(root, file)] = write(file, []byte(source))
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	must(t, err)

	program := filepath.Join(dir, pkg+".test")
	build := exec.CommandContext(t.Context(), "go", "test", "-C", root, "-c", "-vet=off",
		"-overlay", write("overlay.json", overlay), "-o", program, "./"+pkg)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return program
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
