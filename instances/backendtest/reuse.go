package backendtest

// The rule for a cloud that gives a destroyed server's ID to another machine.

import (
	"errors"
	"fmt"

	"github.com/instancekit/instancekit/mapper"
)

func (s *suite[S]) reuse() error {
	checker, isChecker := s.backend.(mapper.ReplacementChecker[S])
	switch {
	case s.harness.Reuse == nil && !isChecker:
		return nil // Nothing says that this cloud reuses IDs.
	case s.harness.Reuse == nil:
		return notChecked("the harness has no Reuse")
	case !isChecker:
		return s.reuseShowsInUUID()
	}

	first, err := s.create(s.name + "a")
	if err != nil {
		return err
	}
	if err := s.eventually(func() error { return s.acceptsOwnServer(checker, first) }); err != nil {
		return err
	}

	name := s.name + "b"
	if err := s.harness.Reuse(s.ctx, first.id, name); err != nil {
		return fmt.Errorf("the harness could not reuse %s: %w", first.id, err)
	}
	if err := s.eventually(func() error { return s.rejectsSuccessor(checker, first) }); err != nil {
		return err
	}

	second, err := s.awaitMachine(first.id, name)
	if err != nil {
		return err
	}
	if err := s.eventually(func() error { return s.acceptsOwnServer(checker, second) }); err != nil {
		return fmt.Errorf("after Reuse: %w", err)
	}
	return nil
}

// reuseShowsInUUID is the rule for a backend that has only the system UUID to tell machines apart.
func (s *suite[S]) reuseShowsInUUID() error {
	first, err := s.create(s.name + "a")
	if err != nil {
		return err
	}
	if err := s.harness.Reuse(s.ctx, first.id, s.name+"b"); err != nil {
		return fmt.Errorf("the harness could not reuse %s: %w", first.id, err)
	}

	old := canonicalUUID(first.node.Status.NodeInfo.SystemUUID)
	return s.eventually(func() error {
		successor, err := s.find(first.id)
		if err != nil {
			return fmt.Errorf("after Reuse: LookupByID(%s): %w", first.id, err)
		}
		if uuid := canonicalUUID(s.backend.Identify(successor).SystemUUID); old == "" || uuid == "" || uuid == old {
			return errors.New("the backend is no ReplacementChecker, and no system UUID tells the new machine " +
				"from the old one's Node; give one to both the server and the harness's Node, " +
				"or give the backend a Replaced method")
		}
		return nil
	})
}

// acceptsOwnServer checks the record of every read, since a thin one must not pass for another
// machine.
func (s *suite[S]) acceptsOwnServer(checker mapper.ReplacementChecker[S], m machine) error {
	return s.eachView(m, func(server S) error {
		if checker.Replaced(m.boundNode(), server) {
			return fmt.Errorf("the method Replaced says true of %s and its own Node; in doubt, return false", m.id)
		}
		return nil
	})
}

// rejectsSuccessor checks only the read by ID, since a list may lack what tells two machines apart.
func (s *suite[S]) rejectsSuccessor(checker mapper.ReplacementChecker[S], destroyed machine) error {
	successor, err := s.find(destroyed.id)
	if err != nil {
		return fmt.Errorf("after Reuse: LookupByID(%s): %w", destroyed.id, err)
	}

	if !checker.Replaced(destroyed.boundNode(), successor) {
		return fmt.Errorf("the method Replaced says false of the new machine %s and the old one's Node; "+
			"correct it, or have the harness's Node give what it compares", destroyed.id)
	}
	return nil
}
