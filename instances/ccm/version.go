package ccm

// This file answers --version. Upstream's answer is a placeholder, unless linker flags have set it.

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/component-base/version"
	"k8s.io/component-base/version/verflag"
)

const libraryModule = "github.com/instancekit/instancekit"

// wantsVersion reports whether --version asks to print it. Its other values let the CCM run.
func wantsVersion(command *cobra.Command) bool {
	value := command.Flags().Lookup("version").Value.String()
	return value == string(verflag.VersionTrue) || value == string(verflag.VersionRaw)
}

// versions returns the binary's version, and then those of what it was built with.
func versions() string {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		build = &debug.BuildInfo{}
	}

	own := moduleVersion(build, build.Main.Path)
	if linked := version.Get().GitVersion; !strings.HasPrefix(linked, "v0.0.0-master") {
		own = linked
	}
	return fmt.Sprintf("%s, instancekit %s, k8s.io/cloud-provider %s, %s",
		own, moduleVersion(build, libraryModule), moduleVersion(build, "k8s.io/cloud-provider"), runtime.Version())
}

func moduleVersion(build *debug.BuildInfo, path string) string {
	modules := append([]*debug.Module{&build.Main}, build.Deps...)
	at := slices.IndexFunc(modules, func(m *debug.Module) bool { return m.Path == path })
	if at < 0 {
		return "(unknown)"
	}
	return cmp.Or(cmp.Or(modules[at].Replace, modules[at]).Version, "(devel)")
}
