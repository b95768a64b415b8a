// Package aws is an instancekit backend for Amazon EC2.
package aws

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

var ids = providerid.MustCompile(providerid.Spec{
	Format:    "aws:///{zone}/{id}",
	Accept:    []string{"aws:///{id}", "aws:////{id}", "aws://{_}/{zone}/{id}", "{id}"},
	Syntax:    map[string]string{"id": `i-[0-9a-f]+`},
	Hints:     []string{"zone"},
	Normalize: func(s string) string { return strings.TrimSuffix(s, "/") },
})

var states = map[types.InstanceStateName]mapper.State{
	types.InstanceStateNamePending:      mapper.StateStarting,
	types.InstanceStateNameRunning:      mapper.StateRunning,
	types.InstanceStateNameStopping:     mapper.StateStopping,
	types.InstanceStateNameStopped:      mapper.StateStopped,
	types.InstanceStateNameShuttingDown: mapper.StateTerminating,
	types.InstanceStateNameTerminated:   mapper.StateTerminated,
}

var escapeFilter = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`)

type backend struct {
	client   *ec2.Client
	region   string
	nameTag  bool
	families []v1.IPFamily
	queries  []query
}

func (b backend) LookupByID(ctx context.Context, id providerid.ID) (*types.Instance, error) {
	found, _, err := b.describe(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{id.Value()}})
	// Another account's instance gives an empty answer, and not the error.
	if errorCode(err) == "InvalidInstanceID.NotFound" || err == nil && len(found) == 0 {
		return nil, mapper.ErrNotFound
	} else if err != nil {
		return nil, err
	}
	return found[0], nil
}

func (b backend) LookupByName(ctx context.Context, q mapper.Query) ([]*types.Instance, error) {
	if b.nameTag {
		// Filters are case-sensitive, and node names are lower case. Only the list will do.
		return nil, errors.ErrUnsupported
	}
	// No filter on the state: the mapper drops terminated instances, and can then say so.
	filter := types.Filter{Name: new("private-dns-name"), Values: []string{escapeFilter.Replace(q.Name)}}
	return mapper.AllPages(func(token string) ([]*types.Instance, string, error) { return b.page(ctx, token, filter) })
}

func (b backend) page(ctx context.Context, token string, filters ...types.Filter) ([]*types.Instance, string, error) {
	input := &ec2.DescribeInstancesInput{Filters: filters, MaxResults: aws.Int32(1000)}
	if token != "" {
		input.NextToken = &token
	}
	return b.describe(ctx, input)
}

func (b backend) describe(
	ctx context.Context, input *ec2.DescribeInstancesInput,
) (found []*types.Instance, next string, _ error) {
	output, err := b.client.DescribeInstances(ctx, input)
	if errorCode(err) == "RequestLimitExceeded" { // its status is 503 or 400
		return nil, "", mapper.Throttled(err, 0)
	} else if err != nil {
		return nil, "", err
	}

	// The SDK takes any body with the status 200 for a reply, even none. EC2's has a reservationSet,
	// and the SDK makes an empty slice of an empty one.
	if output.Reservations == nil {
		return nil, "", errors.New("the reply is no DescribeInstancesResponse; check the endpoint, and any proxy")
	}

	for _, reservation := range output.Reservations {
		for i := range reservation.Instances {
			found = append(found, &reservation.Instances[i])
		}
	}
	return found, aws.ToString(output.NextToken), nil
}

func errorCode(err error) string {
	if apiErr, ok := errors.AsType[smithy.APIError](err); ok {
		return apiErr.ErrorCode()
	}
	return ""
}

func (backend) State(i *types.Instance) mapper.State {
	state := states[cmp.Or(i.State, &types.InstanceState{}).Name]
	if state == mapper.StateStopped && mayBeHibernated(i) {
		return mapper.StateSuspended
	}
	return state
}

// mayBeHibernated is also true for an instance that is only able to hibernate, because the reason
// for its stop does not always tell.
func mayBeHibernated(i *types.Instance) bool {
	options := cmp.Or(i.HibernationOptions, &types.HibernationOptions{})
	reason := cmp.Or(i.StateReason, &types.StateReason{})
	return aws.ToBool(options.Configured) || aws.ToString(reason.Code) == "Client.UserInitiatedHibernate"
}

// created is when the primary interface was attached. LaunchTime moves with every start.
func created(i *types.Instance) time.Time {
	for _, nic := range i.NetworkInterfaces {
		if a := nic.Attachment; a != nil && aws.ToInt32(a.DeviceIndex) == 0 && aws.ToInt32(a.NetworkCardIndex) == 0 {
			return aws.ToTime(a.AttachTime)
		}
	}
	return time.Time{}
}

func (b backend) Identify(i *types.Instance) mapper.Identity {
	identity := mapper.Identity{
		ID:      ids.ID(aws.ToString(placement(i).AvailabilityZone), aws.ToString(i.InstanceId)),
		Name:    aws.ToString(i.PrivateDnsName),
		Created: created(i),
		Tags:    map[string]string{},
		IPs:     mapper.ParseIPs(aws.ToString(i.PublicIpAddress)),
	}
	for _, tag := range i.Tags {
		identity.Tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	for _, nic := range i.NetworkInterfaces {
		identity.IPs = append(identity.IPs, interfaceIPs(nic)...)
	}
	if b.nameTag {
		identity.Aliases = []string{identity.Tags["Name"]}
	}
	return identity
}

// interfaceIPs returns none for an interface that is on its way to or from another instance.
func interfaceIPs(nic types.InstanceNetworkInterface) []netip.Addr {
	if nic.Status != types.NetworkInterfaceStatusInUse {
		return nil
	}

	var texts []string
	for _, ip := range nic.PrivateIpAddresses {
		texts = append(texts, aws.ToString(ip.PrivateIpAddress))
	}
	for _, ip := range nic.Ipv6Addresses {
		texts = append(texts, aws.ToString(ip.Ipv6Address))
	}
	return mapper.ParseIPs(texts...)
}

func (b backend) Metadata(_ context.Context, _ *v1.Node, i *types.Instance) (instances.Metadata, error) {
	m := instances.Metadata{
		Type:   string(i.InstanceType),
		Region: b.region,
		Zone:   aws.ToString(placement(i).AvailabilityZone),
	}
	if zoneID := placement(i).AvailabilityZoneId; zoneID != nil {
		m.Labels = map[string]string{"topology.k8s.aws/zone-id": *zoneID}
	}
	for _, family := range b.families {
		m.Addresses = append(m.Addresses, addresses(i, family)...)
	}
	return m, nil
}

// addresses may return empty ones, which the adapter drops. The names belong to IPv4.
func addresses(i *types.Instance, family v1.IPFamily) (list []v1.NodeAddress) {
	add := func(kind v1.NodeAddressType, address *string) {
		list = append(list, v1.NodeAddress{Type: kind, Address: aws.ToString(address)})
	}
	// The instance is shared, so sort a copy.
	for _, nic := range slices.SortedStableFunc(slices.Values(i.NetworkInterfaces), byDeviceIndex) {
		switch {
		case nic.Status != types.NetworkInterfaceStatusInUse:
		case family == v1.IPv4Protocol:
			for _, ip := range nic.PrivateIpAddresses {
				add(v1.NodeInternalIP, ip.PrivateIpAddress)
			}
		case len(nic.Ipv6Addresses) > 0:
			add(v1.NodeInternalIP, nic.Ipv6Addresses[0].Ipv6Address)
		}
	}
	if family == v1.IPv4Protocol {
		add(v1.NodeExternalIP, i.PublicIpAddress)
		add(v1.NodeInternalDNS, i.PrivateDnsName)
		add(v1.NodeHostName, i.PrivateDnsName)
		add(v1.NodeExternalDNS, i.PublicDnsName)
	}
	return list
}

func byDeviceIndex(a, b types.InstanceNetworkInterface) int {
	detached := &types.InstanceNetworkInterfaceAttachment{DeviceIndex: aws.Int32(math.MaxInt32)}
	return cmp.Compare(
		aws.ToInt32(cmp.Or(a.Attachment, detached).DeviceIndex),
		aws.ToInt32(cmp.Or(b.Attachment, detached).DeviceIndex),
	)
}

func placement(i *types.Instance) *types.Placement { return cmp.Or(i.Placement, &types.Placement{}) }
