package ccm_test

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/spf13/pflag"
)

func TestVersionNamesTheBinaryAndTheLibrary(t *testing.T) {
	// Upstream keeps the flag's value for the whole process.
	t.Cleanup(func() { _ = pflag.Set("version", "false") })

	for _, flag := range []string{"--version", "--version=raw"} {
		out, err := run(t, over(newCloud()), flag)
		if want := regexp.MustCompile(`^fake \S+, instancekit \S+, k8s.io/cloud-provider \S+, go\S+.*\n$`); !want.MatchString(out) {
			t.Errorf("%s: got %q, %v", flag, out, err)
		}
	}

	// Any other value runs the CCM, and so needs the config.
	_, err := run(t, over(newCloud()), "--version=false", "--cloud-config=absent.yaml")
	mentions(t, fmt.Sprint(err), "absent.yaml")
}
