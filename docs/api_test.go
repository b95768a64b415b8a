package docs_test

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"testing"
)

var notLibrary = regexp.MustCompile(`^\.\.(/docs|/examples|$)|/internal/`)

// library parses the library's files, tests too, by folder.
func library(t *testing.T) map[string][]*ast.File {
	set, packages := token.NewFileSet(), map[string][]*ast.File{}
	for path, source := range files(t, ".go") {
		if dir := filepath.ToSlash(filepath.Dir(path)); !notLibrary.MatchString(dir) {
			file, err := parser.ParseFile(set, path, source, parser.ParseComments)
			if err != nil {
				t.Fatal(err)
			}
			packages[dir] = append(packages[dir], file)
		}
	}
	if len(packages) < 10 {
		t.Fatalf("found only %d packages", len(packages))
	}
	return packages
}

func TestEveryPackageHasARunnableExample(t *testing.T) {
	for dir, parsed := range library(t) {
		var runs bool
		for _, example := range doc.Examples(parsed...) {
			runs = runs || example.Output != ""
		}
		if !runs {
			t.Errorf("%s has no Example with an Output", dir)
		}
	}
}
