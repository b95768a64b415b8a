package openstack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/pagination"

	"github.com/instancekit/instancekit/examples/providers/internal/ini"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/restapi"
)

const pageSize = 1000

// A client logs in to Keystone when it is first used, so that the CCM starts while the cloud is down.
// It is safe for concurrent use.
type client struct {
	// auth returns the options for a login, with the secret as it is now.
	auth      func() *gophercloud.AuthOptions
	secret    *restapi.Secret
	login     *restapi.Login
	endpoints gophercloud.EndpointOpts
	transport http.RoundTripper
	userAgent gophercloud.UserAgent
	cuts      []ini.Cut // They may be why a login fails.

	current atomic.Pointer[session]
}

// A session is a token, and the services that it opens.
type session struct {
	nova, neutron *gophercloud.ServiceClient
	// novaIsOld is set once Nova has refused microversion 2.47.
	novaIsOld atomic.Bool
}

// readServers is do, for a request that reads servers. It asks for microversion 2.47 if Nova has it,
// so that a server has the name that its flavor had when it was given.
func (c *client) readServers(ctx context.Context, request func(nova *gophercloud.ServiceClient) error) error {
	return c.do(ctx, func(s *session) error {
		if s.novaIsOld.Load() {
			return request(s.nova)
		}

		nova := *s.nova
		nova.Microversion = "2.47"
		if err := request(&nova); !gophercloud.ResponseCodeIs(err, http.StatusNotAcceptable) {
			return err
		}

		s.novaIsOld.Store(true)
		if err := mapper.WaitForRate(ctx); err != nil {
			return err
		}
		return request(s.nova)
	})
}

// do calls request, and once more after a new login if the token has expired. Its errors are in the
// mapper's terms. gophercloud's own repeat would pass by the request rate, and wrap a 404 or a 429.
func (c *client) do(ctx context.Context, request func(*session) error) error {
	s, err := c.session(ctx, nil)
	if err != nil {
		return err
	}

	err = request(s)
	if gophercloud.ResponseCodeIs(err, http.StatusUnauthorized) {
		if err := mapper.WaitForRate(ctx); err != nil {
			return err
		}
		s, err = c.session(ctx, s)
		if err != nil {
			return err
		}
		err = request(s)
	}
	return restapi.Classify(responseOf(err), err, s.nova.Token()) //nolint:bodyclose // It has no body.
}

// session returns the current session. It logs in if there is none, or if that is the expired one.
func (c *client) session(ctx context.Context, expired *session) (*session, error) {
	c.current.CompareAndSwap(expired, nil)
	s := c.current.Load()
	if s != nil {
		return s, nil
	}

	err := c.login.Do(ctx, func() (err error) {
		if s = c.current.Load(); s != nil { // Another caller has just logged in.
			return nil
		}
		s, err = c.logIn(ctx)
		c.current.Store(s)
		return c.secret.Classify(responseOf(err), err) //nolint:bodyclose // It has no body.
	})
	if err != nil {
		return nil, withCuts(c.cuts, fmt.Errorf("logging in to Keystone: %w", err))
	}

	// The login took the caller's turn under the request rate, so its own request needs another.
	return s, mapper.WaitForRate(ctx)
}

func (c *client) logIn(ctx context.Context) (*session, error) {
	auth := c.auth()
	provider, err := openstack.NewClient(auth.IdentityEndpoint)
	if err != nil {
		return nil, err
	}
	provider.HTTPClient.Transport = c.transport
	provider.UserAgent = c.userAgent

	if err := openstack.AuthenticateV3(ctx, provider, auth, gophercloud.EndpointOpts{}); err != nil {
		return nil, err
	}

	// With a version, gophercloud would ask each service for its versions, and without a deadline.
	locate := provider.EndpointLocator
	provider.EndpointLocator = func(o gophercloud.EndpointOpts) (string, error) {
		o.Version = 0
		return locate(o)
	}

	nova, novaErr := openstack.NewComputeV2(provider, c.endpoints)
	neutron, neutronErr := openstack.NewNetworkV2(provider, c.endpoints)
	if novaErr != nil || neutronErr != nil {
		return nil, fmt.Errorf("its catalog lacks Nova or Neutron in the region %q; check region and os-endpoint-type",
			c.endpoints.Region)
	}
	return &session{nova: nova, neutron: neutron}, nil
}

// responseOf returns the status and headers of a refusal, or nil. Only Nova's own 404 keeps the headers
// that make it absence, because one from Keystone or a proxy says nothing about a server.
func responseOf(err error) *http.Response {
	var refusal gophercloud.ErrUnexpectedResponseCode
	if !errors.As(err, &refusal) {
		return nil
	}

	var fault struct{ ItemNotFound *struct{} }
	_ = json.Unmarshal(refusal.Body, &fault) // A body that is not JSON is not Nova's.
	if refusal.Actual == http.StatusNotFound && fault.ItemNotFound == nil {
		return &http.Response{StatusCode: refusal.Actual}
	}
	return &http.Response{StatusCode: refusal.Actual, Header: refusal.ResponseHeader}
}

// firstPage returns the items of a pager's first page, and the marker of the next, if there is one.
// extract is one of gophercloud's functions that decode a page into a slice.
func firstPage[T any](
	ctx context.Context, pager pagination.Pager, extract func(pagination.Page, any) error,
) (items []T, marker string, err error) {
	var link string
	err = pager.EachPage(ctx, func(_ context.Context, page pagination.Page) (more bool, err error) {
		link, err = page.NextPageURL()
		return false, errors.Join(err, extract(page, &items))
	})
	if err != nil || link == "" {
		return items, "", err
	}

	next, err := url.Parse(link)
	if err != nil || next.Query().Get("marker") == "" {
		return nil, "", fmt.Errorf("the link to the next page, %q, has no marker", link)
	}
	return items, next.Query().Get("marker"), nil
}
