package docs_test

import (
	"go/build"
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

// A goToken is a word, an operator, a whole literal or a whole comment.
type goToken struct {
	kind token.Token
	text string
}

// tokenize leaves out semicolons, so that line breaks do not matter.
func tokenize(source string) []goToken {
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile("", -1, len(source)), []byte(source), nil, scanner.ScanComments)

	var tokens []goToken
	for {
		_, kind, text := s.Scan()
		if kind == token.EOF {
			return tokens
		}
		if kind != token.SEMICOLON {
			tokens = append(tokens, goToken{kind, text})
		}
	}
}

// compiledCode returns the tokens of each file below root that "go test ./..." compiles.
func compiledCode(t *testing.T, root string) [][]goToken {
	var code [][]goToken
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == root {
			return err
		}

		name := entry.Name()
		if entry.IsDir() && (name == "testdata" || strings.HasPrefix(name, "_") || strings.HasPrefix(name, ".")) {
			return filepath.SkipDir
		}
		if filepath.Ext(name) != ".go" {
			return nil
		}
		if built, err := build.Default.MatchFile(filepath.Dir(path), name); err != nil || !built {
			return err
		}

		source, err := os.ReadFile(path)
		code = append(code, tokenize(string(source)))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return code
}

// isCompiled reports whether the snippet has code, and one of the files has all of it in a row.
func isCompiled(snippet string, code [][]goToken) bool {
	wanted := tokenize(snippet)
	if !slices.ContainsFunc(wanted, func(t goToken) bool { return t.kind != token.COMMENT }) {
		return false
	}

	for _, file := range code {
		for start := 0; start+len(wanted) <= len(file); start++ {
			if slices.Equal(file[start:start+len(wanted)], wanted) {
				return true
			}
		}
	}
	return false
}

func TestGoInTheDocsIsCompiled(t *testing.T) {
	code := compiledCode(t, "..")
	goBlock := regexp.MustCompile("(?s)```go\n(.*?)```")

	var snippets int
	for path, page := range files(t, ".md") {
		for _, block := range goBlock.FindAllStringSubmatch(page, -1) {
			snippets++
			if !isCompiled(block[1], code) {
				t.Errorf("%s has code that is in no compiled Go file:\n%s", path, block[1])
			}
		}
	}
	if snippets == 0 {
		t.Error("found no Go in the docs")
	}
}

func TestOnlyCompiledCodeMatchesASnippet(t *testing.T) {
	root := t.TempDir()
	err := os.CopyFS(root, fstest.MapFS{
		"a.go":          {Data: []byte("package a\nvar code = 1\n// var comment = 1\nvar s = `var text = 1`")},
		"a_test.go":     {Data: []byte("package a\nvar test = 1")},
		"ignored.go":    {Data: []byte("//go:build ignore\n\npackage a\nvar ignored = 1")},
		"_draft.go":     {Data: []byte("package a\nvar draft = 1")},
		"_old/a.go":     {Data: []byte("package a\nvar old = 1")},
		"testdata/a.go": {Data: []byte("package a\nvar data = 1")},
	})
	if err != nil {
		t.Fatal(err)
	}

	code := compiledCode(t, root)
	for snippet, want := range map[string]bool{
		"var  code =\n1":     true,
		"var test = 1":       true,
		"ode = 1":            false,
		"var comment = 1":    false,
		"// var comment = 1": false,
		"var text = 1":       false,
		"var ignored = 1":    false,
		"var draft = 1":      false,
		"var old = 1":        false,
		"var data = 1":       false,
	} {
		if got := isCompiled(snippet, code); got != want {
			t.Errorf("%q: got %t, want %t", snippet, got, want)
		}
	}
}
