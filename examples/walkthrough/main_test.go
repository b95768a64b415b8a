package main

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/instancekit/instancekit/examples/walkthrough/internal/acmeapi"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func explain(t *testing.T) string {
	t.Helper()
	api := httptest.NewServer(acmeapi.Handler())
	defer api.Close()

	t.Setenv("ACME_TOKEN", acmeapi.Token)
	configFile := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(configFile, []byte("endpoint: "+api.URL), 0o600); err != nil {
		t.Fatal(err)
	}

	command, err := provider.Command()
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	command.SetOut(&out)
	command.SetArgs([]string{"explain", "--cloud-config", configFile, "--nodes", "nodes.yaml"})
	if err := command.ExecuteContext(t.Context()); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestThePageHasTheWholeProgramAndItsOutput(t *testing.T) {
	page := read(t, "../../docs/walkthrough.md")
	for _, block := range []string{read(t, "backend.go"), read(t, "main.go"), read(t, "nodes.yaml"), explain(t)} {
		if block == "" || !strings.Contains(page, "\n"+block+"```\n") {
			t.Errorf("the page lacks this block:\n%s", block)
		}
	}
}
