package backendtest

// The means that the rules share: creating servers, waiting, and calling the backend safely.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// callLimit is the adapter's default deadline.
const callLimit = 30 * time.Second

// A suite is one rule's view of the backend.
type suite[S any] struct {
	ctx     context.Context
	backend instances.Backend[S]
	ids     *providerid.Codec
	h       Harness
	name    string // no server has it yet
	created []providerid.ID
}

// fatal ends a wait at once: what it reports must never be seen, even briefly.
type fatal struct{ error }

func (s *suite[S]) run(check func(*suite[S]) error) (err error) {
	defer recoverInto(&err)
	return check(s)
}

func recoverInto(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("the backend panicked: %v", value)
	}
}

var errNoAnswer = errors.New("the backend did not answer in time")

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

func (s *suite[S]) eventually(check func() error) error {
	for deadline := time.Now().Add(s.h.Patience); ; time.Sleep(min(s.h.Patience/10, 2*time.Second)) {
		if err := check(); err == nil || errors.As(err, &fatal{}) || !time.Now().Before(deadline) || s.ctx.Err() != nil {
			return err
		}
	}
}

// create returns once every server is running.
func (s *suite[S]) create(names ...string) (ids []providerid.ID, _ error) {
	for _, name := range names {
		id, err := s.h.Create(s.ctx, name)
		if errors.Is(err, errors.ErrUnsupported) {
			return nil, notChecked(fmt.Sprintf("the cloud refuses the name %q", name))
		} else if err = errors.Join(err, id.Err()); err != nil {
			return nil, fmt.Errorf("the harness could not create %q: %w", name, err)
		}
		ids, s.created = append(ids, id), append(s.created, id)
	}
	for _, id := range ids {
		if err := s.await(id, mapper.StateRunning); err != nil {
			return nil, err
		}
	}
	return ids, nil
}

func (s *suite[S]) await(id providerid.ID, want mapper.State) error {
	return s.eventually(func() error {
		server, err := s.find(id)
		if err != nil {
			return fmt.Errorf("LookupByID(%s): %w", id, err)
		}
		if state, err := s.state(server); err != nil || state != want {
			return errors.Join(err, fmt.Errorf("server %s is %s, and should be %s", id, state, want))
		}
		return nil
	})
}

func (s *suite[S]) state(server S) (mapper.State, error) {
	state := s.backend.State(server)
	if power, ok := s.backend.(mapper.PowerStateReader[S]); ok && !state.Ending() && state != mapper.StateStopped {
		return guarded(callLimit, func() (mapper.State, error) { return power.PowerState(s.ctx, server) })
	}
	return state, nil
}

func (s *suite[S]) cleanUp() error {
	var errs []error
	for _, id := range s.created {
		errs = append(errs, s.h.Delete(context.WithoutCancel(s.ctx), id))
	}
	return errors.Join(errs...)
}

func (s *suite[S]) redact(err error) string {
	if s.h.Secret == "" {
		return err.Error()
	}
	return strings.ReplaceAll(err.Error(), s.h.Secret, "[secret]")
}

func node(name string) *v1.Node { return &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}} }

// A read is one of the backend's ways to see a server.
type read[S any] struct {
	method string
	call   func(context.Context) ([]S, error)
}

// reads returns the ways to see one server. Each may turn out to be unsupported.
func (s *suite[S]) reads(id providerid.ID, name string) (byID, byName, list read[S]) {
	byID = read[S]{"LookupByID", func(ctx context.Context) ([]S, error) {
		server, err := s.backend.LookupByID(ctx, id)
		return []S{server}, err
	}}
	byName = read[S]{"LookupByName", func(ctx context.Context) ([]S, error) {
		return s.backend.LookupByName(ctx, mapper.Query{Name: name, Node: node(name)})
	}}
	list = read[S]{"List", func(ctx context.Context) ([]S, error) {
		lister, ok := s.backend.(mapper.ServerLister[S])
		if !ok {
			return nil, errors.ErrUnsupported
		}
		return mapper.AllPages(func(token string) ([]S, string, error) { return lister.List(ctx, mapper.ListOptions{Token: token}) })
	}}
	return byID, byName, list
}

func (s *suite[S]) do(r read[S]) ([]S, error) {
	return guarded(callLimit+s.h.Patience, func() ([]S, error) { return r.call(s.ctx) })
}

// eachRead runs check on the result of every supported way to see a server.
func (s *suite[S]) eachRead(id providerid.ID, name string, check func([]S, error) error) error {
	byID, byName, list := s.reads(id, name)
	for _, r := range []read[S]{byID, byName, list} {
		if servers, err := s.do(r); !errors.Is(err, errors.ErrUnsupported) {
			if err := check(servers, err); err != nil {
				return fmt.Errorf("%s: %w", r.method, err)
			}
		}
	}
	return nil
}

// find and named read as the mapper does: the list stands in for an unsupported look-up.
func (s *suite[S]) find(id providerid.ID) (server S, _ error) {
	byID, _, list := s.reads(id, "")
	servers, err := s.do(byID)
	if errors.Is(err, errors.ErrUnsupported) {
		if servers, err = s.do(list); err == nil && !s.has(servers, id) {
			err = mapper.ErrNotFound
		}
	}
	if err != nil {
		return server, err
	}
	return s.pick(servers, id)
}

func (s *suite[S]) named(name string) ([]S, error) {
	_, byName, list := s.reads(providerid.ID{}, name)
	servers, err := s.do(byName)
	if errors.Is(err, errors.ErrUnsupported) {
		servers, err = s.do(list)
	}
	if err != nil {
		return nil, fmt.Errorf("looking up the name %q: %w", name, err)
	}
	return servers, nil
}

func (s *suite[S]) has(servers []S, id providerid.ID) bool {
	_, err := s.pick(servers, id)
	return err == nil
}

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

func (s *suite[S]) adapter() *instances.Instances[S] {
	adapter, _ := instances.New(s.backend, s.ids, s.h.Options) // Run has checked the arguments
	return adapter
}
