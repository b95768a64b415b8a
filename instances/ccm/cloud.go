package ccm

import (
	"k8s.io/client-go/informers"
	cloudprovider "k8s.io/cloud-provider"
)

// NewCloud returns a cloudprovider.Interface with InstancesV2 on, and the old Instances,
// Zones and Routes off. balancer may be nil. [Main] uses it; call it yourself only for a
// command of your own.
//
// Initialize and SetInformers are passed on to whichever of the two has them.
func NewCloud(
	name string, adapter cloudprovider.InstancesV2, balancer cloudprovider.LoadBalancer,
) cloudprovider.Interface {
	return cloud{name: name, adapter: adapter, balancer: balancer}
}

type cloud struct {
	name     string
	adapter  cloudprovider.InstancesV2
	balancer cloudprovider.LoadBalancer
	routes   cloudprovider.Routes
}

type initializer interface {
	Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{})
}

func (c cloud) Initialize(clients cloudprovider.ControllerClientBuilder, stop <-chan struct{}) {
	if part, ok := c.adapter.(initializer); ok {
		part.Initialize(clients, stop)
	}
	if part, ok := c.balancer.(initializer); ok {
		part.Initialize(clients, stop)
	}
	if part, ok := c.routes.(initializer); ok {
		part.Initialize(clients, stop)
	}
}

func (c cloud) SetInformers(factory informers.SharedInformerFactory) {
	if part, ok := c.adapter.(cloudprovider.InformerUser); ok {
		part.SetInformers(factory)
	}
	if part, ok := c.balancer.(cloudprovider.InformerUser); ok {
		part.SetInformers(factory)
	}
	if part, ok := c.routes.(cloudprovider.InformerUser); ok {
		part.SetInformers(factory)
	}
}

func (c cloud) ProviderName() string                           { return c.name }
func (c cloud) InstancesV2() (cloudprovider.InstancesV2, bool) { return c.adapter, c.adapter != nil }
func (c cloud) LoadBalancer() (cloudprovider.LoadBalancer, bool) {
	return c.balancer, c.balancer != nil
}
func (cloud) Instances() (cloudprovider.Instances, bool) { return nil, false }
func (cloud) Zones() (cloudprovider.Zones, bool)         { return nil, false }
func (c cloud) Routes() (cloudprovider.Routes, bool)     { return c.routes, c.routes != nil }
func (cloud) Clusters() (cloudprovider.Clusters, bool)   { return nil, false }
func (cloud) HasClusterID() bool                         { return true }
