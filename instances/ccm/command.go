package ccm

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/observe"
)

// Command returns the command that [Main] runs, for a test or to add subcommands to.
// The CCM stops when the command's context ends.
func (p Provider[C, S]) Command() (*cobra.Command, error) {
	if err := p.validate(); err != nil {
		return nil, err
	}

	flags, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		return nil, err
	}
	flags.KubeCloudShared.CloudProvider.Name = p.Name

	var instancesConfig string
	var added cliflag.NamedFlagSets
	added.FlagSet("instances").StringVar(&instancesConfig, "instances-config", "", instancesConfigUsage)
	own := pflag.NewFlagSet("provider", pflag.ContinueOnError)
	if p.Flags != nil {
		own = added.FlagSet("provider")
		p.Flags(own)
	}

	// PreRunE sets these, before upstream asks for them.
	var opened session[C, S]
	var built cloudprovider.Interface
	var events record.EventBroadcaster

	initCloud := func(c *config.CompletedConfig) cloudprovider.Interface {
		events.StartRecordingToSink(&typedv1.EventSinkImpl{Interface: c.Client.CoreV1().Events("")})
		return built
	}
	running, stop := context.WithCancel(context.Background())
	root := app.NewCloudControllerManagerCommand(
		flags, initCloud, p.controllers(&opened), names.CCMControllerAliases(), added, running.Done())

	// Upstream gives a provider no way to fail, so the config is read before it runs.
	root.PreRunE = func(command *cobra.Command, _ []string) (err error) {
		if wantsVersion(command) {
			return nil
		}

		ctx := command.Context()
		context.AfterFunc(ctx, stop)
		events = record.NewBroadcaster(record.WithContext(ctx))
		recorder := events.NewRecorder(scheme.Scheme, v1.EventSource{Component: p.Name + "-cloud-controller-manager"})

		shared := flags.KubeCloudShared
		opened, err = p.open(ctx, setupFlags{
			provider:        shared.CloudProvider.Name,
			cloudConfig:     shared.CloudProvider.CloudConfigFile,
			instancesConfig: instancesConfig,
			clusterName:     shared.ClusterName,
			clusterCIDR:     shared.ClusterCIDR,
		}, recorder, func(part string, o *instances.Options) {
			o.Hooks = observe.WithEvents(observe.WithPartMetrics(o.Hooks, part), recorder)
		})
		if err != nil {
			return err
		}

		if err := checkSyncIsChosen(opened.config.instances.Sync, flags); err != nil {
			return err
		}

		built, err = p.newCloud(ctx, opened, flags)
		return err
	}

	runCCM := root.RunE
	root.RunE = func(command *cobra.Command, args []string) error {
		if !wantsVersion(command) {
			return runCCM(command, args)
		}
		_, err := fmt.Fprintln(command.OutOrStdout(), p.Name, versions())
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

	for _, command := range append([]*cobra.Command{root}, root.Commands()...) {
		if err := addFlags(command, own); err != nil {
			return nil, err
		}
	}
	return root, nil
}

// addFlags gives a command the provider's flags. It reports those whose names are taken, which
// pflag would drop silently.
func addFlags(command *cobra.Command, own *pflag.FlagSet) error {
	command.Flags().AddFlagSet(own)

	var errs []error
	own.VisitAll(func(flag *pflag.Flag) {
		if command.Flags().Lookup(flag.Name) != flag {
			errs = append(errs, fmt.Errorf("ccm.Provider.Flags: %s has the flag --%s already; choose another name",
				command.Name(), flag.Name))
		}
	})
	return errors.Join(errs...)
}

func (p Provider[C, S]) newCloud(
	ctx context.Context, s session[C, S], flags *options.CloudControllerManagerOptions,
) (cloudprovider.Interface, error) {
	built := cloud{name: p.Name, adapter: s.adapter()}
	var err error

	if p.NewLoadBalancer != nil {
		built.balancer, err = p.NewLoadBalancer(ctx, s.setup, s.servers())
		if err != nil {
			return nil, fmt.Errorf("setting up the load balancer of %s: %w", p.Name, err)
		}
	}

	if p.NewRoutes != nil && wantsRoutes(flags) {
		built.routes, err = p.NewRoutes(ctx, s.setup, s.servers())
		if err != nil {
			return nil, fmt.Errorf("setting up the routes of %s: %w", p.Name, err)
		}
		if built.routes != nil && len(s.setup.ClusterCIDRs) == 0 {
			return nil, errors.New("routes need the pods' networks; " +
				"give --cluster-cidr, or turn routes off with --configure-cloud-routes=false")
		}
	}

	return loggedCloud{cloud: built, parts: s.setup.parts}, nil
}

// A loggedCloud logs each backend's capabilities, once upstream has set up logging.
type loggedCloud struct {
	cloud
	parts []Part
}

func (l loggedCloud) Initialize(clients cloudprovider.ControllerClientBuilder, stop <-chan struct{}) {
	for _, p := range l.parts {
		logger := klog.Background()
		if p.name != "" {
			logger = logger.WithValues("part", p.name)
		}
		logger.Info("Starting the cloud provider",
			"name", l.name, "version", versions(), "capabilities", p.adapter.Capabilities())
	}
	l.cloud.Initialize(clients, stop)
}
