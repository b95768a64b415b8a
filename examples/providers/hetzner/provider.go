package hetzner

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
)

// Provider is the CCM. Its parts are cloud and robot.
var Provider = ccm.Provider[Config, *hcloud.Server]{
	Name: "hcloud",
	NewParts: func(_ context.Context, s ccm.Setup[Config]) ([]ccm.Part, error) {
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
	options.NamesakeMaxAge = cmp.Or(options.NamesakeMaxAge, 5*time.Minute)
	return instances.New(backend, robotIDs, s.PartOptions("robot", options))
}
