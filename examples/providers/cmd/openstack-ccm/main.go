// Command openstack-ccm is a cloud controller manager for OpenStack.
package main

import (
	"github.com/instancekit/instancekit/examples/providers/openstack"
	"github.com/instancekit/instancekit/instances/ccm"
)

func main() { ccm.Main(openstack.Provider) }
