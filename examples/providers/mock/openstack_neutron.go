package mock

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// A neutronPort is a port with what Neutron adds to it. A subport has no device.
type neutronPort struct {
	OpenStackPort
	id, device string
}

func (a *OpenStackAPI) newNeutron() *Service {
	neutron := newService(&a.mu, a.hasToken, refuseNeutron)
	neutron.mux.HandleFunc("GET /network/v2.0/ports", a.listPorts)

	neutron.mux.HandleFunc("GET /network/v2.0/networks/{id}", func(w http.ResponseWriter, r *http.Request) {
		id := r.PathValue("id")
		name, ok := strings.CutPrefix(id, "id-")
		if !ok {
			refuseNeutron(w, r, http.StatusNotFound)
			return
		}
		reply(w, http.StatusOK, object{"network": object{"id": id, "name": name}})
	})
	return neutron
}

func refuseNeutron(w http.ResponseWriter, r *http.Request, status int) {
	kind := "HTTP" + strings.ReplaceAll(http.StatusText(status), " ", "")
	reply(w, status, object{"NeutronError": object{"type": kind, "message": refusal(w, r, status)}})
}

func (a *OpenStackAPI) listPorts(w http.ResponseWriter, r *http.Request) {
	id, device := r.FormValue("id"), r.FormValue("device_id")
	all := slices.DeleteFunc(a.ports(), func(p neutronPort) bool {
		return id != "" && p.id != id || device != "" && p.device != device
	})
	page, links, ok := markedPage(r, all, a.pageSize, func(p neutronPort) string { return p.id })
	if !ok {
		refuseNeutron(w, r, http.StatusNotFound)
		return
	}

	ports := []object{}
	for _, port := range page {
		ports = append(ports, port.wire())
	}
	reply(w, http.StatusOK, object{"ports": ports, "ports_links": links})
}

func (a *OpenStackAPI) ports() []neutronPort {
	var all []neutronPort
	for _, server := range a.servers {
		for i, port := range server.Ports {
			port.Down = port.Down || server.Status == "SHUTOFF"
			id := portID(server.ID, i)
			all = append(all, neutronPort{OpenStackPort: port, id: id, device: server.ID})

			for j, subport := range port.Subports {
				all = append(all, neutronPort{OpenStackPort: subport, id: portID(id, j)})
			}
		}
	}
	return all
}

func portID(parent string, index int) string { return fmt.Sprintf("%s-%d", parent, index) }

func (p neutronPort) wire() object {
	status := "ACTIVE"
	if p.Down {
		status = "DOWN"
	}

	ips := []object{}
	for _, ip := range p.FixedIPs {
		ips = append(ips, object{"ip_address": ip})
	}
	port := object{
		"id":         p.id,
		"device_id":  p.device,
		"network_id": "id-" + p.Network,
		"status":     status,
		"fixed_ips":  ips,
	}

	var subports []object
	for i := range p.Subports {
		subports = append(subports, object{"port_id": portID(p.id, i), "segmentation_type": "vlan"})
	}
	if subports != nil {
		port["trunk_details"] = object{"trunk_id": "trunk-" + p.id, "sub_ports": subports}
	}
	return port
}
