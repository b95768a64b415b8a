// Command ccm is a cloud controller manager for servers that are listed in a file.
package main

import (
	"context"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
)

type config struct {
	Inventory string `json:"inventory" required:"true"`
}

var provider = ccm.Provider[config, *server]{
	Name: "example",
	New: func(_ context.Context, s ccm.Setup[config]) (*instances.Instances[*server], error) {
		return instances.New(backend{&inventoryFile{path: s.Path(s.Config.Inventory)}}, ids, s.Options)
	},
}

func main() { ccm.Main(provider) }
