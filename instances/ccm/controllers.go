package ccm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	controllerapp "k8s.io/controller-manager/app"
	"k8s.io/controller-manager/controller"

	"github.com/instancekit/instancekit/mapper"
)

// A Controller starts one of a provider's own controllers, on the leader. It asks for its
// informers, starts goroutines that run until ctx ends, and returns. The informers start only
// after that, so it must not wait for them. An error stops the CCM.
type Controller[C, S any] func(ctx context.Context, setup Setup[C], servers *mapper.Mapper[S], cluster Cluster) error

// Cluster is a controller's access to Kubernetes.
type Cluster struct {
	// Client has the controller's name as its user agent. With --use-service-account-credentials,
	// it acts as the service account of that name in kube-system.
	Client kubernetes.Interface
	// Config is that of Client, for clients of other APIs.
	Config *rest.Config
	// Informers are shared with the other controllers.
	Informers informers.SharedInformerFactory
}

func (p Provider[C, S]) validateControllers() error {
	for _, name := range slices.Sorted(maps.Keys(p.Controllers)) {
		_, upstream := app.DefaultInitFuncConstructors[canonicalName(name)]
		switch {
		case upstream:
			return fmt.Errorf("ccm.Provider.Controllers: %q is one of Kubernetes' own; choose another name", name)
		case name == syncController:
			return fmt.Errorf("ccm.Provider.Controllers: %q is the one for instances.sync; choose another name", name)
		case len(validation.IsDNS1123Subdomain(name)) > 0 || p.Controllers[name] == nil:
			return fmt.Errorf("ccm.Provider.Controllers: %q needs a function, and a name like node-tagger", name)
		}
	}
	return nil
}

// canonicalName resolves an alias of one of upstream's controllers, such as route.
func canonicalName(name string) string { return cmp.Or(names.CCMControllerAliases()[name], name) }

// wantsRoutes reports whether the flags leave the route controller on.
func wantsRoutes(flags *options.CloudControllerManagerOptions) bool {
	return flags.KubeCloudShared.ConfigureCloudRoutes && isChosen(flags, names.NodeRouteController)
}

// isChosen reports whether --controllers leaves a controller on.
func isChosen(flags *options.CloudControllerManagerOptions, controller string) bool {
	var chosen []string
	for _, item := range flags.Generic.Controllers {
		name := strings.TrimPrefix(item, "-")
		chosen = append(chosen, strings.TrimSuffix(item, name)+canonicalName(name))
	}

	return controllerapp.IsControllerEnabled(controller, app.ControllersDisabledByDefault, chosen)
}

// controllers returns upstream's controllers, ours and the provider's. s is filled in before any starts.
//
// It keeps all of upstream's names, so that any --controllers stays valid, but does not start those
// with nothing to do. The service controller would watch Services even so, and need the right to.
func (p Provider[C, S]) controllers(s *session[C, S]) map[string]app.ControllerInitFuncConstructor {
	constructors := maps.Clone(app.DefaultInitFuncConstructors)
	constructors[names.NodeRouteController] = onlyWith(
		cloudprovider.Interface.Routes, constructors[names.NodeRouteController])
	constructors[names.ServiceLBController] = onlyWith(
		cloudprovider.Interface.LoadBalancer, constructors[names.ServiceLBController])

	constructors[syncController] = app.ControllerInitFuncConstructor{Constructor: s.constructSync}
	for name, start := range p.Controllers {
		constructors[name] = s.host(name, start)
	}
	return constructors
}

// onlyWith leaves one of upstream's controllers idle if the cloud lacks the feature that it drives.
func onlyWith[T any](
	feature func(cloudprovider.Interface) (T, bool), upstream app.ControllerInitFuncConstructor,
) app.ControllerInitFuncConstructor {
	construct := func(
		i app.ControllerInitContext, c *config.CompletedConfig, cloud cloudprovider.Interface,
	) app.InitFunc {
		if _, ok := feature(cloud); ok {
			return upstream.Constructor(i, c, cloud)
		}
		return func(context.Context, controllerapp.ControllerContext) (controller.Interface, bool, error) {
			return nil, false, nil
		}
	}
	return app.ControllerInitFuncConstructor{InitContext: upstream.InitContext, Constructor: construct}
}

// host turns a provider's controller into upstream's kind.
func (s *session[C, S]) host(name string, start Controller[C, S]) app.ControllerInitFuncConstructor {
	construct := func(_ app.ControllerInitContext, c *config.CompletedConfig, _ cloudprovider.Interface) app.InitFunc {
		return func(ctx context.Context, run controllerapp.ControllerContext) (controller.Interface, bool, error) {
			cluster, err := connect(c, run, name)
			if err == nil {
				err = start(ctx, s.setup, s.servers(), cluster)
			}
			if err != nil {
				return nil, false, fmt.Errorf("starting the controller %s: %w", name, err)
			}
			return nil, true, nil
		}
	}
	return app.ControllerInitFuncConstructor{Constructor: construct}
}

// writeGate is the feature gate of k8s.io v0.38 under which a leader that has lost its lease cannot write.
const writeGate = "LeaderElectionRecovery"

// connect chooses a controller's client as upstream does. Under the write gate, only the context's
// clients pass through it. Otherwise those would ignore --use-service-account-credentials.
func connect(c *config.CompletedConfig, run controllerapp.ControllerContext, name string) (Cluster, error) {
	clients := c.ClientBuilder
	gates := utilfeature.DefaultMutableFeatureGate
	if _, known := gates.GetAll()[writeGate]; known && gates.Enabled(writeGate) {
		clients = run.ClientBuilder
	}

	restConfig, err := clients.Config(name)
	if err != nil {
		return Cluster{}, err
	}
	client, err := kubernetes.NewForConfig(restConfig)
	return Cluster{Client: client, Config: restConfig, Informers: c.SharedInformers}, err
}
