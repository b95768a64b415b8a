package mock

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// SetFlavor creates a flavor, in place of any with that ID. With an empty name it only deletes.
func (a *OpenStackAPI) SetFlavor(id, name string) { a.Nova.set(func() { a.flavors[id] = name }) }

// SetMicroversion makes 2.minor the newest that Nova has.
func (a *OpenStackAPI) SetMicroversion(minor int) { a.Nova.set(func() { a.microversion = minor }) }

// microversion returns the minor number of the microversion that a request asks for.
func microversion(r *http.Request) int {
	minor, _ := strconv.Atoi(strings.TrimPrefix(r.Header.Get("X-OpenStack-Nova-API-Version"), "2."))
	return max(minor, 1)
}

func (a *OpenStackAPI) newNova() *Service {
	nova := newService(&a.mu, a.hasToken, refuseNova)
	handle := func(route string, serve http.HandlerFunc) {
		nova.mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
			if microversion(r) > a.microversion {
				refuseNova(w, r, http.StatusNotAcceptable)
				return
			}
			serve(w, r)
		})
	}

	handle("GET /compute/v2.1/servers/detail", a.listNovaServers)

	handle("GET /compute/v2.1/servers/{id}", func(w http.ResponseWriter, r *http.Request) {
		at := a.index(r.PathValue("id"))
		if at < 0 {
			refuseNova(w, r, http.StatusNotFound)
			return
		}
		a.records++
		reply(w, http.StatusOK, object{"server": novaServer(r, a.servers[at])})
	})

	handle("GET /compute/v2.1/flavors/{id}", func(w http.ResponseWriter, r *http.Request) {
		id := r.PathValue("id")
		name := a.flavors[id]
		if name == "" {
			refuseNova(w, r, http.StatusNotFound)
			return
		}
		reply(w, http.StatusOK, object{"flavor": object{"id": id, "name": name, "swap": ""}})
	})
	return nova
}

func refuseNova(w http.ResponseWriter, r *http.Request, status int) {
	faults := map[int]string{
		http.StatusBadRequest:      "badRequest",
		http.StatusUnauthorized:    "error",
		http.StatusForbidden:       "forbidden",
		http.StatusNotFound:        "itemNotFound",
		http.StatusTooManyRequests: "overLimit",
	}
	fault := cmp.Or(faults[status], "computeFault")
	reply(w, status, object{fault: object{"code": status, "message": refusal(w, r, status)}})
}

func (a *OpenStackAPI) listNovaServers(w http.ResponseWriter, r *http.Request) {
	name, err := regexp.Compile(r.FormValue("name"))
	if err != nil {
		refuseNova(w, r, http.StatusBadRequest)
		return
	}

	all := slices.DeleteFunc(slices.Clone(a.servers), func(s OpenStackServer) bool { return !name.MatchString(s.Name) })
	page, links, ok := markedPage(r, all, a.pageSize, func(s OpenStackServer) string { return s.ID })
	if !ok {
		refuseNova(w, r, http.StatusBadRequest)
		return
	}

	servers := []object{}
	for _, s := range page {
		servers = append(servers, novaServer(r, s))
	}
	a.records += len(servers)
	reply(w, http.StatusOK, object{"servers": servers, "servers_links": links})
}

func novaServer(r *http.Request, s OpenStackServer) object {
	addresses := map[string][]object{}
	add := func(network, ip, kind string) {
		version := 4
		if strings.Contains(ip, ":") {
			version = 6
		}
		addresses[network] = append(addresses[network], object{"addr": ip, "version": version, "OS-EXT-IPS:type": kind})
	}
	for _, port := range s.Ports {
		for _, ip := range port.FixedIPs {
			add(port.Network, ip, "fixed")
		}
		if port.FloatingIP != "" {
			add(port.Network, port.FloatingIP, "floating")
		}
	}

	flavor := object{"id": s.Flavor}
	if microversion(r) >= 47 {
		flavor = object{"original_name": s.flavorName}
	}

	return object{
		"id":         s.ID,
		"name":       s.Name,
		"status":     s.Status,
		"created":    timestamp(s.Created),
		"hostId":     s.HostID,
		"flavor":     flavor,
		"image":      "",
		"accessIPv4": s.AccessIPv4,
		"accessIPv6": s.AccessIPv6,
		"metadata":   s.Metadata,
		"addresses":  addresses,

		"OS-EXT-AZ:availability_zone": s.Zone,
	}
}
