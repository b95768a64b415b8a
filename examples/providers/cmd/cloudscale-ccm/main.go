// Command cloudscale-ccm is a cloud controller manager for cloudscale.ch.
package main

import (
	"github.com/instancekit/instancekit/examples/providers/cloudscale"
	"github.com/instancekit/instancekit/instances/ccm"
)

func main() { ccm.Main(cloudscale.Provider) }
