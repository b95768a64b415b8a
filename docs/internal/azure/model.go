// Package azure is the manual's recipe for Azure's scale sets, with a small model of their API.
package azure

import "github.com/instancekit/instancekit/docs/internal/resources"

// API is a model of one subscription. A real backend has the SDK's clients in its place.
type API struct {
	Subscription string
	ScaleSets    resources.Table[ScaleSet] // by group/set
	VMs          resources.Table[VM]       // by group/set/instance
	NICs         resources.Table[NIC]      // by group/set/instance
}

// ScaleSet is a set of VMs whose computer names have one prefix.
type ScaleSet struct{ Group, Name, ComputerNamePrefix string }

// VM is an instance of a scale set, with its instance view.
type VM struct {
	Group, Set, InstanceID string
	ComputerName           string
	VMID                   string // the firmware's UUID
	PowerState             string
	Size, Location         string
}

// Path returns the VM's place in the API.
func (vm VM) Path() string { return vm.Group + "/" + vm.Set + "/" + vm.InstanceID }

// NIC is a network interface of the VM with that path.
type NIC struct{ VM, PrivateIP string }
