package backendtest

// The rules about what a server's record says.

import (
	"cmp"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
	"github.com/instancekit/instancekit/topology"
)

// A record is all that the library takes from a server.
type record struct {
	Identity mapper.Identity
	State    mapper.State
	Metadata instances.Metadata
}

func (s *suite[S]) record(server S, node *v1.Node) (record, error) {
	return guarded(callLimit, func() (record, error) {
		metadata, err := s.backend.Metadata(s.ctx, node, server)
		return record{s.backend.Identify(server), s.backend.State(server), metadata}, err
	})
}

func (s *suite[S]) recordByID(id providerid.ID, node *v1.Node) (record, error) {
	server, err := s.find(id)
	if err != nil {
		return record{}, err
	}
	return s.record(server, node)
}

// visible checks that every read shows the machine, and shows the same.
func (s *suite[S]) visible(m machine) error {
	return s.eventually(func() error {
		var first *record
		return s.eachView(m, func(server S) error {
			got, err := s.record(server, m.joiningNode())
			if err != nil {
				return err
			}

			if first == nil {
				first = &got
				return nil
			}
			// The library reads a server directly if another read lacks its system UUID.
			got.Identity.SystemUUID = cmp.Or(got.Identity.SystemUUID, first.Identity.SystemUUID)
			return differs("it shows the server otherwise than the first look-up", *first, got)
		})
	})
}

func (s *suite[S]) agreement() error {
	m, err := s.create(s.name)
	if err != nil {
		return err
	}
	return s.visible(m)
}

func (s *suite[S]) metadata() error {
	m, err := s.create(s.name)
	if err != nil {
		return err
	}

	// Every call gets the same Node, so that a change to it shows at the end.
	node := m.boundNode()
	var first record
	err = s.eventually(func() (err error) {
		first, err = s.recordByID(m.id, node)
		if err != nil {
			return err
		}
		return s.adapterAccepts(node, first.Metadata)
	})
	if err != nil {
		return err
	}
	if _, dropped := topology.Labels(first.Metadata.Labels); len(dropped) > 0 {
		return fmt.Errorf("the label keys %q are invalid, or reserved for Kubernetes", dropped)
	}

	for range 4 {
		again, err := s.recordByID(m.id, node)
		if err != nil {
			return err
		}
		if err := differs("the next read differs", first, again); err != nil {
			return err
		}
	}
	return differs("the backend changed the Node", m.boundNode(), node)
}

// adapterAccepts checks that the backend's metadata gets through the adapter's validation.
func (s *suite[S]) adapterAccepts(node *v1.Node, raw instances.Metadata) error {
	final, err := s.adapter().InstanceMetadata(s.ctx, node)
	if err != nil {
		return err
	}
	if len(final.NodeAddresses) == 0 && len(raw.Addresses) > 0 {
		return fmt.Errorf("the addresses %v have no usable IP", raw.Addresses)
	}
	return nil
}

func (s *suite[S]) concurrency() error {
	machines, err := s.createAll(s.name+"a", s.name+"b")
	if err != nil {
		return err
	}

	// Half of the readers start with each machine, so that reads of both overlap.
	var group errgroup.Group
	for i := range 8 {
		first, second := machines[i%2], machines[1-i%2]
		group.Go(func() (err error) {
			defer recoverInto(&err)
			return errors.Join(s.visible(first), s.visible(second))
		})
	}
	return group.Wait()
}
