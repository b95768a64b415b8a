package mock

import (
	"cmp"
	"net/http"
)

// RobotUser is the user that [HetznerRobot] accepts.
const RobotUser = "#ws+robot"

// HetznerRobot returns a mock of Hetzner's Robot API. Its endpoint is its URL.
func HetznerRobot() *HetznerAPI {
	passwordOf := func(r *http.Request) string {
		user, password, _ := r.BasicAuth()
		if user != RobotUser {
			return ""
		}
		return password
	}
	defaults := HetznerServer{Status: "running", Type: "AX41-NVMe", Location: "HEL1-DC2"}
	api := newHetznerAPI(defaults, "shut off", passwordOf, refuseRobot)

	api.mux.HandleFunc("GET /server", func(w http.ResponseWriter, r *http.Request) {
		if len(api.servers) == 0 {
			refuseRobot(w, r, http.StatusNotFound)
			return
		}

		var all []object
		for _, s := range api.servers {
			all = append(all, robotServer(s))
		}
		reply(w, http.StatusOK, all)
	})

	one := func(wire func(HetznerServer) object) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			at := api.index(r.PathValue("number"))
			if at < 0 {
				refuseRobot(w, r, http.StatusNotFound)
				return
			}
			reply(w, http.StatusOK, wire(api.servers[at]))
		}
	}
	api.mux.HandleFunc("GET /server/{number}", one(robotServer))
	api.mux.HandleFunc("GET /reset/{number}", one(func(s HetznerServer) object {
		return object{"reset": object{"server_number": s.ID, "operating_status": s.Status}}
	}))
	return api
}

func refuseRobot(w http.ResponseWriter, r *http.Request, status int) {
	codes := map[int]string{
		http.StatusUnauthorized:    "UNAUTHORIZED",
		http.StatusForbidden:       "FORBIDDEN",
		http.StatusNotFound:        "SERVER_NOT_FOUND",
		http.StatusTooManyRequests: "RATE_LIMIT_EXCEEDED",
	}
	code := cmp.Or(codes[status], "INTERNAL_ERROR")
	if status == http.StatusTooManyRequests {
		status = http.StatusForbidden
	}

	_, password, _ := r.BasicAuth()
	message := http.StatusText(status) + ": " + password + ", " + r.Header.Get("Authorization")
	reply(w, status, object{"error": object{"status": status, "code": code, "message": message}})
}

func robotServer(s HetznerServer) object {
	return object{"server": object{
		"server_number":   s.ID,
		"server_name":     s.Name,
		"server_ip":       orNull(s.IPv4),
		"server_ipv6_net": orNull(s.IPv6),
		"product":         s.Type,
		"dc":              s.Location,
	}}
}
