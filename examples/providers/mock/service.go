package mock

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"
)

// Serve serves a handler on a loopback port until the test ends, and returns its URL.
func Serve(t testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// InMemoryURL is the endpoint to configure with [InMemory].
const InMemoryURL = "http://mock.invalid"

// InMemory is a transport that calls a handler without a socket, as a virtual clock needs.
type InMemory struct{ http.Handler }

// RoundTrip implements [http.RoundTripper].
func (m InMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	m.ServeHTTP(recorder, r.Clone(r.Context()))
	if err := r.Context().Err(); err != nil {
		return nil, err
	}

	response := recorder.Result()
	response.Request = r
	return response, nil
}

// Service is one API of a cloud that has several. Each fails, throttles and counts apart from
// the others. It is safe for concurrent use.
type Service struct {
	mux        *http.ServeMux
	authorized func(*http.Request) bool
	refuse     func(w http.ResponseWriter, r *http.Request, status int)

	// mu is the lock of the whole cloud. It guards the fields below, and is held while a route or
	// one of the functions above runs.
	mu       *sync.Mutex
	status   int
	latency  time.Duration
	requests map[string]int
	arrivals []time.Time
}

func newService(
	mu *sync.Mutex, authorized func(*http.Request) bool, refuse func(http.ResponseWriter, *http.Request, int),
) *Service {
	return &Service{mux: http.NewServeMux(), authorized: authorized, refuse: refuse, mu: mu, requests: map[string]int{}}
}

// ServeHTTP implements [http.Handler].
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, route := s.mux.Handler(r)
	s.mu.Lock()
	s.requests[route]++
	s.arrivals = append(s.arrivals, time.Now())
	latency := s.latency
	s.mu.Unlock()

	select {
	case <-time.After(latency):
	case <-r.Context().Done():
		return
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.status != 0:
		s.refuse(w, r, s.status)
	case !s.authorized(r):
		s.refuse(w, r, http.StatusUnauthorized)
	default:
		s.mux.ServeHTTP(w, r)
	}
}

// Break answers every request with an HTTP status, or the API's equivalent, until restored.
func (s *Service) Break(status int) (restore func()) {
	s.set(func() { s.status = status })
	return func() { s.set(func() { s.status = 0 }) }
}

// SetLatency delays every answer.
func (s *Service) SetLatency(d time.Duration) { s.set(func() { s.latency = d }) }

func (s *Service) hang() (restore func()) {
	s.SetLatency(time.Hour)
	return func() { s.SetLatency(0) }
}

// Requests returns the number of requests so far for each route, such as "GET /server/{number}".
func (s *Service) Requests() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.requests)
}

// Arrivals returns the time of each request so far, refused ones included.
func (s *Service) Arrivals() []time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.arrivals)
}

func (s *Service) set(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}
