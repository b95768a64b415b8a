//go:build mutate

package mutation

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

const root = "../../.."

// packages have the tests that the rules name.
var packages = []string{"./instances", "./instances/internal/scenario", "./mapper"}

// rules holds every rule by its file.
var rules = func() map[string][]rule {
	all := map[string][]rule{}
	for _, table := range []map[string][]rule{decisionRules, factRules, bindingRules} {
		for file, inFile := range table {
			all[file] = append(all[file], inFile...)
		}
	}
	return all
}()

var failedTest = regexp.MustCompile(`--- FAIL: (\S+)`)

func TestEveryRuleIsTested(t *testing.T) {
	programs := buildTests(t)
	all := slices.Concat(slices.Collect(maps.Values(rules))...)
	slices.SortFunc(all, func(a, b rule) int { return strings.Compare(a.name, b.name) })

	// Each test is also run once with every rule in place.
	unmutated := map[string]func() (string, error){}
	for i, r := range all {
		if i > 0 && r.name == all[i-1].name {
			t.Fatalf("two rules are named %q", r.name)
		}
		unmutated[r.test] = sync.OnceValues(func() (string, error) { return programs.run(t, r.test, "") })
	}

	for _, r := range all {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			if out, err := unmutated[r.test](); err != nil {
				t.Fatalf("%s does not pass with every rule in place: %v\n%s", r.test, err, out)
			}
			// A crash or a hang does not count.
			out, _ := programs.run(t, r.test, r.name)
			failed := failedTest.FindAllStringSubmatch(out, -1)
			if len(failed) == 0 || strings.Contains(out, "panic: runtime error") {
				t.Fatalf("%s does not catch it:\n%s", r.test, out)
			}
			t.Logf("caught by %s", failed[len(failed)-1][1])
		})
	}
	t.Logf("%d rules", len(all))
}

// programs holds the path of each test's program.
type programs map[string]string

// buildTests compiles the packages' tests with every rule's switch.
func buildTests(t *testing.T) programs {
	dir := t.TempDir()
	args := []string{"test", "-C", root, "-c", "-vet=off", "-overlay", writeOverlay(t), "-o", dir}
	if out, err := exec.CommandContext(t.Context(), "go", append(args, packages...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	byTest := programs{}
	for _, pkg := range packages {
		program := filepath.Join(dir, filepath.Base(pkg)+".test")
		names, err := exec.CommandContext(t.Context(), program, "-test.list", "^Test").Output()
		must(t, err)
		for name := range strings.FieldsSeq(string(names)) {
			byTest[name] = program
		}
	}
	return byTest
}

// run runs a rule's test without the rule that mutant names, and returns the output.
func (p programs) run(t *testing.T, pattern, mutant string) (string, error) {
	name, _, _ := strings.Cut(pattern, "/")
	if p[name] == "" {
		return "there is no test " + name, os.ErrNotExist
	}
	pattern = "^" + name + "$" + strings.TrimPrefix(pattern, name)
	command := exec.CommandContext(t.Context(), p[name],
		"-test.run", pattern, "-test.short", "-test.failfast", "-test.timeout=2m")
	command.Env = append(os.Environ(), "MUTANT="+mutant)
	out, err := command.CombinedOutput()
	return string(out), err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
