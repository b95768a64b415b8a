package openstack

// This file turns the section [Global] into a client. It sends no request.

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/config/clouds"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/util/cert"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper/restapi"
)

func newClient(s ccm.Setup[Config]) (*client, error) {
	global, tlsConfig := s.Config.Global, &tls.Config{}
	if global.UseClouds {
		var err error
		global, tlsConfig, err = withCloudsFile(s)
		if err != nil {
			return nil, fmt.Errorf("use-clouds: %w; check clouds-file and cloud", err)
		}
	}
	if err := global.validate(); err != nil {
		return nil, err
	}
	if err := addTLSFiles(s, tlsConfig); err != nil {
		return nil, err
	}
	secret, err := global.secret(s)
	if err != nil {
		return nil, err
	}

	c := &client{
		auth:      global.authOptions(),
		secret:    secret,
		endpoints: gophercloud.EndpointOpts{Region: global.Region, Availability: global.availability()},
		transport: utilnet.SetTransportDefaults(&http.Transport{TLSClientConfig: tlsConfig}),
		cuts:      s.Config.cuts,
		lock:      make(chan struct{}, 1),
	}

	// Building a login request shows now what would be missing from every one.
	_, scopeErr := c.credentials().ToTokenV3ScopeMap()
	_, userErr := c.credentials().ToTokenV3CreateMap(nil)
	if err := cmp.Or(userErr, scopeErr); err != nil {
		return nil, fmt.Errorf("%w; check the user, tenant and domain keys of [Global]", err)
	}
	return c, nil
}

func (g Global) validate() error {
	authURL, err := url.Parse(g.AuthURL)
	if err != nil || authURL.Host == "" || authURL.Scheme != "https" && authURL.Scheme != "http" {
		return errors.New(
			"auth-url is missing from [Global], or is no URL; write it like https://keystone.example.com/v3")
	}

	switch g.availability() {
	case gophercloud.AvailabilityPublic, gophercloud.AvailabilityInternal, gophercloud.AvailabilityAdmin:
		return nil
	default:
		return fmt.Errorf("os-endpoint-type is %q; use public, internal or admin", g.EndpointType)
	}
}

func (g Global) availability() gophercloud.Availability {
	return gophercloud.Availability(cmp.Or(g.EndpointType, "public"))
}

func (g Global) secret(s ccm.Setup[Config]) (*restapi.Secret, error) {
	key, value, file := "password", cmp.Or(g.TrusteePassword, g.Password), g.PasswordFile
	if g.CredentialID != "" || g.CredentialName != "" {
		key, value, file = "application-credential-secret", g.CredentialSecret, g.CredentialSecretFile
	}

	secret, err := s.Secret(value, file)
	if err != nil {
		return nil, fmt.Errorf("%[1]s (or %[1]s-file): %[2]w", key, err)
	}
	return secret, nil
}

// authOptions prefers an ID to a name, because gophercloud refuses both together.
func (g Global) authOptions() gophercloud.AuthOptions {
	auth := gophercloud.AuthOptions{
		IdentityEndpoint:          g.AuthURL,
		UserID:                    cmp.Or(g.TrusteeID, g.UserID),
		ApplicationCredentialID:   g.CredentialID,
		ApplicationCredentialName: g.CredentialName,
		Scope:                     &gophercloud.AuthScope{},
	}
	if auth.UserID == "" {
		auth.Username = g.Username
		auth.DomainID, auth.DomainName = g.domain(g.UserDomainID, g.UserDomainName)
	}

	switch {
	case g.TrustID != "":
		auth.Scope.TrustID = g.TrustID
	case g.TenantID != "":
		auth.Scope.ProjectID = g.TenantID
	case g.TenantName != "":
		auth.Scope.ProjectName = g.TenantName
		auth.Scope.DomainID, auth.Scope.DomainName = g.domain(g.TenantDomainID, g.TenantDomainName)
	}
	return auth
}

// domain returns either the ID or the name of a user's or a project's domain. Its own keys are
// stronger than domain-id and domain-name.
func (g Global) domain(ownID, ownName string) (id, name string) {
	switch {
	case ownID != "":
		return ownID, ""
	case ownName != "":
		return "", ownName
	case g.DomainID != "":
		return g.DomainID, ""
	default:
		return "", g.DomainName
	}
}

func addTLSFiles(s ccm.Setup[Config], config *tls.Config) error {
	global := s.Config.Global
	if config.InsecureSkipVerify && global.TLSInsecure == "" {
		klog.Warning("Ignoring verify: false in clouds.yaml; only tls-insecure = true in [Global] turns the check off")
	}
	config.InsecureSkipVerify = global.TLSInsecure == "true"

	if global.CAFile != "" {
		pool, err := cert.NewPool(s.Path(global.CAFile))
		if err != nil {
			return fmt.Errorf("ca-file: %w; name a file of PEM certificates", err)
		}
		config.RootCAs = pool
	}

	if global.CertFile != "" && global.KeyFile != "" {
		pair, err := tls.LoadX509KeyPair(s.Path(global.CertFile), s.Path(global.KeyFile))
		if err != nil {
			return fmt.Errorf("cert-file and key-file: %w; name a PEM certificate and its key", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return nil
}

// withCloudsFile returns the section [Global], with its empty keys filled in from clouds.yaml.
func withCloudsFile(s ccm.Setup[Config]) (g Global, tlsConfig *tls.Config, err error) {
	defer func() {
		// gophercloud panics on an entry without the key auth.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the cloud's entry cannot be read, and may lack the key auth (%v)", cause)
		}
	}()

	// gophercloud lets variables override the file's region, interface and certificates, which
	// OpenStack's own CCM does not. It has no option that keeps the file's certificates.
	options := []clouds.ParseOption{clouds.WithRegion(""), clouds.WithEndpointType("")}
	if err := errors.Join(os.Unsetenv("OS_CACERT"), os.Unsetenv("OS_CERT"), os.Unsetenv("OS_KEY")); err != nil {
		return g, nil, err
	}

	g = s.Config.Global
	if g.Cloud != "" {
		options = append(options, clouds.WithCloudName(g.Cloud))
	}
	if g.CloudsFile != "" {
		options = append(options, clouds.WithLocations(s.Path(g.CloudsFile)))
	}
	auth, endpoints, tlsConfig, err := clouds.Parse(options...)
	if err != nil {
		return g, nil, err
	}

	scope := cmp.Or(auth.Scope, &gophercloud.AuthScope{})
	for key, value := range map[*string]string{
		&g.AuthURL:          auth.IdentityEndpoint,
		&g.Region:           cmp.Or(endpoints.Region, os.Getenv("OS_REGION_NAME")),
		&g.EndpointType:     string(endpoints.Availability),
		&g.UserID:           auth.UserID,
		&g.Username:         auth.Username,
		&g.Password:         auth.Password,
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
	return g, tlsConfig, nil
}
