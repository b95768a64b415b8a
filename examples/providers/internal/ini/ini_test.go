package ini

import (
	"fmt"
	"testing"
)

type file struct {
	Global struct {
		Name string
		On   bool
	}
}

func TestValuesAndCuts(t *testing.T) {
	for text, want := range map[string]string{
		"name = a":                          `"a" false 0`,
		"name =\u00a0a\non =\u00a0true":     `"a" true 0`,
		"name = a\u00a0\r\non = true\u00a0": `"a" true 0`,
		"name =\u00a0\" a=\u00a0b \"":       `" a=\u00a0b " false 0`,
		"name = a\\\n\non":                  `"a" true 0`,
		"name =\non":                        `"" true 0`,
		"name = a ; b":                      `"a" false 0`,
		"name = a #":                        `"a" false 0`,
		`name = "a#b"#c`:                    `"a#b" false 0`,
		"; name = a#b":                      `"" false 0`,
		"name = a#b":                        `"a" false 1`,
		"name = a;":                         `"a" false 1`,
		"name = a #b":                       `"a" false 1`,
		"name=#b":                           `"" false 1`,
	} {
		got, cuts, err := Decode[file]([]byte("[Global]\n" + text))
		if summary := fmt.Sprintf("%q %t %d", got.Global.Name, got.Global.On, len(cuts)); summary != want || err != nil {
			t.Errorf("%q: got %s, %v; want %s", text, summary, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("[Global]\nname = \"a\\\"\" b\\\n c#d\non\n[Other \"x\"]\nkey=;\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, cuts, err := Decode[file](data); err != nil && cuts != nil {
			t.Errorf("got cuts %v beside the error %v", cuts, err)
		}
	})
}
