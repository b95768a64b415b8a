// Command equinix-ccm is a cloud controller manager for Equinix Metal.
package main

import (
	"github.com/instancekit/instancekit/examples/providers/equinix"
	"github.com/instancekit/instancekit/instances/ccm"
)

func main() { ccm.Main(equinix.Provider) }
