package providerid

import (
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	idPart  = "id"
	ignored = "_"
)

// A part is one named piece of an ID, shared by all the forms of a codec.
type part struct {
	name   string
	read   func(string) (canonical string, ok bool)
	hint   bool // listed in Spec.Hints
	fold   bool // listed in Spec.FoldCase
	pinned string
}

func (p part) identifies() bool { return !p.hint && p.pinned == "" }

// A form is a prefix, then parts that each have a literal after them.
type form struct {
	text   string
	prefix string
	fields []field
}

type field struct {
	part int    // index into Codec.parts
	then string // the literal that follows the part
}

func (f form) has(part int) bool {
	return slices.ContainsFunc(f.fields, func(x field) bool { return x.part == part })
}

// match reads s into values. Each part takes the shortest text that lets the
// rest match. This is several times faster than one regular expression, and
// every cached answer pays for it.
func match(parts []part, fields []field, s string, values []string) bool {
	f := fields[0]
	if len(fields) == 1 {
		text, ok := strings.CutSuffix(s, f.then)
		if ok {
			values[f.part], ok = parts[f.part].read(text)
		}
		return ok
	}

	for end := 1; end < len(s); end++ {
		rest, ok := strings.CutPrefix(s[end:], f.then)
		if !ok {
			continue
		}
		if value, ok := parts[f.part].read(s[:end]); ok && match(parts, fields[1:], rest, values) {
			values[f.part] = value
			return true
		}
	}
	return false
}

// write fills the form in. It fails if a value is missing.
func (f form) write(values []string) (string, bool) {
	text := f.prefix
	for _, x := range f.fields {
		if values[x.part] == "" {
			return "", false
		}
		text += values[x.part] + x.then
	}
	return text, true
}

// printable reports whether s is visible text without a space. It refuses "." and "..",
// which change the path of a URL.
func printable(s string) bool {
	for _, r := range s {
		if ' ' < r && r <= '~' {
			continue // This is visible ASCII, the usual case.
		}
		if r == ' ' || r == utf8.RuneError || !unicode.IsPrint(r) {
			return false
		}
	}
	return s != "" && s != "." && s != ".."
}

func readText(s string) (string, bool) {
	return s, !strings.Contains(s, "/") && printable(s)
}

func readInt(s string) (string, bool) {
	n, err := strconv.ParseUint(s, 10, 63)
	return strings.TrimLeft(s, "0"), err == nil && n > 0
}

func readUUID(s string) (string, bool) {
	if len(s) == 32 {
		s = s[:8] + "-" + s[8:12] + "-" + s[12:16] + "-" + s[16:20] + "-" + s[20:]
	}
	if len(s) != 36 || s[8] != '-' || s[13] != '-' || s[18] != '-' || s[23] != '-' {
		return "", false
	}
	var raw [16]byte
	_, err := hex.Decode(raw[:], []byte(s[:8]+s[9:13]+s[14:18]+s[19:23]+s[24:]))
	return strings.ToLower(s), err == nil
}
