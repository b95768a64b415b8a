package nodesync

// This file says what a Node should look like. The controller and the command explain share it.

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	cloudproviderapi "k8s.io/cloud-provider/api"
	nodehelpers "k8s.io/cloud-provider/node/helpers"

	"github.com/instancekit/instancekit/mapper"
)

// Prediction is what a Node should look like.
type Prediction struct {
	// Each of these is empty if the cloud does not say. The Node then keeps what it has.
	ProviderID   string `json:"providerID"`
	InstanceType string `json:"instanceType"`
	Region       string `json:"region"`
	Zone         string `json:"zone"`
	// Addresses are those that the Node has once Kubernetes' node controller has written them.
	Addresses []v1.NodeAddress `json:"addresses"`
	// Labels are the backend's, and those from tags. Where an uninitialized Node has one already,
	// its own value is given, because Kubernetes keeps that.
	Labels map[string]string `json:"labels"`
	// Drift is where an initialized Node differs.
	Drift []Drift `json:"drift"`
}

// Drift is a value of a Node that differs from the cloud's.
type Drift struct {
	// Field is providerID, instanceType, region, zone, addresses or label:KEY.
	Field string `json:"field"`
	// Node and Cloud are empty for a value that is absent. Addresses read like
	// "InternalIP=192.0.2.10,Hostname=worker-1".
	Node  string `json:"node"`
	Cloud string `json:"cloud"`
}

const (
	fieldProviderID   = "providerID"
	fieldInstanceType = "instanceType"
	fieldRegion       = "region"
	fieldZone         = "zone"
	fieldAddresses    = "addresses"
	labelFieldPrefix  = "label:"
)

// twins are a label and its beta form. They must change together, because Kubernetes copies the
// beta label over the other.
type twins struct{ stable, beta string }

var twinsOf = map[string]twins{
	fieldInstanceType: {stable: v1.LabelInstanceTypeStable, beta: v1.LabelInstanceType},
	fieldRegion:       {stable: v1.LabelTopologyRegion, beta: v1.LabelFailureDomainBetaRegion},
	fieldZone:         {stable: v1.LabelTopologyZone, beta: v1.LabelFailureDomainBetaZone},
}

// Predict says what a Node should look like, given an adapter's metadata for it. It returns an
// error if Kubernetes would refuse to initialize the Node with that. Its lists and maps are never nil.
func Predict(node *v1.Node, metadata *cloudprovider.InstanceMetadata) (Prediction, error) {
	if node == nil || metadata == nil {
		return Prediction{}, errors.New("the Node or its metadata is nil; pass a Node and what Inspect returns for it")
	}

	p := Prediction{
		ProviderID:   cmp.Or(node.Spec.ProviderID, metadata.ProviderID),
		InstanceType: metadata.InstanceType,
		Region:       metadata.Region,
		Zone:         metadata.Zone,
		Addresses:    append([]v1.NodeAddress{}, addressesFor(node, metadata.NodeAddresses)...),
		Labels:       map[string]string{},
		Drift:        []Drift{},
	}
	maps.Copy(p.Labels, metadata.AdditionalLabels)

	if !mapper.Uninitialized(node) {
		p.addDrift(node)
		p.addLabelDrift(node, isEmpty(metadata))
		return p, nil
	}

	if _, err := filterByNodeIP(node, metadata.NodeAddresses); err != nil {
		return Prediction{}, fmt.Errorf("node %q: Kubernetes would not initialize it: %w; "+
			"correct the kubelet's --node-ip, or set addresses.trusted", node.Name, err)
	}
	for key := range p.Labels {
		if value, ok := node.Labels[key]; ok {
			p.Labels[key] = value
		}
	}
	return p, nil
}

// isEmpty reports whether the backend has said nothing about the server, as one may for a record
// that is only half there. That does not show that a label has gone.
func isEmpty(m *cloudprovider.InstanceMetadata) bool {
	return cmp.Or(m.InstanceType, m.Region, m.Zone) == "" && len(m.NodeAddresses) == 0 && len(m.AdditionalLabels) == 0
}

func (p *Prediction) addDrift(node *v1.Node) {
	for _, d := range []Drift{
		{Field: fieldProviderID, Node: node.Spec.ProviderID, Cloud: p.ProviderID},
		twinDrift(node, fieldInstanceType, p.InstanceType),
		twinDrift(node, fieldRegion, p.Region),
		twinDrift(node, fieldZone, p.Zone),
	} {
		if d.Cloud != "" && d.Cloud != d.Node {
			p.Drift = append(p.Drift, d)
		}
	}

	if !slices.Equal(node.Status.Addresses, p.Addresses) {
		d := Drift{Field: fieldAddresses, Node: format(node.Status.Addresses), Cloud: format(p.Addresses)}
		p.Drift = append(p.Drift, d)
	}
}

// twinDrift gives the beta label as the Node's value if only that one is wrong.
func twinDrift(node *v1.Node, field, cloud string) Drift {
	d := Drift{Field: field, Node: node.Labels[twinsOf[field].stable], Cloud: cloud}
	if beta, ok := node.Labels[twinsOf[field].beta]; ok && d.Node == cloud {
		d.Node = beta
	}
	return d
}

func (p *Prediction) addLabelDrift(node *v1.Node, answerIsEmpty bool) {
	if answerIsEmpty {
		return
	}

	var keys []string
	for key, cloud := range p.Labels {
		if !hasLabel(node, key, cloud) {
			keys = append(keys, key)
		}
	}
	for key, value := range recordedLabels(node) {
		if _, wanted := p.Labels[key]; !wanted && hasLabel(node, key, value) {
			keys = append(keys, key)
		}
	}

	slices.Sort(keys)
	for _, key := range keys {
		p.Drift = append(p.Drift, Drift{Field: labelFieldPrefix + key, Node: node.Labels[key], Cloud: p.Labels[key]})
	}
}

func hasLabel(node *v1.Node, key, value string) bool {
	actual, ok := node.Labels[key]
	return ok && actual == value
}

// addressesFor returns what the node controller leaves in the Node's status.
func addressesFor(node *v1.Node, cloud []v1.NodeAddress) []v1.NodeAddress {
	current := node.Status.Addresses
	if len(cloud) == 0 {
		return current
	}

	// The kubelet's host name stays, unless the cloud has one.
	addresses := slices.Clone(cloud)
	if !slices.ContainsFunc(cloud, isHostName) {
		for _, address := range current {
			if isHostName(address) {
				addresses = append(addresses, address)
			}
		}
	}

	addresses, err := filterByNodeIP(node, addresses)
	switch {
	case err != nil || looksUnchanged(current, addresses) || slices.Equal(current, addresses):
		return current
	case len(current) == 0:
		return addresses
	default:
		return groupedByType(addresses)
	}
}

// groupedByType is what the API server makes of a patch that replaces a Node's addresses. The type is
// their merge key, so all of one type end up where the first of them was.
func groupedByType(addresses []v1.NodeAddress) []v1.NodeAddress {
	firstOfType := map[v1.NodeAddressType]int{}
	for i, address := range slices.Backward(addresses) {
		firstOfType[address.Type] = i
	}
	return slices.SortedStableFunc(slices.Values(addresses), func(a, b v1.NodeAddress) int {
		return cmp.Compare(firstOfType[a.Type], firstOfType[b.Type])
	})
}

func isHostName(address v1.NodeAddress) bool { return address.Type == v1.NodeHostName }

func filterByNodeIP(node *v1.Node, addresses []v1.NodeAddress) ([]v1.NodeAddress, error) {
	nodeIP, ok := node.Annotations[cloudproviderapi.AnnotationAlphaProvidedIPAddr]
	if !ok {
		return addresses, nil
	}
	return nodehelpers.GetNodeAddressesFromNodeIP(nodeIP, addresses)
}

// looksUnchanged reports whether the node controller skips the write. It compares by type, so it
// does not see a new order of addresses whose types all differ.
func looksUnchanged(current, next []v1.NodeAddress) bool {
	lastOfType := map[v1.NodeAddressType]string{}
	for _, address := range current {
		lastOfType[address.Type] = address.Address
	}

	differs := func(address v1.NodeAddress) bool { return lastOfType[address.Type] != address.Address }
	return len(current) == len(next) && !slices.ContainsFunc(next, differs)
}

func format(addresses []v1.NodeAddress) string {
	items := make([]string, len(addresses))
	for i, address := range addresses {
		items[i] = string(address.Type) + "=" + address.Address
	}
	return strings.Join(items, ",")
}
