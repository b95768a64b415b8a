package mock

import (
	"net/http"
	"strings"
	"testing"
)

// Cloudscale starts a mock of cloudscale.ch's servers API, in the zone rma1.
func Cloudscale(t testing.TB) *API {
	refuse := func(w http.ResponseWriter, r *http.Request, status int) {
		reply(w, status, object{"detail": http.StatusText(status) + ": " + r.Header.Get("Authorization")})
	}
	return start(t, dialect{
		base: "/v1", id: uuid, running: "running", stopped: "stopped", authorized: bearer, refuse: refuse,
		routes: func(a *API, mux *http.ServeMux) {
			mux.HandleFunc("GET /v1/servers", func(w http.ResponseWriter, r *http.Request) {
				reply(w, http.StatusOK, each(a.where(func(m Machine) bool {
					for name, values := range r.Form {
						if key, ok := strings.CutPrefix(name, "tag:"); ok && m.Tags[key] != values[0] {
							return false
						}
					}
					return true
				}), cloudscaleServer))
			})
			mux.HandleFunc("GET /v1/servers/{id}", func(w http.ResponseWriter, r *http.Request) {
				if i := a.index(r.PathValue("id")); i >= 0 {
					reply(w, http.StatusOK, cloudscaleServer(a.machines[i]))
					return
				}
				reply(w, http.StatusNotFound, object{"detail": "Not found."})
			})
		},
	})
}

func cloudscaleServer(m Machine) object {
	interfaces := []object{}
	add := func(kind string, ips ...string) {
		var addresses []object
		for _, ip := range ips {
			if strings.Contains(ip, ":") {
				addresses = append(addresses, object{"version": 6, "address": ip, "prefix_length": 64})
			} else if ip != "" {
				addresses = append(addresses, object{"version": 4, "address": ip, "prefix_length": 24})
			}
		}
		if addresses != nil {
			interfaces = append(interfaces, object{"type": kind, "addresses": addresses})
		}
	}
	add("public", m.PublicIPv4, m.PublicIPv6)
	for _, nic := range m.NICs {
		add("private", nic.IPv4...)
	}
	return object{
		"href":       "/v1/servers/" + m.ID,
		"uuid":       m.ID,
		"name":       m.Name,
		"status":     m.Status,
		"created_at": timestamp(m.Created),
		"zone":       object{"slug": "rma1"},
		"flavor":     object{"slug": "flex-4-2"},
		"tags":       m.Tags,
		"interfaces": interfaces,
	}
}
