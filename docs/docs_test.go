package docs_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/instancekit/instancekit/docs/internal/acme"
	"github.com/instancekit/instancekit/fake"
)

// files reads every file of the checkout that has the extension, by path.
func files(t *testing.T, extension string) map[string]string {
	t.Helper()
	found := map[string]string{}
	if err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && filepath.Ext(path) == extension {
			var data []byte
			data, err = os.ReadFile(path)
			found[path] = string(data)
		}
		return err
	}); err != nil || len(found) == 0 {
		t.Fatalf("found %d %s files: %v", len(found), extension, err)
	}
	return found
}

func TestLinksLeadSomewhere(t *testing.T) {
	code := regexp.MustCompile("(?s)```.*?```")
	for path, page := range files(t, ".md") {
		page = code.ReplaceAllString(page, "")
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`).FindAllStringSubmatch(page, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), link[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}

func TestTheREADMEsBackendWorks(t *testing.T) {
	api := acme.NewClient("token")
	id := api.Create("worker-1")
	adapter, err := NewInstancesV2(api)
	if err != nil {
		t.Fatal(err)
	}
	if metadata, err := adapter.InstanceMetadata(t.Context(), fake.Node("worker-1")); err != nil || metadata.ProviderID != "acme://"+id {
		t.Errorf("got %+v, %v", metadata, err)
	}
}

func TestTheLibraryIsLightToImport(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps",
		"../instances", "../instances/observe", "../instances/backendtest", "../mapper/...", "../fake").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "k8s.io/cloud-provider\n") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	if strings.Contains(string(out), "k8s.io/cloud-provider/app") {
		t.Error("k8s.io/cloud-provider/app is imported, which doubles a user's build")
	}
}
