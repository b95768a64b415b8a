package equinix

import (
	"cmp"
	"context"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper/restapi"
)

// Config is the provider's part of the config file.
type Config struct {
	Token   string `json:"token" env:"METAL_API_KEY" required:"true"`
	Project string `json:"project" env:"METAL_PROJECT_ID" required:"true"`
	// FacilityAsZone labels nodes with their facility as the zone, as older releases of
	// Equinix's CCM did.
	FacilityAsZone bool   `json:"facilityAsZone"`
	Endpoint       string `json:"endpoint"`
	// TokenFile holds the token, in place of Token. It may be rotated.
	TokenFile string `json:"tokenFile" env:"METAL_API_KEY_FILE" fileOf:"token"`
}

// Provider is the CCM.
var Provider = ccm.Provider[Config, Device]{
	Name:         "equinixmetal",
	DecodeConfig: decodeConfig,
	New: func(_ context.Context, s ccm.Setup[Config]) (*instances.Instances[Device], error) {
		token, err := s.Secret(s.Config.Token, s.Config.TokenFile)
		if err != nil {
			return nil, err
		}

		b := newBackend(s.Config, token)
		if err := b.api.Validate(); err != nil {
			return nil, err
		}
		return instances.New(b, ids, s.Options)
	},
}

func newBackend(c Config, token *restapi.Secret) backend {
	api := restapi.Client{
		Endpoint:    cmp.Or(c.Endpoint, "https://api.equinix.com/metal/v1"),
		Secret:      token,
		TokenHeader: "X-Auth-Token",
	}
	return backend{api: api, project: c.Project, facilityAsZone: c.FacilityAsZone}
}
