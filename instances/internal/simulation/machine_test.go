package simulation

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
)

// A machine is a server and its kubelet.
type machine struct {
	domain
	// serial is unique, and the same in each run of a schedule. Names and IDs get reused.
	serial     int
	name, id   string
	providerID string

	// knowsID gives its kubelet --provider-id, and knowsZone the region and zone in --node-labels.
	knowsID, knowsZone bool
	// evicts says that an operator deletes a predecessor's Node. Otherwise the machine waits for it to go.
	evicts bool
	// usurps says that its kubelet takes over a predecessor's Node, whatever the provider ID.
	usurps bool
	// steady says that only an event about this very machine silences its kubelet.
	steady bool
	// warmUp is the time from registering to being Ready.
	warmUp time.Duration

	// The rest changes during a run.
	state              mapper.State
	booted, registered bool
	readyAt, cutUntil  time.Duration
}

func (m *machine) String() string { return fmt.Sprintf("%s(%s in %s)", m.name, m.id, m.domain) }

func (m *machine) live() bool { return !m.state.Ending() }

// stamp is the machine's instance type, which shows whose record a Node was initialized from.
func (m *machine) stamp() string { return fmt.Sprint("m", m.serial) }

func (m *machine) systemUUID() string {
	return fmt.Sprintf("%08x-1234-4abc-8def-0123456789ab", m.serial)
}

// addresses are left out unless the matcher needs them, as they make the controllers slow.
func (m *machine) addresses() []v1.NodeAddress {
	if m.part.matcher != mapper.ByIP {
		return nil
	}
	return []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: fmt.Sprintf("10.0.%d.%d", m.serial/200, 1+m.serial%200)}}
}

func (m *machine) server() fake.Server {
	return fake.Server{
		ID:         m.id,
		Name:       m.part.serverName(m.name),
		State:      m.state,
		Type:       m.stamp(),
		Region:     m.region,
		Zone:       m.zone,
		Addresses:  m.addresses(),
		SystemUUID: m.systemUUID(),
	}
}

// newNode returns the Node that its kubelet registers.
func (m *machine) newNode(age time.Duration) *v1.Node {
	node := fake.Node(m.name, fake.Age(age), fake.Uninitialized(), fake.SystemUUID(m.systemUUID()))
	node.Status.Addresses = m.addresses()

	if m.knowsID {
		node.Spec.ProviderID = m.providerID
	}
	if m.knowsZone {
		m.labelDomain(node)
	}

	switch m.part.matcher {
	case byLabel:
		fake.Label(idKey, m.id)(node)
	case byAnnotation:
		node.Annotations = map[string]string{idKey: m.providerID}
	}
	return node
}

// initialize does to a Node what an earlier CCM did.
func (m *machine) initialize(node *v1.Node) {
	node.Spec = v1.NodeSpec{ProviderID: m.providerID}
	m.labelDomain(node)
}

// labelDomain sets the beta labels too, which the node controller would otherwise patch in.
func (m *machine) labelDomain(node *v1.Node) {
	fake.Label(v1.LabelTopologyRegion, m.region)(node)
	fake.Label(v1.LabelFailureDomainBetaRegion, m.region)(node)
	fake.Label(v1.LabelTopologyZone, m.zone)(node)
	fake.Label(v1.LabelFailureDomainBetaZone, m.zone)(node)
}
