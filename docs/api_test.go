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
func library(t *testing.T) (*token.FileSet, map[string][]*ast.File) {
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
	return set, packages
}

func TestEveryPackageHasARunnableExample(t *testing.T) {
	_, packages := library(t)
	for dir, parsed := range packages {
		var runs bool
		for _, example := range doc.Examples(parsed...) {
			runs = runs || example.Output != ""
		}
		if !runs {
			t.Errorf("%s has no Example with an Output", dir)
		}
	}
}

// The linter checks functions, types and values. It leaves out what is declared within a type.
func TestEveryFieldHasAComment(t *testing.T) {
	set, packages := library(t)
	for dir, parsed := range packages {
		p, err := doc.NewFromFiles(set, parsed, dir)
		if err != nil {
			t.Fatal(err)
		}
		for _, exported := range p.Types {
			spec, _ := exported.Decl.Specs[0].(*ast.TypeSpec)
			ast.Inspect(spec.Type, func(n ast.Node) bool {
				field, isField := n.(*ast.Field)
				if isField && len(field.Names) > 0 && field.Names[0].IsExported() && field.Doc == nil && field.Comment == nil {
					t.Errorf("%s: %s.%s has no comment", set.Position(field.Pos()), exported.Name, field.Names[0])
				}
				return !isField
			})
		}
	}
}
