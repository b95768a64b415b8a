package openstack

// This file turns the section [Global] into a client. It sends no request.

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/gophercloud/gophercloud/v2"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper/restapi"
)

// These keys hold the secrets of the three ways to log in.
const (
	tokenKey      = "token"
	passwordKey   = "password"
	credentialKey = "application-credential-secret" //nolint:gosec // It is the name of a key.
)

func newClient(s ccm.Setup[Config]) (*client, error) {
	global, tlsConfig, err := withCloudsFile(s)
	if err != nil {
		return nil, err
	}
	if err := global.validate(); err != nil {
		return nil, err
	}

	key, value, file := global.secret()
	secret, err := s.Secret(value, file)
	if err != nil {
		return nil, fmt.Errorf("%[1]s (or %[1]s-file): %[2]w", key, err)
	}

	availability := gophercloud.Availability(global.EndpointType)
	c := &client{
		auth:      func() *gophercloud.AuthOptions { return global.authOptions(key, secret.Value()) },
		secret:    secret,
		login:     restapi.NewLogin(secret),
		endpoints: gophercloud.EndpointOpts{Region: global.Region, Availability: availability},
		transport: utilnet.SetTransportDefaults(&http.Transport{TLSClientConfig: tlsConfig}),
		cuts:      s.Config.cuts,
	}
	for _, agent := range s.Config.userAgents {
		c.userAgent.Prepend(agent)
	}

	// Building a login request shows now what would be missing from every one.
	_, scopeErr := c.auth().ToTokenV3ScopeMap()
	_, userErr := c.auth().ToTokenV3CreateMap(nil)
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
	if !slices.Contains([]string{"public", "internal", "admin"}, g.EndpointType) {
		return fmt.Errorf("os-endpoint-type is %q; use public, internal or admin", g.EndpointType)
	}
	return nil
}

// secret chooses as OpenStack's own CCM does: a token, else a user's password, else a credential.
func (g Global) secret() (key, value, file string) {
	password := cmp.Or(g.TrusteePassword, g.Password)
	hasPassword := cmp.Or(password, g.PasswordFile) != "" && cmp.Or(g.TrusteeID, g.UserID, g.Username) != ""
	switch {
	case g.Token != "" || g.TokenFile != "":
		return tokenKey, g.Token, g.TokenFile
	case hasPassword || g.CredentialID == "" && g.CredentialName == "":
		return passwordKey, password, g.PasswordFile
	default:
		return credentialKey, g.CredentialSecret, g.CredentialSecretFile
	}
}

// authOptions leaves out what gophercloud would refuse: a name beside an ID, and a user beside a token.
func (g Global) authOptions(key, secret string) *gophercloud.AuthOptions {
	auth := &gophercloud.AuthOptions{IdentityEndpoint: g.AuthURL, Scope: g.scope()}
	switch key {
	case tokenKey:
		auth.TokenID = secret
		return auth
	case passwordKey:
		auth.Password = secret
	default:
		auth.ApplicationCredentialID = g.CredentialID
		auth.ApplicationCredentialName = g.CredentialName
		auth.ApplicationCredentialSecret = secret
	}

	auth.UserID = cmp.Or(g.TrusteeID, g.UserID)
	if auth.UserID == "" {
		auth.Username = g.Username
		auth.DomainID, auth.DomainName = g.domain(g.UserDomainID, g.UserDomainName)
	}
	return auth
}

func (g Global) scope() *gophercloud.AuthScope {
	var scope gophercloud.AuthScope
	switch {
	case g.TrustID != "":
		scope.TrustID = g.TrustID
	case g.TenantID != "":
		scope.ProjectID = g.TenantID
	case g.TenantName != "":
		scope.ProjectName = g.TenantName
		scope.DomainID, scope.DomainName = g.domain(g.TenantDomainID, g.TenantDomainName)
	}
	return &scope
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
