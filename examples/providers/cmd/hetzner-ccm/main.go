// Command hetzner-ccm is a cloud controller manager for Hetzner.
package main

import (
	"github.com/instancekit/instancekit/examples/providers/hetzner"
	"github.com/instancekit/instancekit/instances/ccm"
)

func main() { ccm.Main(hetzner.Provider) }
