// Command acme-ccm is Acme's cloud controller manager.
package main

import (
	"context"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper/restapi"
)

type config struct {
	Endpoint string `json:"endpoint" required:"true"`
	Token    string `json:"token" env:"ACME_TOKEN" required:"true"`
}

var provider = ccm.Provider[config, server]{
	Name: "acme",
	New: func(_ context.Context, s ccm.Setup[config]) (*instances.Instances[server], error) {
		api := restapi.Client{Endpoint: s.Config.Endpoint, Token: s.Config.Token}
		if err := api.Validate(); err != nil {
			return nil, err
		}
		return instances.New(backend{api}, ids, s.Options)
	},
}

func main() { ccm.Main(provider) }
