package ini

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"gopkg.in/gcfg.v1"
	"k8s.io/klog/v2"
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

func TestDoubtsAreLoggedWithoutTheValue(t *testing.T) {
	defer klog.CaptureState().Restore()
	var log strings.Builder
	klog.LogToStderr(false)
	klog.SetOutput(&log)

	if _, _, err := Decode[file]([]byte("[Global]\nname = lemon#tree\nother = lemon\u00a0tree")); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"name on line 2 was cut", "other on line 3 has a no-break space"} {
		if got := log.String(); !strings.Contains(got, want) || strings.Contains(got, "lemon") {
			t.Errorf("want %q, and no value, in:\n%s", want, got)
		}
	}
}

func TestASCIIIsReadAsByGcfg(t *testing.T) {
	defer klog.CaptureState().Restore()
	klog.SetLogger(logr.Discard())

	pieces := []string{"\nname=", "\non", "=", "a", " ", "\t", "\r", "\n", `"`, `\`, "#", ";", "[", "]"}
	random := rand.New(rand.NewPCG(1, 1))
	for range 20_000 {
		text := "[Global]\nname="
		for range random.IntN(10) {
			text += pieces[random.IntN(len(pieces))]
		}

		var want file
		wantErr := gcfg.FatalOnly(gcfg.ReadStringInto(&want, text))
		got, _, err := Decode[file]([]byte(text))
		if got != want || (err == nil) != (wantErr == nil) {
			t.Fatalf("%q: got %+v, %v; want %+v, %v", text, got, err, want, wantErr)
		}
	}
}
