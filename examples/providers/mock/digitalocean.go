package mock

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// DigitalOcean starts a mock of DigitalOcean's droplets API, in the region fra1. Its name filter
// omits GPU droplets, which is the worse of the two possibilities.
func DigitalOcean(t testing.TB) *API {
	refuse := func(w http.ResponseWriter, r *http.Request, status int) {
		if status == http.StatusTooManyRequests {
			w.Header().Set("ratelimit-limit", "5000")
			w.Header().Set("ratelimit-remaining", "0")
			w.Header().Set("ratelimit-reset", strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10))
		}
		text := http.StatusText(status)
		reply(w, status, object{
			"id":      strings.ReplaceAll(strings.ToLower(text), " ", "_"),
			"message": text + ": " + r.Header.Get("Authorization"),
		})
	}
	return start(t, dialect{
		id:         func(n int) string { return strconv.Itoa(4000 + n) },
		running:    "active",
		stopped:    "off",
		authorized: bearer,
		refuse:     refuse,
		routes: func(a *API, mux *http.ServeMux) {
			mux.HandleFunc("GET /v2/droplets", func(w http.ResponseWriter, r *http.Request) {
				name, tag, kind := r.FormValue("name"), r.FormValue("tag_name"), r.FormValue("type")
				if tag != "" && name+kind != "" {
					refuse(w, r, http.StatusBadRequest)
					return
				}
				all := a.where(func(m Machine) bool {
					return m.GPU == (kind == "gpus") &&
						(name == "" || strings.EqualFold(name, m.Name)) &&
						(tag == "" || slices.Contains(flatTags(m, ":"), tag))
				})
				page, number, last := a.numberedPage(r, all, 20, 200)
				link := func(n int) string { return "http://" + r.Host + pageURL(r, n) }
				pages := object{}
				if number > 1 {
					pages["first"], pages["prev"] = link(1), link(number-1)
				}
				if number < last {
					pages["next"], pages["last"] = link(number+1), link(last)
				}
				reply(w, http.StatusOK, object{
					"droplets": each(page, droplet),
					"links":    object{"pages": pages},
					"meta":     object{"total": len(all)},
				})
			})
			mux.HandleFunc("GET /v2/droplets/{id}", func(w http.ResponseWriter, r *http.Request) {
				if i := a.index(r.PathValue("id")); i >= 0 {
					reply(w, http.StatusOK, object{"droplet": droplet(a.machines[i])})
					return
				}
				reply(w, http.StatusNotFound, object{
					"id":      "not_found",
					"message": "The resource you requested could not be found.",
				})
			})
		},
	})
}

func droplet(m Machine) object {
	v4, v6 := []object{}, []object{}
	if m.PublicIPv4 != "" {
		v4 = append(v4, object{"ip_address": m.PublicIPv4, "type": "public", "netmask": "255.255.240.0"})
	}
	for _, nic := range m.NICs {
		v4 = append(v4, object{"ip_address": nic.IPv4[0], "type": "private", "netmask": "255.255.0.0"})
	}
	if m.PublicIPv6 != "" {
		v6 = append(v6, object{"ip_address": m.PublicIPv6, "type": "public", "netmask": 64})
	}
	return object{
		"id": json.Number(m.ID), "name": m.Name, "status": m.Status, "size_slug": "s-2vcpu-4gb",
		"region": object{"slug": "fra1"}, "tags": flatTags(m, ":"), "networks": object{"v4": v4, "v6": v6},
		"created_at": timestamp(m.Created),
	}
}
