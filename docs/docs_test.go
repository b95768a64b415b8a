package docs_test

import (
	"cmp"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/instancekit/instancekit/docs/internal/acme"
	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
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

var (
	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	localLink   = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

// anchors returns the names that GitHub gives to the headings of a page.
func anchors(page string) []string {
	var names []string
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(match[1]), "")
		names = append(names, strings.ReplaceAll(words, " ", "-"))
	}
	return names
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages := files(t, ".md")
	for path, page := range pages {
		for _, link := range localLink.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
			file, anchor := link[1], link[2]
			target := filepath.Join(filepath.Dir(path), cmp.Or(file, filepath.Base(path)))

			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if anchor != "" && !slices.Contains(anchors(pages[target]), anchor) {
				t.Errorf("%s: %s has no heading for #%s", path, target, anchor)
			}
		}
	}
}

func TestTheREADMEListsEveryPage(t *testing.T) {
	pages := files(t, ".md")
	_, contents, _ := strings.Cut(pages[filepath.Join("..", "README.md")], "\n## Manual\n")

	for path := range pages {
		link := strings.TrimPrefix(filepath.ToSlash(path), "../")
		isInManual := filepath.Dir(link) == "docs" || strings.HasPrefix(link, "examples/")
		if isInManual && !strings.Contains(contents, "("+link+")") {
			t.Errorf("the README's table of pages lacks %s", path)
		}
	}
}

func TestTheManualCanBeReadInOneSitting(t *testing.T) {
	var words int
	for path, page := range files(t, ".md") {
		if path == filepath.Join("..", "README.md") || filepath.Dir(path) == filepath.Join("..", "docs") {
			words += len(strings.Fields(page))
		}
	}
	if words > 12_000 {
		t.Errorf("the README and docs/*.md have %d words; cut them to 12,000, or move detail into godoc", words)
	}
}

func TestTheREADMEsBackendWorks(t *testing.T) {
	api := acme.NewClient("token")
	id := api.Create("worker-1")
	adapter, err := instances.New(backend{api}, ids, instances.Options{})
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
