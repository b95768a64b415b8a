package backendtest

// This file calls the backend, and survives its panics and hangs.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// callLimit is the adapter's default deadline.
const callLimit = 30 * time.Second

var errNoAnswer = errors.New("the backend did not answer in time")

func recoverInto(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("the backend panicked: %v", value)
	}
}

// guarded survives a call that panics or never returns.
func guarded[T any](limit time.Duration, call func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		var r result
		defer func() { done <- r }()
		defer recoverInto(&r.err)
		r.value, r.err = call()
	}()

	select {
	case r := <-done:
		return r.value, r.err
	case <-time.After(limit):
		var zero T
		return zero, errNoAnswer
	}
}

// A read is one of the backend's ways to see a server. It may turn out to be unsupported.
type read[S any] struct {
	method string
	call   func(context.Context) ([]S, error)
}

func (s *suite[S]) byID(id providerid.ID) read[S] {
	return read[S]{"LookupByID", func(ctx context.Context) ([]S, error) {
		server, err := s.backend.LookupByID(ctx, id)
		return []S{server}, err
	}}
}

func (s *suite[S]) byName(name string, node *v1.Node) read[S] {
	return read[S]{"LookupByName", func(ctx context.Context) ([]S, error) {
		return s.backend.LookupByName(ctx, mapper.Query{Name: name, Node: node})
	}}
}

// list reads a scope, or all servers if that is empty.
func (s *suite[S]) list(scope string) read[S] {
	method := "List"
	if scope != "" {
		method = "List of a scope"
	}
	return read[S]{method, func(ctx context.Context) ([]S, error) {
		lister, ok := s.backend.(mapper.ServerLister[S])
		if !ok {
			return nil, errors.ErrUnsupported
		}
		return mapper.AllPages(func(token string) ([]S, string, error) {
			return lister.List(ctx, mapper.ListOptions{Scope: scope, Token: token})
		})
	}}
}

// reads returns every way to see a machine.
func (s *suite[S]) reads(m machine) []read[S] {
	reads := []read[S]{s.byID(m.id), s.byName(m.name, m.joiningNode()), s.list("")}
	if scope := s.scopeOf(m.id); scope != "" {
		reads = append(reads, s.list(scope))
	}
	return reads
}

func (s *suite[S]) do(r read[S]) ([]S, error) {
	return guarded(callLimit+s.harness.Patience, func() ([]S, error) { return r.call(s.ctx) })
}

// eachRead runs check on the result of every supported way to see a machine.
func (s *suite[S]) eachRead(m machine, check func([]S, error) error) error {
	for _, r := range s.reads(m) {
		servers, err := s.do(r)
		if errors.Is(err, errors.ErrUnsupported) {
			continue
		}
		if err := check(servers, err); err != nil {
			return fmt.Errorf("%s: %w", r.method, err)
		}
	}
	return nil
}

// eachView runs check on the machine's server, as each supported read shows it.
func (s *suite[S]) eachView(m machine, check func(S) error) error {
	return s.eachRead(m, func(servers []S, err error) error {
		if err != nil {
			return err
		}
		server, err := s.pick(servers, m.id)
		if err != nil {
			return err
		}
		return check(server)
	})
}

// find reads by ID as the mapper does: the list stands in for an unsupported look-up.
func (s *suite[S]) find(id providerid.ID) (S, error) {
	var none S
	servers, err := s.do(s.byID(id))
	if errors.Is(err, errors.ErrUnsupported) {
		servers, err = s.do(s.list(s.scopeOf(id)))
		if err == nil && !s.has(servers, id) {
			return none, mapper.ErrNotFound
		}
	}
	if err != nil {
		return none, err
	}
	return s.pick(servers, id)
}

// named reads by name as the mapper does: the list stands in for an unsupported look-up.
func (s *suite[S]) named(name string, node *v1.Node) ([]S, error) {
	servers, err := s.do(s.byName(name, node))
	if errors.Is(err, errors.ErrUnsupported) {
		servers, err = s.do(s.list(""))
	}
	if err != nil {
		return nil, fmt.Errorf("looking up the name %q: %w", name, err)
	}
	return servers, nil
}

// state asks a PowerStateReader too, unless the server's own state settles the matter.
func (s *suite[S]) state(server S) (mapper.State, error) {
	state := s.backend.State(server)
	power, ok := s.backend.(mapper.PowerStateReader[S])
	if !ok || state.Ending() || state.Halted() {
		return state, nil
	}
	return guarded(callLimit, func() (mapper.State, error) { return power.PowerState(s.ctx, server) })
}

func (s *suite[S]) has(servers []S, id providerid.ID) bool {
	_, err := s.pick(servers, id)
	return err == nil
}

// pick returns the server with this ID from an answer.
func (s *suite[S]) pick(servers []S, id providerid.ID) (server S, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("the answer has a server that Identify panics on, probably nil: %v", value)
		}
	}()

	at := slices.IndexFunc(servers, func(server S) bool { return s.backend.Identify(server).ID.Equal(id) })
	if at < 0 {
		return server, fmt.Errorf("no server in the answer, which has %d, is identified as %s", len(servers), id)
	}
	return servers[at], nil
}
