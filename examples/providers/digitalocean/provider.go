package digitalocean

import (
	"cmp"
	"context"
	"net/http"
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
}

// Provider is the CCM.
var Provider = ccm.Provider[Config, godo.Droplet]{
	Name: "digitalocean",
	New: func(_ context.Context, s ccm.Setup[Config]) (*instances.Instances[godo.Droplet], error) {
		b, err := newBackend(s.Config)
		if err != nil {
			return nil, err
		}
		return instances.New(b, ids, s.Options)
	},
}

func newBackend(c Config) (backend, error) {
	endpoint := strings.TrimSuffix(cmp.Or(c.Endpoint, "https://api.digitalocean.com"), "/") + "/"
	if err := (restapi.Client{Endpoint: endpoint, Token: c.Token}).Validate(); err != nil {
		return backend{}, err
	}
	// Not godo.NewFromToken, whose retries would go on while we are throttled.
	client, err := godo.New(&http.Client{}, godo.SetBaseURL(endpoint), godo.SetRequestHeaders(map[string]string{"Authorization": "Bearer " + c.Token}))
	if err != nil {
		return backend{}, err
	}
	return backend{droplets: client.Droplets, token: c.Token}, nil
}
