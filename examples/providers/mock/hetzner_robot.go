package mock

import (
	"cmp"
	"net/http"
	"time"
)

// RobotUser is the user that [HetznerRobot] accepts.
const RobotUser = "#ws+robot"

// RobotNoReset is the status of a server that has no reset.
const RobotNoReset = "RESET_NOT_AVAILABLE"

// HetznerRobot returns a mock of Hetzner's Robot API, with its lock-out. Its endpoint is its URL.
// A server whose status is [RobotNoReset] does not tell its power state.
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
	api.authorized = func(r *http.Request) bool { return api.limits.logIn(passwordOf(r) == api.secret) }

	api.mux.HandleFunc("GET /server", api.limits.rationed(func(w http.ResponseWriter, r *http.Request) {
		if len(api.servers) == 0 {
			refuseRobot(w, r, http.StatusNotFound)
			return
		}

		var all []object
		for _, s := range api.servers {
			all = append(all, robotServer(s))
		}
		reply(w, http.StatusOK, all)
	}))

	one := func(serve func(http.ResponseWriter, HetznerServer)) http.HandlerFunc {
		return api.limits.rationed(func(w http.ResponseWriter, r *http.Request) {
			at := api.index(r.PathValue("number"))
			if at < 0 {
				refuseRobot(w, r, http.StatusNotFound)
				return
			}
			serve(w, api.servers[at])
		})
	}
	api.mux.HandleFunc("GET /server/{number}", one(func(w http.ResponseWriter, s HetznerServer) {
		reply(w, http.StatusOK, robotServer(s))
	}))
	api.mux.HandleFunc("GET /reset/{number}", one(func(w http.ResponseWriter, s HetznerServer) {
		if s.Status == RobotNoReset {
			reply(w, http.StatusNotFound, object{"error": object{"status": http.StatusNotFound, "code": RobotNoReset}})
			return
		}
		reply(w, http.StatusOK, object{"reset": object{"server_number": s.ID, "operating_status": s.Status}})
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
	fault := object{"code": cmp.Or(codes[status], "INTERNAL_ERROR")}
	if status == http.StatusTooManyRequests {
		status = http.StatusForbidden
		fault["max_request"] = RobotQuotas[r.Pattern]
		fault["interval"] = time.Hour.Seconds()
	}

	_, password, _ := r.BasicAuth()
	fault["status"] = status
	fault["message"] = http.StatusText(status) + ": " + password + ", " + r.Header.Get("Authorization")
	reply(w, status, object{"error": fault})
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
