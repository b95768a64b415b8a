package strict

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Aliases can make a small file huge or endless, so these bound what it expands to.
const maxNodes, maxDepth = 10_000_000, 200

var (
	knownTags  = strings.Fields("!!str !!int !!float !!bool !!null !!timestamp !!map !!seq !!merge")
	jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"(?:\s*:)?`)
)

// parse returns the file's one document. An empty file is a section without keys.
func parse(file string, text []byte) (*yaml.Node, error) {
	if json.Valid(text) {
		text = jsonString.ReplaceAllFunc(bytes.ReplaceAll(text, []byte("\t"), []byte(" ")), requote)
	}

	c := checker{file: file, budget: min(100_000+10*len(text), maxNodes), bangs: findBangs(string(text))}
	root := &yaml.Node{Kind: yaml.MappingNode}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return nil, notYAML(file, err)
		}

		switch err := c.check(document.Content[0], "", 0); {
		case err != nil:
			return nil, err
		case isNull(document.Content[0]):
		case root.Line > 0:
			return nil, value{Node: document.Content[0]}.errorIn(file,
				"a second document starts here; remove the --- and merge the two")
		default:
			root = document.Content[0]
		}
	}
}

// requote rewrites a JSON string for the YAML parser. That refuses some of JSON's escapes, but takes
// all of Go's, and needs a key's colon on the key's line.
func requote(match []byte) []byte {
	end := bytes.LastIndexByte(match, '"') + 1
	var unquoted string
	_ = json.Unmarshal(match[:end], &unquoted) // It is valid.

	quoted := strconv.AppendQuote(nil, unquoted)
	if space, isKey := bytes.CutSuffix(match[end:], []byte(":")); isKey {
		return slices.Concat(quoted, []byte(":"), space)
	}
	return quoted
}

func notYAML(file string, err error) error {
	return fmt.Errorf("%s: %s; the file is not valid YAML or JSON: check that it is complete, "+
		"that it is saved as UTF-8, its quotes, and its spacing (spaces, not tabs or no-break spaces)",
		file, strings.TrimPrefix(err.Error(), "yaml: "))
}

func isNull(n *yaml.Node) bool { return n.Tag == "!!null" }

// findBangs returns the line and column of each "!". The parser drops the tag of the selector
// "! a" without a trace, which would turn it into its opposite.
func findBangs(text string) map[[2]int]bool {
	bangs := map[[2]int]bool{}
	line, column := 1, 0
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		column++
		switch r {
		case '\n', '\r', '\u0085', '\u2028', '\u2029':
			line, column = line+1, 0
		case '!':
			bangs[[2]int{line, column}] = true
		}
	}
	return bangs
}

// A checker refuses YAML that is valid, but cannot be what its author meant.
type checker struct {
	file   string
	budget int // how many more nodes the file may expand to
	bangs  map[[2]int]bool
}

// check also replaces each alias below n with its target. key is the nearest key, for errors.
func (c *checker) check(n *yaml.Node, key string, depth int) error {
	c.budget -= 1 + len(n.Value)/16
	tagged := n.Style&yaml.TaggedStyle != 0
	swallowsText := n.Kind == yaml.ScalarNode && !tagged &&
		(c.bangs[[2]int{n.Line, n.Column}] || n.Anchor != "" && isNull(n) && n.Value == "")

	switch {
	case c.budget < 0 || depth > maxDepth:
		return value{n, key}.errorIn(c.file, "aliases expand too far, or it is nested too deeply; write the values out")
	case swallowsText || tagged && !slices.Contains(knownTags, n.Tag):
		return value{n, key}.errorIn(c.file, `YAML takes a leading "!" or "&" for a tag or an anchor; put it in quotes`)
	}

	for i, child := range n.Content {
		if child.Kind == yaml.AliasNode {
			n.Content[i] = child.Alias
		}
		childKey := key
		if n.Kind == yaml.MappingNode && i%2 == 1 {
			childKey = n.Content[i-1].Value
		}
		if err := c.check(n.Content[i], childKey, depth+1); err != nil {
			return err
		}
	}
	return nil
}
