//go:build mutate

package mutation

// This file puts a switch around each rule, so that the tests are compiled only once.

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A rule is an expression, or a statement, that a test depends on.
type rule struct {
	name string
	// code is in its file exactly once. Where that takes context, the rule itself stands between « and ».
	code string
	// without is the expression that takes the rule's place, or leftOut. Both are always evaluated.
	without string
	// test fails without the rule. It is a pattern for -run, which begins with a test's whole name.
	test string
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

// An insertion is one half of a switch.
type insertion struct {
	at   int
	text string
	// order lets rules that begin or end at the same place nest.
	order int
}

// insertions returns the two halves of the rule's switch.
func (r rule) insertions(source string) ([]insertion, error) {
	before, rest, hasContext := strings.Cut(r.code, "«")
	if !hasContext {
		before, rest = "", r.code
	}
	code, after, _ := strings.Cut(rest, "»")
	if n := strings.Count(source, before+code+after); n != 1 {
		return nil, fmt.Errorf("rule %q: the file has %q %d times; update the table", r.name, r.code, n)
	}

	opening, closing := fmt.Sprintf("mutant(%q, ", r.name), ", "+r.without+")"
	if r.without == leftOut {
		opening, closing = fmt.Sprintf("if mutantName != %q {\n", r.name), "\n}"
	}
	start := strings.Index(source, before+code+after) + len(before)
	return []insertion{{start, opening, -len(code)}, {start + len(code), closing, len(code)}}, nil
}

// withSwitches returns a source file with each of its rules behind a switch.
func withSwitches(t *testing.T, file string) string {
	data, err := os.ReadFile(path.Join(root, file))
	must(t, err)
	source := string(data)

	var all []insertion
	for _, r := range rules[file] {
		halves, err := r.insertions(source)
		if err != nil {
			t.Errorf("%s: %v", file, err)
		}
		all = append(all, halves...)
	}
	slices.SortStableFunc(all, func(a, b insertion) int { return cmp.Or(a.at-b.at, a.order-b.order) })
	for _, half := range slices.Backward(all) {
		source = source[:half.at] + half.text + source[half.at:]
	}
	return source
}

// writeOverlay returns the file that makes the go command compile the switches.
func writeOverlay(t *testing.T) string {
	dir := t.TempDir()
	replace := map[string]string{}
	add := func(file, source string) {
		original, err := filepath.Abs(path.Join(root, file))
		must(t, err)
		replace[original] = filepath.Join(dir, strings.ReplaceAll(file, "/", "-"))
		must(t, os.WriteFile(replace[original], []byte(source), 0o600))
	}
	for file := range rules {
		add(file, withSwitches(t, file))
		add(path.Dir(file)+"/mutant.go", fmt.Sprintf(switches, path.Base(path.Dir(file))))
	}
	if t.Failed() {
		t.FailNow()
	}

	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	must(t, err)
	file := filepath.Join(dir, "overlay.json")
	must(t, os.WriteFile(file, overlay, 0o600))
	return file
}
