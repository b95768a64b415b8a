package mock

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/instancekit/instancekit/instances/backendtest"
	"github.com/instancekit/instancekit/providerid"
)

// HetznerServer is a server of Hetzner's Cloud or Robot API. [HetznerAPI.Add] fills in what is
// empty, but for the IPs.
type HetznerServer struct {
	ID   int
	Name string
	// Status is Cloud's status, or Robot's operating status.
	Status string
	// Type is Cloud's server type, or Robot's product.
	Type string
	// Location is Cloud's location, or Robot's data centre.
	Location string
	// IPv4 is the public IP, and IPv6 the public network without its length, such as "2001:db8::".
	IPv4, IPv6 string
	// Created, Labels and PrivateIPs, by the ID of their network, exist only in Cloud.
	Created    time.Time
	Labels     map[string]string
	PrivateIPs map[int]string
}

// HetznerAPI is a mock of one of Hetzner's two APIs. Both number their servers from 1.
type HetznerAPI struct {
	*Service
	defaults HetznerServer
	stopped  string

	// The service's lock guards these.
	secret   string
	servers  []HetznerServer
	created  int
	pageSize int
	limits   robotLimits
}

func newHetznerAPI(
	defaults HetznerServer, stopped string, secretOf func(*http.Request) string,
	refuse func(http.ResponseWriter, *http.Request, int),
) *HetznerAPI {
	api := &HetznerAPI{defaults: defaults, stopped: stopped, secret: Token, pageSize: 50}
	authorized := func(r *http.Request) bool { return secretOf(r) == api.secret }
	api.Service = newService(new(sync.Mutex), authorized, refuse)
	return api
}

// Add creates a server, and returns its ID.
func (a *HetznerAPI) Add(s HetznerServer) int {
	a.mu.Lock()
	defer a.mu.Unlock()

	a.created++
	s.ID = cmp.Or(s.ID, a.created)
	s.Status = cmp.Or(s.Status, a.defaults.Status)
	s.Created = cmp.Or(s.Created, time.Now())
	s.Type = cmp.Or(s.Type, a.defaults.Type)
	s.Location = cmp.Or(s.Location, a.defaults.Location)
	a.servers = append(a.servers, s)
	return s.ID
}

// Stop powers a server off.
func (a *HetznerAPI) Stop(id int) error {
	return a.change(id, func(at int) { a.servers[at].Status = a.stopped })
}

// Rename gives a server another name.
func (a *HetznerAPI) Rename(id int, name string) error {
	return a.change(id, func(at int) { a.servers[at].Name = name })
}

// Delete takes a server out of the account.
func (a *HetznerAPI) Delete(id int) error {
	return a.change(id, func(at int) { a.servers = slices.Delete(a.servers, at, at+1) })
}

// Rotate makes secret the only token or password that is accepted. At first that is [Token].
func (a *HetznerAPI) Rotate(secret string) { a.set(func() { a.secret = secret }) }

func (a *HetznerAPI) change(id int, change func(at int)) error {
	a.mu.Lock()
	defer a.mu.Unlock()

	at := a.index(strconv.Itoa(id))
	if at < 0 {
		return fmt.Errorf("the mock has no server %d", id)
	}
	change(at)
	return nil
}

func (a *HetznerAPI) index(id string) int {
	return slices.IndexFunc(a.servers, func(s HetznerServer) bool { return strconv.Itoa(s.ID) == id })
}

// Harness returns a harness over this mock, without capabilities, and makes its pages small.
func (a *HetznerAPI) Harness(ids *providerid.Codec) backendtest.Harness {
	const pageSize = 5
	a.set(func() { a.pageSize = pageSize })

	return backendtest.Harness{
		Create: func(_ context.Context, name string) (providerid.ID, error) {
			id := a.Add(HetznerServer{Name: name, IPv4: "192.0.2.1", IPv6: "2001:db8::"})
			return ids.ID(strconv.Itoa(id)), nil
		},
		Delete: func(_ context.Context, id providerid.ID) error { return a.Delete(int(id.Int())) },
		Stop:   func(_ context.Context, id providerid.ID) error { return a.Stop(int(id.Int())) },
		Start: func(_ context.Context, id providerid.ID) error {
			return a.change(int(id.Int()), func(at int) { a.servers[at].Status = a.defaults.Status })
		},
		Break:     a.Break,
		Hang:      a.hang,
		MissingID: ids.ID("999999"),
		Throttles: true,
		PageSize:  pageSize,
		Secret:    Token,
	}
}

// orNull writes an empty value as JSON's null.
func orNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
