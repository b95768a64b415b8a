package mock

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The one private network that can be looked up in [HetznerCloud].
const (
	HetznerNetworkID   = 4711
	HetznerNetworkName = "cluster"
)

// HetznerCloud returns a mock of Hetzner's Cloud API. Its endpoint is its URL with "/v1".
func HetznerCloud() *HetznerAPI {
	tokenOf := func(r *http.Request) string { return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ") }
	api := newHetznerAPI(HetznerServer{Status: "running", Type: "cx22", Location: "fsn1"}, "off", tokenOf, refuseCloud)

	api.mux.HandleFunc("GET /v1/servers", api.listCloudServers)
	api.mux.HandleFunc("GET /v1/servers/{id}", func(w http.ResponseWriter, r *http.Request) {
		at := api.index(r.PathValue("id"))
		if at < 0 {
			refuseCloud(w, r, http.StatusNotFound)
			return
		}
		reply(w, http.StatusOK, object{"server": cloudServer(api.servers[at])})
	})

	network := object{"id": HetznerNetworkID, "name": HetznerNetworkName, "ip_range": "10.0.0.0/8"}
	api.mux.HandleFunc("GET /v1/networks", func(w http.ResponseWriter, r *http.Request) {
		networks := []object{}
		if name := r.FormValue("name"); name == "" || name == HetznerNetworkName {
			networks = append(networks, network)
		}
		reply(w, http.StatusOK, object{"networks": networks})
	})
	api.mux.HandleFunc("GET /v1/networks/{id}", func(w http.ResponseWriter, r *http.Request) {
		if r.PathValue("id") != strconv.Itoa(HetznerNetworkID) {
			refuseCloud(w, r, http.StatusNotFound)
			return
		}
		reply(w, http.StatusOK, object{"network": network})
	})
	return api
}

func refuseCloud(w http.ResponseWriter, r *http.Request, status int) {
	codes := map[int]string{
		http.StatusUnauthorized:    "unauthorized",
		http.StatusForbidden:       "forbidden",
		http.StatusNotFound:        "not_found",
		http.StatusTooManyRequests: "rate_limit_exceeded",
	}
	if status == http.StatusTooManyRequests {
		w.Header().Set("RateLimit-Limit", "3600")
		w.Header().Set("RateLimit-Remaining", "0")
		w.Header().Set("RateLimit-Reset", strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10))
	}

	reply(w, status, object{"error": object{
		"code":    cmp.Or(codes[status], "server_error"),
		"message": http.StatusText(status) + ": " + r.Header.Get("Authorization"),
	}})
}

func (a *HetznerAPI) listCloudServers(w http.ResponseWriter, r *http.Request) {
	all := a.servers
	if name := r.FormValue("name"); name != "" {
		all = slices.DeleteFunc(slices.Clone(all), func(s HetznerServer) bool { return s.Name != name })
	}

	number, _ := strconv.Atoi(r.FormValue("page"))
	number = max(number, 1)
	size, _ := strconv.Atoi(r.FormValue("per_page"))
	size = min(cmp.Or(max(size, 0), 25), a.pageSize)

	page := []object{}
	for _, s := range all[min((number-1)*size, len(all)):min(number*size, len(all))] {
		page = append(page, cloudServer(s))
	}

	last := max((len(all)+size-1)/size, 1)
	next := 0
	if number < last {
		next = number + 1
	}
	reply(w, http.StatusOK, object{"servers": page, "meta": object{"pagination": object{
		"page":          number,
		"per_page":      size,
		"previous_page": orNull(number - 1),
		"next_page":     orNull(next),
		"last_page":     last,
		"total_entries": len(all),
	}}})
}

func cloudServer(s HetznerServer) object {
	public := object{"ipv4": nil, "ipv6": nil}
	if s.IPv4 != "" {
		public["ipv4"] = object{"ip": s.IPv4}
	}
	if s.IPv6 != "" {
		public["ipv6"] = object{"ip": s.IPv6 + "/64"}
	}

	private := []object{}
	for _, network := range slices.Sorted(maps.Keys(s.PrivateIPs)) {
		private = append(private, object{"network": network, "ip": s.PrivateIPs[network]})
	}

	return object{
		"id":          s.ID,
		"name":        s.Name,
		"status":      s.Status,
		"created":     timestamp(s.Created),
		"server_type": object{"name": s.Type},
		"location":    object{"name": s.Location},
		"labels":      s.Labels,
		"public_net":  public,
		"private_net": private,
	}
}
