package digitalocean

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/digitalocean/godo"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper/restapi"
)

// Config is the provider's part of the config file.
type Config struct {
	Token    string `json:"token" env:"DO_ACCESS_TOKEN" required:"true"`
	Endpoint string `json:"endpoint"`
	// TokenFile holds the token, in place of Token. It may be rotated.
	TokenFile string `json:"tokenFile" env:"DO_ACCESS_TOKEN_FILE" fileOf:"token"`
}

// Provider is the CCM.
var Provider = ccm.Provider[Config, godo.Droplet]{
	Name: "digitalocean",
	New: func(_ context.Context, s ccm.Setup[Config]) (*instances.Instances[godo.Droplet], error) {
		token, err := s.Secret(s.Config.Token, s.Config.TokenFile)
		if err != nil {
			return nil, err
		}

		b, err := newBackend(s.Config, token)
		if err != nil {
			return nil, err
		}
		return instances.New(b, ids, s.Options)
	},
}

func newBackend(c Config, token *restapi.Secret) (backend, error) {
	// DO_OVERRIDE_URL is the variable of DigitalOcean's own CCM. Our key comes first.
	endpoint := cmp.Or(c.Endpoint, strings.TrimSpace(os.Getenv("DO_OVERRIDE_URL")), "https://api.digitalocean.com")
	endpoint = strings.TrimSuffix(endpoint, "/") + "/"
	api := restapi.Client{Endpoint: endpoint, Secret: token}
	if err := api.Validate(); err != nil {
		return backend{}, err
	}

	// Not godo.NewFromToken, whose retries would go on while we are throttled.
	client, err := godo.New(api.HTTPClient(), godo.SetBaseURL(endpoint))
	if err != nil {
		return backend{}, err
	}
	return backend{droplets: client.Droplets, token: token}, nil
}
