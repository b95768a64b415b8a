package openstack

// This file finds a server's instance type: its flavor's name, or the flavor's ID where the name is
// no label value. A flavor may have been deleted since, and its ID given to another.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/flavors"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/instancekit/instancekit/mapper"
)

type flavorReader struct {
	client *client
	// names has one name for a flavor's ID, or none if the flavor was deleted.
	names *mapper.Related[string]
	// ids has the ID of a server's flavor. A key is the server's ID, a slash, and a checksum of the
	// flavor's name, so that a resize leads to a new read.
	ids *mapper.Related[string]
}

func newFlavorReader(c *client) flavorReader {
	f := flavorReader{client: c}
	f.names = mapper.NewRelated("flavors", f.readName, nil).Shared(time.Hour)
	f.ids = mapper.NewRelated("flavor_ids", f.readID, nil).Shared(24 * time.Hour)
	return f
}

func (f flavorReader) instanceType(ctx context.Context, node *v1.Node, s *Server) (string, error) {
	switch {
	case s.Flavor.ID != "": // This Nova is older than microversion 2.47.
		return f.typeByID(ctx, node, s.Flavor.ID)
	case s.Flavor.Name == "" || isLabelValue(s.Flavor.Name):
		return s.Flavor.Name, nil
	default:
		ids, err := f.ids.Get(ctx, fmt.Sprintf("%s/%x", s.ID, crc32.ChecksumIEEE([]byte(s.Flavor.Name))))
		return cmp.Or(ids...), err
	}
}

func (f flavorReader) typeByID(ctx context.Context, node *v1.Node, id string) (string, error) {
	names, err := f.names.Get(ctx, id)
	switch {
	case err != nil:
		return "", err
	case len(names) == 0: // Only the Node still knows the name of a deleted flavor.
		return cmp.Or(node.Labels[v1.LabelInstanceTypeStable], id), nil
	case isLabelValue(names[0]):
		return names[0], nil
	default:
		return id, nil
	}
}

func (f flavorReader) readName(ctx context.Context, id string) ([]string, error) {
	var flavor struct{ Name string }
	err := f.client.do(ctx, func(s *session) error {
		return flavors.Get(ctx, s.nova, id).ExtractIntoStructPtr(&flavor, "flavor")
	})
	if errors.Is(err, mapper.ErrNotFound) {
		return nil, nil
	}
	return []string{flavor.Name}, err
}

// readID reads the server again, without a microversion.
func (f flavorReader) readID(ctx context.Context, key string) ([]string, error) {
	serverID, _, _ := strings.Cut(key, "/")
	var server Server
	err := f.client.do(ctx, func(s *session) error {
		return servers.Get(ctx, s.nova, serverID).ExtractInto(&server)
	})
	if errors.Is(err, mapper.ErrNotFound) {
		return nil, nil
	}
	return []string{server.Flavor.ID}, err
}

func isLabelValue(s string) bool { return s != "" && len(validation.IsValidLabelValue(s)) == 0 }
