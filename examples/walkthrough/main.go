// Command acme-ccm is the cloud controller manager of the made-up cloud Acme.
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

func newParts(_ context.Context, s ccm.Setup[config]) ([]ccm.Part, error) {
	api := restapi.Client{Endpoint: s.Config.Endpoint, Token: s.Config.Token}
	if err := api.Validate(); err != nil {
		return nil, err
	}

	var parts []ccm.Part
	for _, region := range []string{"north", "south"} {
		b, err := newBackend(api, region)
		if err != nil {
			return nil, err
		}
		adapter, err := instances.New(b, b.ids, s.PartOptions(region, s.Options))
		if err != nil {
			return nil, err
		}
		parts = append(parts, ccm.NewPart(region, adapter))
	}
	return parts, nil
}

var provider = ccm.Provider[config, server]{Name: "acme", NewParts: newParts}

func main() { ccm.Main(provider) }
