package main

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/instancekit/instancekit/examples/walkthrough/acme"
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
	cloud := &acme.Mock{}
	cloud.Create("worker-1")
	api := httptest.NewServer(cloud)
	defer api.Close()

	t.Setenv("ACME_TOKEN", acme.Token)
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
	blocks := []string{explain(t)}
	for _, file := range []string{"backend.go", "backend_test.go", "shadow_test.go", "main.go", "nodes.yaml"} {
		blocks = append(blocks, read(t, file))
	}
	for _, block := range blocks {
		if block == "" || !strings.Contains(page, "\n"+block+"```\n") {
			t.Errorf("the page lacks this block:\n%s", block)
		}
	}
}
