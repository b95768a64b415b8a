package cloudscale

import (
	"cmp"
	"context"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper/restapi"
)

// Config is the provider's part of the config file.
type Config struct {
	Token    string `json:"token" env:"CLOUDSCALE_API_TOKEN" required:"true"`
	Endpoint string `json:"endpoint"`
	// TokenFile holds the token, in place of Token. It may be rotated.
	TokenFile string `json:"tokenFile" env:"CLOUDSCALE_API_TOKEN_FILE" fileOf:"token"`
}

// Provider is the CCM.
var Provider = ccm.Provider[Config, Server]{
	Name: "cloudscale",
	New: func(_ context.Context, s ccm.Setup[Config]) (*instances.Instances[Server], error) {
		token, err := s.Secret(s.Config.Token, s.Config.TokenFile)
		if err != nil {
			return nil, err
		}

		api := restapi.Client{Endpoint: cmp.Or(s.Config.Endpoint, "https://api.cloudscale.ch/v1"), Secret: token}
		if err := api.Validate(); err != nil {
			return nil, err
		}
		return instances.New(backend{api}, ids, s.Options)
	},
}
