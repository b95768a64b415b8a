// Package acme is a mock of the walk-through's made-up cloud. It keeps its servers in memory.
package acme

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
)

// Token is the only credential that the API accepts.
const Token = "secret"

type server struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Status string `json:"status"`
	Size   string `json:"size"`
	Zone   string `json:"zone"`
	IP     string `json:"ip"`
}

type problem struct {
	Error string `json:"error"`
}

// Mock serves the API, as a handler or as a transport. Its zero value is a cloud without servers.
type Mock struct {
	mu      sync.Mutex // protects the following fields
	servers []server
	created int
	failure int // an HTTP status, or 0
}

// Create starts a server, and returns its ID. IDs count from 1.
func (m *Mock) Create(name string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.created++
	id := strconv.Itoa(m.created)
	s := server{ID: id, Name: name, Status: "on", Size: "small", Zone: "north-a", IP: "192.0.2." + id}
	m.servers = append(m.servers, s)
	return id
}

// SetStatus turns a server "on" or "off".
func (m *Mock) SetStatus(id, status string) error {
	return m.change(id, func(i int) { m.servers[i].Status = status })
}

// Delete destroys a server.
func (m *Mock) Delete(id string) error {
	return m.change(id, func(i int) { m.servers = slices.Delete(m.servers, i, i+1) })
}

func (m *Mock) change(id string, change func(index int)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	i := slices.IndexFunc(m.servers, func(s server) bool { return s.ID == id })
	if i < 0 {
		return fmt.Errorf("there is no server %q", id)
	}
	change(i)
	return nil
}

// Break answers every request with an HTTP status, until restore is called.
func (m *Mock) Break(status int) (restore func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failure = status
	return func() { m.Break(0) }
}

// find returns the servers that have the ID and the name. An empty one matches all.
func (m *Mock) find(id, name string) []server {
	m.mu.Lock()
	defer m.mu.Unlock()
	found := []server{}
	for _, s := range m.servers {
		if (id == "" || id == s.ID) && (name == "" || name == s.Name) {
			found = append(found, s)
		}
	}
	return found
}

// ServeHTTP serves the API.
func (m *Mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	failure := m.failure
	m.mu.Unlock()
	if r.Header.Get("Authorization") != "Bearer "+Token {
		failure = http.StatusUnauthorized
	}
	if failure != 0 {
		reply(w, failure, problem{http.StatusText(failure)})
		return
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /servers", func(w http.ResponseWriter, r *http.Request) {
		reply(w, http.StatusOK, m.find("", r.URL.Query().Get("name")))
	})
	mux.HandleFunc("GET /servers/{id}", func(w http.ResponseWriter, r *http.Request) {
		if found := m.find(r.PathValue("id"), ""); len(found) > 0 {
			reply(w, http.StatusOK, found[0])
		} else {
			reply(w, http.StatusNotFound, problem{"no such server"})
		}
	})
	mux.ServeHTTP(w, r)
}

// RoundTrip serves the API without a socket, which would stop a test's virtual clock.
func (m *Mock) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	recorder := httptest.NewRecorder()
	m.ServeHTTP(recorder, r)
	return recorder.Result(), nil
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}
