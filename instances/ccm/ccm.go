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
	"reflect"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // the Kubernetes client's metrics
	_ "k8s.io/component-base/metrics/prometheus/version"  // kubernetes_build_info
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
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
	// NewParts takes the place of New in a CCM that serves several APIs. It builds an adapter
	// for each, with [Setup.PartOptions]. The functions below then get the mapper of the first
	// part whose server type is S, or nil if none is on. [PartMapper] gives the others.
	NewParts func(ctx context.Context, setup Setup[C]) ([]Part, error)
	// NewLoadBalancer, if set, turns the service controller on. If the result has the
	// Initialize method of cloudprovider.Interface, or SetInformers, it is called.
	NewLoadBalancer func(
		ctx context.Context, setup Setup[C], servers *mapper.Mapper[S],
	) (cloudprovider.LoadBalancer, error)
	// NewRoutes, if set, turns the route controller on, unless it returns nil. It is not called
	// if the flags turn routes off. Initialize and SetInformers are passed on as above.
	NewRoutes func(ctx context.Context, setup Setup[C], servers *mapper.Mapper[S]) (cloudprovider.Routes, error)
	// Controllers are the provider's own, by their names in --controllers.
	Controllers map[string]Controller[C, S]
	// Flags, if set, adds the provider's own flags. explain and validate take them too.
	Flags func(*pflag.FlagSet)
	// DecodeConfig, if set, reads a --cloud-config in the provider's own format. It returns
	// [errors.ErrUnsupported] to hand the file to [Decode]. data has no byte order mark, and
	// UTF-16 has become UTF-8. The tags env, required and fileOf apply to the result.
	DecodeConfig func(data []byte) (C, error)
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
// validate has reported an unhealthy cluster or explain --diff a node, and 1 for any other error.
func ExitCode(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errUnhealthy), errors.Is(err, errDiffers):
		return 2
	default:
		return 1
	}
}

func (p Provider[C, S]) validate() error {
	if p.Name == "" || (p.New == nil) == (p.NewParts == nil) || reflect.TypeFor[C]().Kind() != reflect.Struct {
		return errors.New("ccm.Provider needs a Name, either New or NewParts, and a struct as its config type")
	}
	return p.validateControllers()
}
