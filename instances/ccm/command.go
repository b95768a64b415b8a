package ccm

import (
	"context"
	"fmt"
	"maps"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	cliflag "k8s.io/component-base/cli/flag"
	controllerapp "k8s.io/controller-manager/app"
	"k8s.io/controller-manager/controller"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/observe"
)

// Command returns the command that [Main] runs, for a test or to add subcommands to.
func (p Provider[C, S]) Command() (*cobra.Command, error) {
	if err := p.validate(); err != nil {
		return nil, err
	}

	flags, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		return nil, err
	}
	chosen := flags.KubeCloudShared.CloudProvider
	chosen.Name = p.Name

	var built cloudprovider.Interface
	var events record.EventBroadcaster
	initCloud := func(c *config.CompletedConfig) cloudprovider.Interface {
		events.StartRecordingToSink(&typedv1.EventSinkImpl{Interface: c.Client.CoreV1().Events("")})
		return built
	}
	root := app.NewCloudControllerManagerCommand(
		flags, initCloud, p.controllers(), names.CCMControllerAliases(), cliflag.NamedFlagSets{}, wait.NeverStop)

	// Upstream gives a provider no way to fail, so the config is read before it runs.
	root.PreRunE = func(command *cobra.Command, _ []string) (err error) {
		if version := command.Flags().Lookup("version"); version != nil && version.Changed {
			return nil
		}

		events = record.NewBroadcaster(record.WithContext(command.Context()))
		recorder := events.NewRecorder(scheme.Scheme, v1.EventSource{Component: p.Name + "-cloud-controller-manager"})
		built, err = p.newCloud(command.Context(), chosen, recorder)
		return err
	}

	root.SilenceUsage = true
	root.SilenceErrors = true
	root.CompletionOptions.DisableDefaultCmd = true

	root.Long += "\n\nCommands, which change nothing (each has --help):"
	for _, sub := range []*cobra.Command{p.explainCommand(), p.validateCommand()} {
		// Upstream's help functions print the root's flags, whatever the command.
		sub.SetHelpFunc((&cobra.Command{}).HelpFunc())
		sub.SetUsageFunc((&cobra.Command{}).UsageFunc())
		root.AddCommand(sub)
		root.Long += fmt.Sprintf("\n  %-10s%s", sub.Name(), sub.Short)
	}
	return root, nil
}

func (p Provider[C, S]) newCloud(
	ctx context.Context, flags *options.CloudProviderOptions, recorder record.EventRecorder,
) (cloudprovider.Interface, error) {
	s, err := p.open(ctx, flags.Name, flags.CloudConfigFile, func(o *instances.Options) {
		o.Hooks = observe.WithEvents(observe.WithMetrics(o.Hooks), recorder)
	})
	if err != nil {
		return nil, err
	}

	var balancer cloudprovider.LoadBalancer
	if p.NewLoadBalancer != nil {
		balancer, err = p.NewLoadBalancer(ctx, s.setup, s.adapter.Mapper())
		if err != nil {
			return nil, fmt.Errorf("setting up the load balancer of %s: %w", p.Name, err)
		}
	}

	return loggedCloud{
		cloud:        cloud{name: p.Name, adapter: s.adapter, balancer: balancer},
		capabilities: s.adapter.Capabilities(),
	}, nil
}

// A loggedCloud logs the backend's capabilities, once upstream has set up logging.
type loggedCloud struct {
	cloud
	capabilities instances.Capabilities
}

func (l loggedCloud) Initialize(clients cloudprovider.ControllerClientBuilder, stop <-chan struct{}) {
	klog.InfoS("Starting the cloud provider", "name", l.name, "capabilities", l.capabilities)
	l.cloud.Initialize(clients, stop)
}

// controllers keeps upstream's names, so that any --controllers stays valid, but does not
// start those with nothing to do. The service controller would watch Services even so,
// and need the right to.
func (p Provider[C, S]) controllers() map[string]app.ControllerInitFuncConstructor {
	idle := app.ControllerInitFuncConstructor{Constructor: newIdleController}
	constructors := maps.Clone(app.DefaultInitFuncConstructors)
	constructors[names.NodeRouteController] = idle
	if p.NewLoadBalancer == nil {
		constructors[names.ServiceLBController] = idle
	}
	return constructors
}

func newIdleController(app.ControllerInitContext, *config.CompletedConfig, cloudprovider.Interface) app.InitFunc {
	return func(context.Context, controllerapp.ControllerContext) (controller.Interface, bool, error) {
		return nil, false, nil
	}
}
