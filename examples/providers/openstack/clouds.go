package openstack

// This file has gophercloud read clouds.yaml and the files for TLS.

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/config/clouds"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/instances/ccm"
)

// withCloudsFile returns the section [Global], with its empty keys filled in from clouds.yaml.
func withCloudsFile(s ccm.Setup[Config]) (g Global, tlsConfig *tls.Config, err error) {
	defer func() {
		// gophercloud panics on an entry without the key auth.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("use-clouds: the cloud's entry cannot be read, and may lack the key auth (%v)", cause)
		}
	}()

	// gophercloud lets variables override the file's certificates, which OpenStack's own CCM does not.
	// It has no option that keeps them.
	if err := errors.Join(os.Unsetenv("OS_CACERT"), os.Unsetenv("OS_CERT"), os.Unsetenv("OS_KEY")); err != nil {
		return g, nil, err
	}
	auth, endpoints, tlsConfig, err := clouds.Parse(parseOptions(s)...)
	if err != nil {
		return g, nil, fmt.Errorf("%w; check clouds-file and cloud, and that each of ca-file, cert-file and key-file "+
			"names a PEM file", err)
	}

	g = s.Config.Global
	if tlsConfig.InsecureSkipVerify && g.TLSInsecure == "" {
		klog.Warning("Ignoring verify: false in clouds.yaml; only tls-insecure = true in [Global] turns the check off")
	}
	tlsConfig.InsecureSkipVerify = g.TLSInsecure == "true"

	scope := cmp.Or(auth.Scope, &gophercloud.AuthScope{})
	for key, value := range map[*string]string{
		&g.AuthURL:          auth.IdentityEndpoint,
		&g.Region:           endpoints.Region,
		&g.EndpointType:     string(endpoints.Availability),
		&g.UserID:           auth.UserID,
		&g.Username:         auth.Username,
		&g.Password:         auth.Password,
		&g.Token:            auth.TokenID,
		&g.TenantID:         auth.TenantID,
		&g.TenantName:       auth.TenantName,
		&g.DomainID:         auth.DomainID,
		&g.DomainName:       auth.DomainName,
		&g.TenantDomainID:   scope.DomainID,
		&g.TenantDomainName: scope.DomainName,
		&g.TrustID:          scope.TrustID,
		&g.CredentialID:     auth.ApplicationCredentialID,
		&g.CredentialName:   auth.ApplicationCredentialName,
		&g.CredentialSecret: auth.ApplicationCredentialSecret,
	} {
		*key = cmp.Or(*key, value)
	}
	if g.UseClouds {
		g.Region = cmp.Or(g.Region, os.Getenv("OS_REGION_NAME"))
	}
	return g, tlsConfig, nil
}

func parseOptions(s ccm.Setup[Config]) []clouds.ParseOption {
	g := s.Config.Global

	// These two keep variables from overriding the file.
	options := []clouds.ParseOption{clouds.WithRegion(""), clouds.WithEndpointType("")}
	if g.CAFile != "" {
		options = append(options, clouds.WithCACertPath(s.Path(g.CAFile)))
	}
	if g.CertFile != "" && g.KeyFile != "" {
		options = append(options, clouds.WithClientCertPath(s.Path(g.CertFile)))
		options = append(options, clouds.WithClientKeyPath(s.Path(g.KeyFile)))
	}

	if !g.UseClouds {
		emptyEntry := strings.NewReader("clouds: {empty: {auth: {}}}")
		return append(options, clouds.WithCloudsYAML(emptyEntry), clouds.WithCloudName("empty"))
	}
	if g.Cloud != "" {
		options = append(options, clouds.WithCloudName(g.Cloud))
	}
	if g.CloudsFile != "" {
		options = append(options, clouds.WithLocations(s.Path(g.CloudsFile)))
	}
	return options
}
