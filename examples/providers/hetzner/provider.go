package hetzner

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
)

// robotStaleness keeps 10 servers that are off within half of Robot's 500 reads of a power state an hour.
const robotStaleness = 3 * time.Minute

// Provider is the CCM. Its parts are cloud and robot.
var Provider = ccm.Provider[Config, *hcloud.Server]{
	Name: "hcloud",
	NewParts: func(ctx context.Context, s ccm.Setup[Config]) ([]ccm.Part, error) {
		warnOfIgnoredVariables(klog.FromContext(ctx))
		cloud, err := newCloudAdapter(s, http.DefaultTransport)
		if err != nil {
			return nil, err
		}

		var robot *instances.Instances[robotServer]
		if s.Config.RobotEnabled {
			robot, err = newRobotAdapter(s, http.DefaultTransport)
		}
		return []ccm.Part{ccm.NewPart("cloud", cloud), ccm.NewPart("robot", robot)}, err
	},
}

func newCloudAdapter(s ccm.Setup[Config], transport http.RoundTripper) (*instances.Instances[*hcloud.Server], error) {
	backend, err := newCloud(s, transport)
	if err != nil {
		return nil, err
	}
	return instances.New(backend, cloudIDs, s.PartOptions("cloud", s.Options))
}

func newRobotAdapter(s ccm.Setup[Config], transport http.RoundTripper) (*instances.Instances[robotServer], error) {
	backend, err := newRobot(s, transport)
	if err != nil {
		return nil, err
	}

	// Robot's servers have no tags, and its quota is too small to list them for each node that joins.
	options := s.Options
	options.ClusterTags = nil
	options.NamesakeMaxAge = cmp.Or(s.Config.RobotCacheTimeout, options.NamesakeMaxAge, 5*time.Minute)
	if options.MaxStaleness == (ccm.Config{}).Options().MaxStaleness { // The library's default is too short.
		options.MaxStaleness = 0
	}
	options.MaxStaleness = cmp.Or(s.Config.RobotCacheTimeout, options.MaxStaleness, robotStaleness)
	return instances.New(backend, robotIDs, s.PartOptions("robot", options))
}
