package hetzner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/restapi"
	"github.com/instancekit/instancekit/providerid"
)

var robotIDs = providerid.MustCompile(providerid.Spec{
	Format: "hrobot://{id:int}",
	Accept: []string{"hcloud://bm-{id}"},
})

// Some models cannot tell their power state, and say "not supported".
var robotStates = map[string]mapper.State{"running": mapper.StateRunning, "shut off": mapper.StateStopped}

// errNoReset is the answer for a server that cannot be reset, and so has no power state to read.
var errNoReset = errors.New("the server has no reset")

var notInLabelValue = regexp.MustCompile(`[^\w.-]`)

type robotServer struct {
	Number      int    `json:"server_number"`
	Name        string `json:"server_name"`
	IPv4        string `json:"server_ip"`
	IPv6Network string `json:"server_ipv6_net"`
	Product     string `json:"product"`
	DataCentre  string `json:"dc"`
}

type robot struct {
	client          *http.Client
	endpoint        string
	user, password  *restapi.Secret
	login           *restapi.Login
	rateLimitWait   time.Duration
	family          addressFamily
	keepInternalIPs bool
}

func (r robot) LookupByID(ctx context.Context, id providerid.ID) (robotServer, error) {
	reply, err := robotGet[struct{ Server robotServer }](ctx, r, "/server/"+id.Value())
	return reply.Server, err
}

func (robot) LookupByName(context.Context, mapper.Query) ([]robotServer, error) {
	return nil, errors.ErrUnsupported
}

func (r robot) List(ctx context.Context, _ mapper.ListOptions) ([]robotServer, string, error) {
	reply, err := robotGet[[]struct{ Server robotServer }](ctx, r, "/server")
	if errors.Is(err, mapper.ErrNotFound) { // The account has no servers.
		return nil, "", nil
	}

	var servers []robotServer
	for _, item := range reply {
		servers = append(servers, item.Server)
	}
	return servers, "", err
}

func (r robot) PowerState(ctx context.Context, s robotServer) (mapper.State, error) {
	reply, err := robotGet[struct {
		Reset struct {
			Status string `json:"operating_status"`
		}
	}](ctx, r, "/reset/"+strconv.Itoa(s.Number))
	if errors.Is(err, errNoReset) {
		return mapper.StateUnknown, nil
	}
	return robotStates[reply.Reset.Status], err
}

// Replaced goes by the name, because a machine keeps its number when it is set up as another node.
func (robot) Replaced(node *v1.Node, s robotServer) bool { return s.Name != node.Name }

func (robot) State(robotServer) mapper.State { return mapper.StateUnknown }

func (robot) Identify(s robotServer) mapper.Identity {
	ips := mapper.ParseIPs(s.IPv4, firstHost(s.IPv6Network))
	return mapper.Identity{ID: robotIDs.ID(strconv.Itoa(s.Number)), Name: s.Name, IPs: ips}
}

func (r robot) Metadata(_ context.Context, node *v1.Node, s robotServer) (instances.Metadata, error) {
	m := instances.Metadata{
		Type:      notInLabelValue.ReplaceAllString(strings.ReplaceAll(s.Product, " ", "-"), ""),
		Zone:      strings.ToLower(s.DataCentre),
		Addresses: []v1.NodeAddress{{Type: v1.NodeHostName, Address: s.Name}},
		Labels:    map[string]string{providedBy: "robot"},
	}
	m.Region, _, _ = strings.Cut(m.Zone, "-")

	if r.family.ipv6 {
		m.Addresses = append(m.Addresses, externalIP(firstHost(s.IPv6Network)))
	}
	if r.family.ipv4 {
		m.Addresses = append(m.Addresses, externalIP(s.IPv4))
	}

	// Robot does not know a server's IPs on a vSwitch, so those that the kubelet gave are kept.
	for _, address := range node.Status.Addresses {
		internal := address.Type == v1.NodeInternalIP && !slices.Contains(m.Addresses, externalIP(address.Address))
		if r.keepInternalIPs && internal && r.family.has(address.Address) {
			m.Addresses = append(m.Addresses, address)
		}
	}
	return m, nil
}

// robotGet is not restapi.Get, because Robot takes basic auth, and says in the body what a status means.
// Every request is a login, and three that fail get the CCM's address blocked.
func robotGet[T any](ctx context.Context, r robot, path string) (reply T, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.endpoint+path, nil)
	if err != nil {
		return reply, err
	}

	err = r.login.Do(ctx, func() error {
		request.SetBasicAuth(r.user.Value(), r.password.Value())
		response, err := r.client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()

		if response.StatusCode != http.StatusOK {
			return r.failure(path, response)
		}
		return json.NewDecoder(response.Body).Decode(&reply)
	})
	return reply, err
}

// A robotFault is the body of an error. A used-up quota allows MaxRequests in Interval seconds.
type robotFault struct {
	Code        string
	MaxRequests int `json:"max_request"`
	Interval    int
}

// refillTime is how long the quota takes to allow one more request, on average. Robot sends no
// Retry-After, and without a wait the adapter would ask many times a second for up to an hour.
func (f robotFault) refillTime() time.Duration {
	if f.MaxRequests <= 0 {
		return 0
	}
	return time.Duration(f.Interval) * time.Second / time.Duration(f.MaxRequests)
}

func (r robot) failure(path string, response *http.Response) error {
	var body struct{ Error robotFault }
	_ = json.NewDecoder(response.Body).Decode(&body) // A proxy's page leaves the code empty.
	err := fmt.Errorf("GET %s: %s %s", r.endpoint+path, response.Status, body.Error.Code)

	switch {
	case body.Error.Code == "RATE_LIMIT_EXCEEDED":
		return mapper.Throttled(err, cmp.Or(r.rateLimitWait, body.Error.refillTime()))
	case body.Error.Code == "RESET_NOT_AVAILABLE":
		return errNoReset
	case response.StatusCode == http.StatusNotFound && body.Error.Code != "SERVER_NOT_FOUND":
		// Without its headers, this 404 does not pass for absence.
		return r.password.Classify(&http.Response{StatusCode: http.StatusNotFound}, err)
	default:
		return r.password.Classify(response, err)
	}
}
