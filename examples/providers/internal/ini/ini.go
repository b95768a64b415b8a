// Package ini reads the INI files of the AWS and OpenStack CCMs, with the parser that those use.
package ini

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"

	"gopkg.in/gcfg.v1"
	"gopkg.in/gcfg.v1/scanner"
	"gopkg.in/gcfg.v1/token"
	"k8s.io/klog/v2"
)

// A Cut is a value that ends at a # or ; which may not have been meant to start a comment.
type Cut struct {
	Section, Key string
	Line         int
}

// String says what happened, and the fix. It has no part of the value, which may be a secret.
func (c Cut) String() string {
	return fmt.Sprintf("the value of %s on line %d was cut at a # or ;, which starts a comment; "+
		"if the rest belongs to it, put the value in double quotes", c.Key, c.Line)
}

// Decode skips unknown sections and keys, because other controllers share the file. It logs and
// returns the values that were cut. They are no error, because the file may work as it is.
func Decode[T any](data []byte) (T, []Cut, error) {
	var (
		file    T
		cuts    []Cut
		trimmed bytes.Buffer
		done    int
	)
	for _, v := range scan(data) {
		text := bytes.TrimFunc(data[v.start:v.end], isBlank)
		trimmed.Write(data[done:v.start])
		trimmed.Write(text)
		done = v.end

		if bytes.ContainsRune(text, '\u00a0') {
			klog.Warningf("In --cloud-config, the value of %s on line %d has a no-break space; "+
				"type it again if it should be a plain one", v.key, v.line)
		}
		if !bytes.HasSuffix(text, []byte(`"`)) && isDoubtfulComment(data, v.end) {
			cuts = append(cuts, Cut{Section: v.section, Key: v.key, Line: v.line})
		}
	}
	trimmed.Write(data[done:])

	if err := gcfg.FatalOnly(gcfg.ReadInto(&file, &trimmed)); err != nil {
		return file, nil, err
	}
	for _, cut := range cuts {
		klog.Warningf("In --cloud-config, %s", cut)
	}
	return file, cuts, nil
}

// isBlank has all of Unicode's spaces. gcfg knows only ASCII's, and would leave the others in a value.
func isBlank(r rune) bool { return r == '\t' || r == '\r' || unicode.Is(unicode.Zs, r) }

// isDoubtfulComment reports whether a comment starts at this offset, without a space on each side of its sign.
func isDoubtfulComment(data []byte, at int) bool {
	if at == len(data) || data[at] != '#' && data[at] != ';' {
		return false
	}
	const spaces = " \t\r\n"
	spaceBefore := strings.IndexByte(spaces, data[at-1]) >= 0
	spaceAfter := at+1 == len(data) || strings.IndexByte(spaces, data[at+1]) >= 0
	return !spaceBefore || !spaceAfter
}

// A value is the place of a key's value, up to its comment or the end of its line.
type value struct {
	section, key     string
	line, start, end int
}

// scan finds the values as gcfg will. It returns none after a syntax error, which is for gcfg to report.
func scan(data []byte) []value {
	file := token.NewFileSet().AddFile("", 1, len(data))
	var s scanner.Scanner
	s.Init(file, data, nil, scanner.ScanComments)

	var (
		values   []value
		next     value
		previous token.Token
	)
	for previous != token.EOF {
		position, kind, text := s.Scan()
		switch {
		case kind == token.IDENT && previous == token.LBRACK:
			next.section = text
		case kind == token.IDENT:
			next.key = text
		case previous == token.ASSIGN:
			next.line, next.start = file.Line(position), file.Offset(position)
			position, kind, _ = s.Scan()
			next.end = file.Offset(position)
			values = append(values, next)
		}
		previous = kind
	}
	if s.ErrorCount > 0 {
		return nil
	}
	return values
}
