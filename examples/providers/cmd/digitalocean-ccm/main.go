// Command digitalocean-ccm is a cloud controller manager for DigitalOcean.
package main

import (
	"github.com/instancekit/instancekit/examples/providers/digitalocean"
	"github.com/instancekit/instancekit/instances/ccm"
)

func main() { ccm.Main(digitalocean.Provider) }
