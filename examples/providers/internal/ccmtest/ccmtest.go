// Package ccmtest runs a CCM's commands within a test.
package ccmtest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/instancekit/instancekit/instances/ccm"
)

// Explain writes the files to one folder, and runs explain on those named cloud.conf and nodes.yaml.
// It returns the output, and then the error if there is one.
func Explain[C, S any](t *testing.T, p ccm.Provider[C, S], files map[string]string, flags ...string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}

	command, err := p.Command()
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	command.SetOut(&out)
	command.SetErr(&out)
	command.SetArgs(append([]string{
		"explain", "--cloud-config", filepath.Join(dir, "cloud.conf"), "--nodes", filepath.Join(dir, "nodes.yaml"),
	}, flags...))

	if err := command.ExecuteContext(t.Context()); err != nil {
		return out.String() + err.Error()
	}
	return out.String()
}
