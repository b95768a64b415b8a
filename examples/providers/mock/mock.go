// Package mock has loopback servers that speak four clouds' wire formats, with paging, filters,
// authentication and error replies. They follow the SDKs and API descriptions; none was compared
// with a live API.
package mock

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/backendtest"
	"github.com/instancekit/instancekit/providerid"
)

// Token is the credential that every mock accepts. Where a mock's error can, it repeats the
// credential that it was sent, as some proxies do, so that a leak shows in tests.
const Token = "s3cr3t-t0k3n"

// Machine is a server in any of the clouds. [API.Add] fills in what is empty.
type Machine struct {
	ID, Name string
	// Status is the cloud's own word.
	Status string
	Tags   map[string]string
	NICs   []NIC
	// Created is when the machine was first started, and Started when it was last.
	Created, Started time.Time
	// PublicIPv4 and PublicIPv6 are not filled in.
	PublicIPv4, PublicIPv6 string
	GPU                    bool
	// Hibernation says that an EC2 instance is configured for it, and StateReason why it last stopped.
	Hibernation bool
	StateReason string
	// Forbidden makes a read by ID answer 403.
	Forbidden bool
}

// NIC is a private network interface.
type NIC struct {
	Index      int
	IPv4, IPv6 []string
	Detaching  bool
	// Attached is by default when its machine was created.
	Attached time.Time
}

// A dialect is one cloud's wire format.
type dialect struct {
	base             string
	id               func(n int) string
	running, stopped string
	deleted          string // if deleted machines linger
	authorized       func(*http.Request) bool
	refuse           func(w http.ResponseWriter, r *http.Request, status int)
	routes           func(*API, *http.ServeMux)
}

// API is a running mock. It is safe for concurrent use.
type API struct {
	// URL is the endpoint to configure.
	URL string
	dialect
	handler http.Handler

	mu       sync.Mutex
	machines []Machine
	created  int
	requests int
	pageSize int
	latency  time.Duration
	status   int
}

func start(t testing.TB, d dialect) *API {
	api, mux := &API{dialect: d}, http.NewServeMux()
	d.routes(api, mux)
	api.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = r.ParseForm() // an unread body would hide that the client has left
		api.mu.Lock()
		api.requests++
		latency, status := api.latency, api.status
		api.mu.Unlock()
		select {
		case <-time.After(latency):
		case <-r.Context().Done():
			return
		}
		if !d.authorized(r) {
			status = http.StatusUnauthorized
		}
		if status != 0 {
			d.refuse(w, r, status)
			return
		}
		api.mu.Lock()
		defer api.mu.Unlock()
		mux.ServeHTTP(w, r)
	})

	server := httptest.NewServer(api.handler)
	t.Cleanup(server.Close)
	api.URL = server.URL + d.base
	return api
}

// Do answers a request without a socket, which would stop a virtual clock.
func (a *API) Do(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	a.handler.ServeHTTP(recorder, r.Clone(r.Context()))
	return recorder.Result(), r.Context().Err()
}

// InMemory returns a transport that does the same.
func (a *API) InMemory() InMemory { return InMemory{a.handler} }

// Add creates a machine, and returns its ID.
func (a *API) Add(m Machine) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.created++
	m.ID, m.Status = cmp.Or(m.ID, a.id(a.created)), cmp.Or(m.Status, a.running)
	m.Created = cmp.Or(m.Created, time.Now())
	m.Started = cmp.Or(m.Started, m.Created)
	if m.NICs == nil {
		m.NICs = []NIC{{IPv4: []string{fmt.Sprintf("10.0.%d.%d", a.created/256, a.created%256)}}}
	}
	a.machines = append(a.machines, m)
	return m.ID
}

func (a *API) index(id string) int {
	return slices.IndexFunc(a.machines, func(m Machine) bool { return m.ID == id })
}

func (a *API) setStatus(id, status string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch i := a.index(id); {
	case i < 0:
		return fmt.Errorf("the mock has no machine %s", id)
	case status == "":
		a.machines = slices.Delete(a.machines, i, i+1)
	default:
		a.machines[i].Status = status
	}
	return nil
}

// Stop powers a machine off.
func (a *API) Stop(id string) error { return a.setStatus(id, a.stopped) }

// Delete destroys a machine.
func (a *API) Delete(id string) error { return a.setStatus(id, a.deleted) }

func (a *API) set(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}

// Break answers every request with an HTTP status, or the cloud's equivalent, until restored.
func (a *API) Break(status int) (restore func()) {
	a.set(func() { a.status = status })
	return func() { a.set(func() { a.status = 0 }) }
}

// SetLatency delays every answer.
func (a *API) SetLatency(d time.Duration) { a.set(func() { a.latency = d }) }

// Requests returns the number of requests since the last call.
func (a *API) Requests() (n int) {
	a.set(func() { n, a.requests = a.requests, 0 })
	return n
}

// Harness returns a harness over this mock, and makes its pages small. create turns a name
// into the machine that a node of that name should match.
func (a *API) Harness(ids *providerid.Codec, create func(name string) Machine) backendtest.Harness {
	a.set(func() { a.pageSize = 5 })
	to := func(status string) func(context.Context, providerid.ID) error {
		return func(_ context.Context, id providerid.ID) error { return a.setStatus(id.Value(), status) }
	}
	return backendtest.Harness{
		Create: func(_ context.Context, name string) (providerid.ID, error) { return ids.ID(a.Add(create(name))), nil },
		Delete: to(a.deleted), Stop: to(a.stopped), Start: to(a.running), Break: a.Break,
		Hang: func() func() {
			a.SetLatency(time.Hour)
			return func() { a.SetLatency(0) }
		},
		MissingID: ids.ID(a.id(999_999)), Capabilities: instances.Capabilities{ServerLister: true},
		Throttles: true, PageSize: 5, Secret: Token,
	}
}

func (a *API) where(keep func(Machine) bool) (machines []Machine) {
	for _, m := range a.machines {
		if keep(m) {
			machines = append(machines, m)
		}
	}
	return machines
}

// numberedPage serves the parameters page and per_page.
func (a *API) numberedPage(r *http.Request, all []Machine, usual, most int) (page []Machine, number, last int) {
	number, _ = strconv.Atoi(r.FormValue("page"))
	size, _ := strconv.Atoi(r.FormValue("per_page"))
	number, size = max(number, 1), min(cmp.Or(max(size, 0), usual), cmp.Or(a.pageSize, most))
	return all[min((number-1)*size, len(all)):min(number*size, len(all))], number, max((len(all)+size-1)/size, 1)
}

func pageURL(r *http.Request, number int) string {
	query := r.URL.Query()
	query.Set("page", strconv.Itoa(number))
	return r.URL.Path + "?" + query.Encode()
}

// object is JSON on its way out.
type object = map[string]any

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have left
}

func each[T any](machines []Machine, wire func(Machine) T) []T {
	out := make([]T, len(machines))
	for i, m := range machines {
		out[i] = wire(m)
	}
	return out
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func uuid(n int) string { return fmt.Sprintf("1b4e28ba-2fa1-41d2-883f-%012x", n) }

func bearer(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer "+Token }

// flatTags writes tags as plain strings, sorted.
func flatTags(m Machine, separator string) []string {
	tags := []string{}
	for key, value := range m.Tags {
		if value != "" {
			key += separator + value
		}
		tags = append(tags, key)
	}
	slices.Sort(tags)
	return tags
}
