// Package ccm makes a whole cloud controller manager from an adapter: the standard
// upstream command, a config file, metrics, Node events, and the read-only subcommands
// explain and validate.
//
// It imports k8s.io/cloud-provider/app, which is slow to build. A CCM that has a main
// already needs only package instances.
package ccm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"

	"github.com/spf13/cobra"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // the Kubernetes client's metrics
	_ "k8s.io/component-base/metrics/prometheus/version"  // kubernetes_build_info
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/restapi"
)

// Provider describes a CCM. C is a struct with the provider's own keys of the config file,
// tagged as [Decode] describes. S is its server type.
type Provider[C, S any] struct {
	// Name is the value of --cloud-provider, and its default.
	Name string
	// New builds the adapter, with [instances.New] and the setup's options. It may add
	// the provider's own defaults to those first. It should send no request: a cloud that
	// is down must not stop the CCM from starting.
	New func(ctx context.Context, setup Setup[C]) (*instances.Instances[S], error)
	// NewLoadBalancer, if set, turns the service controller on. If the result has the
	// Initialize method of cloudprovider.Interface, or SetInformers, it is called.
	NewLoadBalancer func(
		ctx context.Context, setup Setup[C], servers *mapper.Mapper[S],
	) (cloudprovider.LoadBalancer, error)
}

// Setup is what the command line and the config file say.
type Setup[C any] struct {
	// Config is the provider's own settings.
	Config C
	// Options is the file's instances section, with hooks for metrics and events.
	Options instances.Options

	file string
}

// Path resolves a path from the config file, relative to that file.
func (s Setup[C]) Path(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(s.file), path)
}

// Secret returns the secret that the config gives either as value, or in a file. The file's
// path is relative to the config file. See the tag fileOf of [Decode].
func (s Setup[C]) Secret(value, file string) (*restapi.Secret, error) {
	if file != "" {
		file = s.Path(file)
	}
	return restapi.NewSecret(value, file)
}

// Main runs the CCM with the process's arguments, and exits.
func Main[C, S any](p Provider[C, S]) {
	command, err := p.Command()
	if err == nil {
		// The cli package turns this off, and only the root command turns it on again.
		command.PersistentPreRun = func(*cobra.Command, []string) { klog.EnableContextualLogging(true) }
		err = cli.RunNoErrOutput(command)
	}

	code := ExitCode(err)
	if code == 1 {
		fmt.Fprintln(os.Stderr, "Error:", err)
	}
	os.Exit(code)
}

// ExitCode returns the exit code for the result of [Provider.Command]: 0 for nil, 2 if
// validate has reported an unhealthy cluster, and 1 for any other error.
func ExitCode(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errUnhealthy):
		return 2
	default:
		return 1
	}
}

func (p Provider[C, S]) validate() error {
	if p.Name == "" || p.New == nil || reflect.TypeFor[C]().Kind() != reflect.Struct {
		return errors.New("ccm.Provider needs a Name, a New function, and a struct as its config type")
	}
	return nil
}

// A session is a provider with its config file read and its adapter built.
type session[C, S any] struct {
	config  configFile[C]
	setup   Setup[C]
	adapter *instances.Instances[S]
}

// open reads the config file, lets the command adjust the options, and builds the adapter.
func (p Provider[C, S]) open(
	ctx context.Context, name, file string, adjust func(*instances.Options),
) (session[C, S], error) {
	var none session[C, S]
	if name != p.Name {
		return none, fmt.Errorf("--cloud-provider is %q, but this CCM is %q; correct the flag or leave it out",
			name, p.Name)
	}

	config, err := loadConfig[C](file)
	if err != nil {
		return none, err
	}
	setup := Setup[C]{Config: config.Provider, Options: config.Instances.Options(), file: file}
	adjust(&setup.Options)

	adapter, err := p.New(ctx, setup)
	if err == nil && adapter == nil {
		err = errors.New("it returned no adapter; report this bug to the CCM's maintainers")
	}
	if err != nil {
		return none, fmt.Errorf("setting up %s with --cloud-config %q: %w", p.Name, file, err)
	}
	return session[C, S]{config: config, setup: setup, adapter: adapter}, nil
}
