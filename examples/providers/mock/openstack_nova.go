package mock

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// flavorNames has the name of each of Nova's flavors, by ID. The last is no label value.
var flavorNames = map[string]string{"1": "m1.small", "2": "m1.medium", "3": "m1.large", "4": "8 vCPU (GPU)"}

func (a *OpenStackAPI) newNova() *Service {
	nova := newService(&a.mu, a.hasToken, refuseNova)
	nova.mux.HandleFunc("GET /compute/v2.1/servers/detail", a.listNovaServers)

	nova.mux.HandleFunc("GET /compute/v2.1/servers/{id}", func(w http.ResponseWriter, r *http.Request) {
		at := a.index(r.PathValue("id"))
		if at < 0 {
			refuseNova(w, r, http.StatusNotFound)
			return
		}
		a.records++
		reply(w, http.StatusOK, object{"server": novaServer(a.servers[at])})
	})

	nova.mux.HandleFunc("GET /compute/v2.1/flavors/{id}", func(w http.ResponseWriter, r *http.Request) {
		id := r.PathValue("id")
		name, ok := flavorNames[id]
		if !ok {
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
		servers = append(servers, novaServer(s))
	}
	a.records += len(servers)
	reply(w, http.StatusOK, object{"servers": servers, "servers_links": links})
}

func novaServer(s OpenStackServer) object {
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
	if s.FlavorName != "" {
		flavor = object{"original_name": s.FlavorName}
	}

	return object{
		"id":         s.ID,
		"name":       s.Name,
		"status":     s.Status,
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
