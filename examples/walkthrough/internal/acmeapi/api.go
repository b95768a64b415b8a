// Package acmeapi is the made-up cloud of the walk-through: two regions, whose servers never change.
package acmeapi

import (
	"encoding/json"
	"net/http"
)

// Token is the only credential that the API accepts.
const Token = "secret"

type server struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Status string `json:"status"`
	Size   string `json:"size"`
	Zone   string `json:"zone"`
	ip     string
}

type port struct {
	IP string `json:"ip"`
}

type problem struct {
	Error string `json:"error"`
}

var regions = map[string][]server{
	"north": {{ID: "1", Name: "worker-1", Status: "on", Size: "small", Zone: "north-a", ip: "192.0.2.10"}},
	"south": {{ID: "1", Name: "worker-2", Status: "off", Size: "large", Zone: "south-b", ip: "192.0.2.11"}},
}

// Handler serves the API.
func Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{region}/servers", func(w http.ResponseWriter, r *http.Request) {
		name := r.URL.Query().Get("name")
		found := []server{}
		for _, s := range regions[r.PathValue("region")] {
			if name == "" || name == s.Name {
				found = append(found, s)
			}
		}
		reply(w, http.StatusOK, found)
	})
	mux.HandleFunc("GET /{region}/servers/{id}", about(func(s server) server { return s }))
	mux.HandleFunc("GET /{region}/servers/{id}/ports", about(func(s server) []port { return []port{{s.ip}} }))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+Token {
			reply(w, http.StatusUnauthorized, problem{"not authorized"})
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// about answers with a view of the server that the path names.
func about[T any](view func(server) T) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, s := range regions[r.PathValue("region")] {
			if s.ID == r.PathValue("id") {
				reply(w, http.StatusOK, view(s))
				return
			}
		}
		reply(w, http.StatusNotFound, problem{"no such server"})
	}
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}
