package backendtest

// The rules about a server's ID and its life cycle.

import (
	"errors"
	"fmt"

	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

func (s *suite[S]) capabilities() error {
	const what = "the backend's optional interfaces are not those claimed"
	return differs(what, s.harness.Capabilities, s.adapter().Capabilities())
}

func (s *suite[S]) roundTrip() error {
	m, err := s.create(s.name)
	if err != nil {
		return err
	}

	return s.eventually(func() error {
		node := m.joiningNode()
		bound, err := s.adapter().Mapper().ForNode(s.ctx, node)
		if err != nil {
			return err
		}

		node.Spec.ProviderID = bound.ID.String()
		again, err := s.adapter().Mapper().ForNode(s.ctx, node)
		if err != nil {
			return err
		}

		want := []providerid.ID{m.id, m.id}
		return differs("the IDs by name and by provider ID", want, []providerid.ID{bound.ID, again.ID})
	})
}

func (s *suite[S]) absence() error {
	missing := s.harness.MissingID
	if _, err := s.find(missing); !errors.Is(err, mapper.ErrNotFound) {
		return fmt.Errorf("LookupByID(%s) must return mapper.ErrNotFound, and gave: %w", missing, orNone(err))
	}
	if _, err := s.named(s.name, plainNode(s.name)); err != nil {
		return fmt.Errorf("a name without a server must give an empty slice and no error: %w", err)
	}

	m, err := s.create(s.name)
	if err != nil {
		return err
	}
	if err := s.harness.Delete(s.ctx, m.id); err != nil {
		return fmt.Errorf("the harness could not delete %s: %w", m.id, err)
	}
	s.created = nil

	return s.eventually(func() error {
		server, err := s.find(m.id)
		if errors.Is(err, mapper.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		if state := s.backend.State(server); state != mapper.StateTerminated {
			return fmt.Errorf("the deleted server %s is %s, and must be terminated or not found", m.id, state)
		}
		return nil
	})
}

func (s *suite[S]) power() error {
	if s.harness.Stop == nil || s.harness.Start == nil {
		return notChecked("the harness has no Stop and Start")
	}
	m, err := s.create(s.name)
	if err != nil {
		return err
	}

	if err := s.stop(m); err != nil {
		return err
	}
	if err := s.visible(m); err != nil {
		return fmt.Errorf("while it is stopped: %w", err)
	}
	return s.start(m)
}

func (s *suite[S]) stop(m machine) error {
	if err := s.harness.Stop(s.ctx, m.id); err != nil {
		return fmt.Errorf("the harness could not stop %s: %w", m.id, err)
	}
	return s.eventually(func() error { return s.isStopped(m.id) })
}

func (s *suite[S]) start(m machine) error {
	if err := s.harness.Start(s.ctx, m.id); err != nil {
		return fmt.Errorf("the harness could not start %s: %w", m.id, err)
	}
	return s.awaitRunning(m.id)
}

func (s *suite[S]) isStopped(id providerid.ID) error {
	server, err := s.find(id)
	if err != nil && !errors.Is(err, mapper.ErrNotFound) {
		return err
	}
	if err != nil || s.backend.State(server).Ending() {
		const rule = "stopped can run again, and terminated never can"
		return fatal{fmt.Errorf("the stopped server %s passes for deleted; %s", id, rule)}
	}

	state, err := s.state(server)
	if err == nil && !state.Halted() {
		return fmt.Errorf("the state after Stop is %s, and must be stopped or suspended", state)
	}
	return err
}
