package ccm

// This file runs package nodesync as one of the CCM's controllers, and so only on the leader.

import (
	"context"
	"fmt"
	"slices"

	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/options"
	controllerapp "k8s.io/controller-manager/app"
	"k8s.io/controller-manager/controller"

	"github.com/instancekit/instancekit/instances/nodesync"
)

// syncController is its name in --controllers.
const syncController = "node-sync-controller"

func (s *session[C, S]) constructSync(
	_ app.ControllerInitContext, c *config.CompletedConfig, _ cloudprovider.Interface,
) app.InitFunc {
	return func(ctx context.Context, run controllerapp.ControllerContext) (controller.Interface, bool, error) {
		o := s.config.instances.Sync
		if !o.Enabled() {
			return nil, false, nil
		}
		o.Period = c.ComponentConfig.NodeStatusUpdateFrequency.Duration

		cluster, err := connect(c, run, syncController)
		if err == nil {
			err = nodesync.Start(ctx, s.adapter(), cluster.Client, cluster.Informers, o)
		}
		if err != nil {
			return nil, false, fmt.Errorf("starting the controller %s: %w", syncController, err)
		}
		return nil, true, nil
	}
}

// checkSyncIsChosen refuses a list of controllers that would silently turn instances.sync off.
func checkSyncIsChosen(o nodesync.Options, flags *options.CloudControllerManagerOptions) error {
	isTurnedOff := slices.Contains(flags.Generic.Controllers, "-"+syncController)
	if !o.Enabled() || isChosen(flags, syncController) || isTurnedOff {
		return nil
	}
	return fmt.Errorf("instances.sync needs a controller that --controllers leaves out; "+
		"add %s to that flag, or -%[1]s to keep it off", syncController)
}
