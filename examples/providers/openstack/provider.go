package openstack

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/providerid"
)

// Provider is the CCM. Its --cloud-config is a cloud.conf, and the library's options go in
// --instances-config.
var Provider = newProvider()

func newProvider() ccm.Provider[Config, *Server] {
	var userAgents []string
	return ccm.Provider[Config, *Server]{
		Name:         "openstack",
		DecodeConfig: decodeConfig,
		Flags: func(flags *pflag.FlagSet) {
			flags.StringArrayVar(&userAgents, "user-agent", nil,
				"Text to put first in the User-Agent of requests to OpenStack. It may be repeated.")
		},
		New: func(_ context.Context, s ccm.Setup[Config]) (*instances.Instances[*Server], error) {
			s.Config.userAgents = userAgents
			c, err := newClient(s)
			if err != nil {
				return nil, withCuts(s.Config.cuts, err)
			}
			return newAdapter(c, s.Config, s.Options)
		},
	}
}

// newAdapter also fills in, from [Networking], the options that --instances-config left out.
func newAdapter(c *client, config Config, o instances.Options) (*instances.Instances[*Server], error) {
	ids, err := newIDs(c.endpoints.Region, config.Regional == "true")
	if err != nil {
		return nil, err
	}

	if len(o.Addresses.Prefer) == 0 {
		o.Addresses.Prefer = config.Networking.sortOrder
	}
	if len(o.Addresses.Families) == 0 && config.Networking.IPv6Disabled {
		o.Addresses.Families = []v1.IPFamily{v1.IPv4Protocol}
	}
	return instances.New(newBackend(c, ids, config.Networking), ids, o)
}

// newIDs reads every form, whichever it writes. An ID of another region is another CCM's.
func newIDs(region string, regional bool) (*providerid.Codec, error) {
	const (
		plain      = "openstack:///{id:uuid}"
		withRegion = "openstack://{region}/{id:uuid}"
		old        = "/{id}"
	)

	spec := providerid.Spec{Pinned: map[string]string{"region": region}}
	switch {
	case regional && region == "":
		return nil, errors.New("OS_CCM_REGIONAL is true, but there is no region; add region to [Global]")
	case regional:
		spec.Format, spec.Accept = withRegion, []string{plain, old}
	case region == "":
		spec = providerid.Spec{Format: plain, Accept: []string{old}}
	default:
		spec.Format, spec.Accept = plain, []string{withRegion, old}
	}

	ids, err := providerid.Compile(spec)
	if err != nil {
		return nil, fmt.Errorf("region %q: %w", region, err)
	}
	return ids, nil
}
