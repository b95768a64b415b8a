package mock

import (
	"net/http"
	"slices"
	"strings"
	"testing"
)

// Project is the one project of the Equinix mock.
const Project = "5f0c2d9e-0000-4000-8000-000000000001"

// Equinix starts a mock of Equinix Metal's devices API, in the metro da and the facility da11.
func Equinix(t testing.TB) *API {
	refuse := func(w http.ResponseWriter, r *http.Request, status int) {
		if status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "7")
		}
		reply(w, status, object{"errors": []string{http.StatusText(status), r.Header.Get("X-Auth-Token")}})
	}
	return start(t, dialect{
		base: "/metal/v1", id: uuid, running: "active", stopped: "inactive", refuse: refuse,
		authorized: func(r *http.Request) bool { return r.Header.Get("X-Auth-Token") == Token },
		routes: func(a *API, mux *http.ServeMux) {
			mux.HandleFunc("GET /metal/v1/projects/{project}/devices", func(w http.ResponseWriter, r *http.Request) {
				if r.PathValue("project") != Project {
					refuse(w, r, http.StatusNotFound)
					return
				}
				tag := r.FormValue("tag")
				all := a.where(func(m Machine) bool {
					return strings.Contains(m.Name, r.FormValue("hostname")) &&
						(tag == "" || slices.Contains(flatTags(m, "="), tag))
				})
				page, number, last := a.numberedPage(r, all, 10, 100)
				meta := object{
					"current_page": number,
					"last_page":    last,
					"total":        len(all),
					"self":         object{"href": pageURL(r, number)},
					"next":         nil,
				}
				if number < last {
					meta["next"] = object{"href": pageURL(r, number+1)}
				}
				devices := each(page, func(m Machine) object { return device(r, m) })
				reply(w, http.StatusOK, object{"devices": devices, "meta": meta})
			})
			mux.HandleFunc("GET /metal/v1/devices/{id}", func(w http.ResponseWriter, r *http.Request) {
				switch i := a.index(r.PathValue("id")); {
				case i < 0:
					refuse(w, r, http.StatusNotFound)
				case a.machines[i].Forbidden:
					refuse(w, r, http.StatusForbidden)
				default:
					reply(w, http.StatusOK, device(r, a.machines[i]))
				}
			})
		},
	})
}

func device(r *http.Request, m Machine) object {
	addresses := []object{}
	add := func(ip string, family int, public bool) {
		if ip != "" {
			addresses = append(addresses, object{
				"address":        ip,
				"address_family": family,
				"public":         public,
				"management":     true,
				"cidr":           31,
			})
		}
	}
	add(m.PublicIPv4, 4, true)
	add(m.PublicIPv6, 6, true)
	for _, nic := range m.NICs {
		add(nic.IPv4[0], 4, false)
	}
	d := object{
		"id":           m.ID,
		"hostname":     m.Name,
		"state":        m.Status,
		"created_at":   timestamp(m.Created),
		"tags":         flatTags(m, "="),
		"ip_addresses": addresses,
	}
	for name, nested := range map[string]object{
		"plan":     {"slug": "c3.small.x86"},
		"metro":    {"code": "da"},
		"facility": {"code": "da11"},
	} {
		d[name] = nested
		if !slices.Contains(strings.Split(r.FormValue("include"), ","), name) {
			d[name] = object{"href": "/metal/v1/" + name}
		}
	}
	return d
}
