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

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/backendtest"
	"github.com/instancekit/instancekit/providerid"
)

// OpenStackServer is a server of Nova, with its ports. [OpenStackAPI.Add] fills in the ID, the
// status, the flavor, the time of creation, the zone and the ports, if they are empty.
type OpenStackServer struct {
	ID, Name, Status, Zone, HostID string
	// Flavor is an ID, from "1" to "4".
	Flavor                 string
	AccessIPv4, AccessIPv6 string
	Created                time.Time
	Metadata               map[string]string
	Ports                  []OpenStackPort

	flavorName string // as it was when the server was created
}

// OpenStackPort is a port of Neutron. It is active unless it is Down or its server is shut off.
type OpenStackPort struct {
	// Network is a name. The network's ID is that with "id-" before it.
	Network    string
	FixedIPs   []string
	FloatingIP string
	Down       bool
	// Subports make the port a trunk's parent. Nova does not show them.
	Subports []OpenStackPort
}

// OpenStackAPI is a mock of Keystone v3, Nova and Neutron, behind one handler. Its auth-url is
// its URL with "/identity/v3".
type OpenStackAPI struct {
	http.Handler
	Keystone, Nova, Neutron *Service

	// mu is also the lock of the three services, and guards the fields below.
	mu       sync.Mutex
	secret   string
	tokens   map[string]time.Time // when each expires
	servers  []OpenStackServer
	created  int
	pageSize int
	records  int
	flavors  map[string]string // each name, by ID
	// microversion is the minor number of the newest that Nova has.
	microversion int
}

// OpenStack returns a mock without servers, whose pages hold 1,000 items.
func OpenStack() *OpenStackAPI {
	api := &OpenStackAPI{
		secret:   Token,
		tokens:   map[string]time.Time{},
		pageSize: 1000,
		// The last name is no label value.
		flavors:      map[string]string{"1": "m1.small", "2": "m1.medium", "3": "m1.large", "4": "8 vCPU (GPU)"},
		microversion: 96,
	}
	api.Keystone = api.newKeystone()
	api.Nova = api.newNova()
	api.Neutron = api.newNeutron()

	mux := http.NewServeMux()
	mux.Handle("/identity/", api.Keystone)
	mux.Handle("/compute/", api.Nova)
	mux.Handle("/network/", api.Neutron)
	api.Handler = mux
	return api
}

// Add creates a server, and returns its ID.
func (a *OpenStackAPI) Add(s OpenStackServer) string {
	a.mu.Lock()
	defer a.mu.Unlock()

	a.created++
	s.ID = cmp.Or(s.ID, uuid(a.created))
	s.Status = cmp.Or(s.Status, "ACTIVE")
	s.Flavor = cmp.Or(s.Flavor, "1")
	s.flavorName = a.flavors[s.Flavor]
	s.Created = cmp.Or(s.Created, time.Now())
	s.Zone = cmp.Or(s.Zone, "nova")
	if s.Ports == nil {
		ip := fmt.Sprintf("10.0.%d.%d", a.created/256, a.created%256)
		s.Ports = []OpenStackPort{{Network: "private", FixedIPs: []string{ip}}}
	}
	a.servers = append(a.servers, s)
	return s.ID
}

// Stop powers a server off.
func (a *OpenStackAPI) Stop(id string) error {
	return a.change(id, func(at int) { a.servers[at].Status = "SHUTOFF" })
}

// SetPorts replaces a server's ports.
func (a *OpenStackAPI) SetPorts(id string, ports ...OpenStackPort) error {
	return a.change(id, func(at int) { a.servers[at].Ports = ports })
}

// Delete destroys a server and its ports.
func (a *OpenStackAPI) Delete(id string) error {
	return a.change(id, func(at int) { a.servers = slices.Delete(a.servers, at, at+1) })
}

// SetPageSize sets the most servers or ports in a page.
func (a *OpenStackAPI) SetPageSize(size int) { a.Nova.set(func() { a.pageSize = size }) }

// ServerRecords returns how many servers Nova has sent so far, alone or in pages.
func (a *OpenStackAPI) ServerRecords() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.records
}

func (a *OpenStackAPI) change(id string, change func(at int)) error {
	a.mu.Lock()
	defer a.mu.Unlock()

	at := a.index(id)
	if at < 0 {
		return fmt.Errorf("the mock has no server %s", id)
	}
	change(at)
	return nil
}

func (a *OpenStackAPI) index(id string) int {
	return slices.IndexFunc(a.servers, func(s OpenStackServer) bool { return s.ID == id })
}

// Harness returns a harness over this mock, and makes its pages small. It breaks Nova.
func (a *OpenStackAPI) Harness(ids *providerid.Codec) backendtest.Harness {
	const pageSize = 5
	a.SetPageSize(pageSize)

	return backendtest.Harness{
		Create: func(_ context.Context, name string) (providerid.ID, error) {
			return ids.ID(a.Add(OpenStackServer{Name: name})), nil
		},
		Delete: func(_ context.Context, id providerid.ID) error { return a.Delete(id.Value()) },
		Stop:   func(_ context.Context, id providerid.ID) error { return a.Stop(id.Value()) },
		Start: func(_ context.Context, id providerid.ID) error {
			return a.change(id.Value(), func(at int) { a.servers[at].Status = "ACTIVE" })
		},
		Break:        a.Nova.Break,
		Hang:         a.Nova.hang,
		MissingID:    ids.ID(uuid(999_999)),
		Capabilities: instances.Capabilities{ServerLister: true},
		Throttles:    true,
		PageSize:     pageSize,
		Secret:       Token,
	}
}

// markedPage serves the parameters limit and marker. A full page links to the next, even if that
// is empty. It returns false for a marker that is no item's ID.
func markedPage[T any](r *http.Request, all []T, most int, idOf func(T) string) (page []T, links []object, ok bool) {
	query := r.URL.Query()
	if marker := query.Get("marker"); marker != "" {
		at := slices.IndexFunc(all, func(item T) bool { return idOf(item) == marker })
		if at < 0 {
			return nil, nil, false
		}
		all = all[at+1:]
	}

	limit, _ := strconv.Atoi(query.Get("limit"))
	limit = min(cmp.Or(max(limit, 0), most), most)
	if len(all) < limit {
		return all, nil, true
	}

	query.Set("marker", idOf(all[limit-1]))
	next := object{"rel": "next", "href": origin(r) + r.URL.Path + "?" + query.Encode()}
	return all[:limit], []object{next}, true
}

func origin(r *http.Request) string {
	if r.TLS != nil {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// refusal sets the headers of an error reply, and returns its message.
func refusal(w http.ResponseWriter, r *http.Request, status int) string {
	if status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "60")
	}
	return http.StatusText(status) + ": " + r.Header.Get("X-Auth-Token")
}
