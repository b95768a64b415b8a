package cloudscale

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"os"
	"strings"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper/restapi"
)

// Config is the provider's part of the config file.
type Config struct {
	Token    string `json:"token" env:"CLOUDSCALE_API_TOKEN"`
	Endpoint string `json:"endpoint"`
	// TokenFile holds the token, in place of Token. It may be rotated.
	TokenFile string `json:"tokenFile" env:"CLOUDSCALE_API_TOKEN_FILE" fileOf:"token"`
}

// Provider is the CCM.
var Provider = ccm.Provider[Config, Server]{
	Name: "cloudscale",
	New: func(_ context.Context, s ccm.Setup[Config]) (*instances.Instances[Server], error) {
		config, err := s.Config.withVariables()
		if err != nil {
			return nil, err
		}
		token, err := s.Secret(config.Token, config.TokenFile)
		if err != nil {
			return nil, err
		}

		api := restapi.Client{Endpoint: config.Endpoint, Secret: token}
		if err := api.Validate(); err != nil {
			return nil, err
		}
		return instances.New(backend{api}, ids, s.Options)
	},
}

// withVariables fills in what our keys leave out from the variables of cloudscale's own CCM.
func (c Config) withVariables() (Config, error) {
	if c.TokenFile == "" {
		c.Token = cmp.Or(c.Token, strings.TrimSpace(os.Getenv("CLOUDSCALE_ACCESS_TOKEN")))
	}
	if c.Token == "" && c.TokenFile == "" {
		return c, errors.New("token: it is missing or empty; add it, set the environment variable " +
			"CLOUDSCALE_API_TOKEN or CLOUDSCALE_ACCESS_TOKEN, or name a file that holds it with tokenFile")
	}
	if c.Endpoint != "" {
		return c, nil
	}

	base, err := url.Parse(cmp.Or(strings.TrimSpace(os.Getenv("CLOUDSCALE_API_URL")), "https://api.cloudscale.ch"))
	if err != nil || base.Host == "" {
		return c, errors.New("CLOUDSCALE_API_URL is no URL; write it like https://api.cloudscale.ch")
	}

	// cloudscale's Go SDK wants the URL without the version, and its Python SDK wants it with.
	base.Path = strings.TrimSuffix(strings.TrimSuffix(base.Path, "/"), "/v1") + "/v1"
	c.Endpoint = base.String()
	return c, nil
}
