package backendtest

// The rules about what a working API shows.

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
	"github.com/instancekit/instancekit/topology"
)

// differs ignores order, which the adapter does not rely on an API for.
func differs[T any](what string, want, got T) error {
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateComparable(netip.Addr{}),
		cmpopts.SortSlices(strings.Compare), cmpopts.SortSlices(netip.Addr.Compare),
		cmpopts.SortSlices(func(a, b v1.NodeAddress) bool { return string(a.Type)+a.Address < string(b.Type)+b.Address }),
	); diff != "" {
		return fmt.Errorf("%s (-want +got):\n%s", what, diff)
	}
	return nil
}

func (s *suite[S]) capabilities() error {
	return differs("the backend's optional interfaces are not those claimed", s.h.Capabilities, s.adapter().Capabilities())
}

func (s *suite[S]) roundTrip() error {
	ids, err := s.create(s.name)
	if err != nil {
		return err
	}
	return s.eventually(func() error {
		n := node(s.name)
		bound, err := s.adapter().Mapper().ForNode(s.ctx, n)
		if err != nil {
			return err
		}
		n.Spec.ProviderID = bound.ID.String()
		again, err := s.adapter().Mapper().ForNode(s.ctx, n)
		if err != nil {
			return err
		}
		return differs("the IDs by name and by provider ID", []providerid.ID{ids[0], ids[0]}, []providerid.ID{bound.ID, again.ID})
	})
}

func (s *suite[S]) absence() error {
	if _, err := s.find(s.h.MissingID); !errors.Is(err, mapper.ErrNotFound) {
		return fmt.Errorf("LookupByID(%s) must return mapper.ErrNotFound, and gave: %w", s.h.MissingID, orNone(err))
	}
	if _, err := s.named(s.name); err != nil {
		return fmt.Errorf("a name without a server must give an empty slice and no error: %w", err)
	}
	ids, err := s.create(s.name)
	if err != nil {
		return err
	}
	if err := s.h.Delete(s.ctx, ids[0]); err != nil {
		return fmt.Errorf("the harness could not delete %s: %w", ids[0], err)
	}
	s.created = nil
	return s.eventually(func() error {
		server, err := s.find(ids[0])
		if errors.Is(err, mapper.ErrNotFound) {
			return nil
		} else if err == nil && s.backend.State(server) != mapper.StateTerminated {
			return fmt.Errorf("the deleted server %s is %s, and must be terminated or not found", ids[0], s.backend.State(server))
		}
		return err
	})
}

func orNone(err error) error {
	if err == nil {
		return errors.New("no error")
	}
	return err
}

func (s *suite[S]) power() error {
	if s.h.Stop == nil || s.h.Start == nil {
		return notChecked("the harness has no Stop and Start")
	}
	ids, err := s.create(s.name)
	if err != nil {
		return err
	}
	id := ids[0]
	if err := s.h.Stop(s.ctx, id); err != nil {
		return fmt.Errorf("the harness could not stop %s: %w", id, err)
	}
	if err := s.eventually(func() error {
		server, err := s.find(id)
		if errors.Is(err, mapper.ErrNotFound) || err == nil && s.backend.State(server).Ending() {
			return fatal{fmt.Errorf("the stopped server %s passes for deleted; stopped can run again, and terminated never can", id)}
		} else if err != nil {
			return err
		}
		state, err := s.state(server)
		return errors.Join(err, differs("the state after Stop", mapper.StateStopped, state))
	}); err != nil {
		return err
	}
	if err := s.visible(id, s.name); err != nil {
		return fmt.Errorf("while it is stopped: %w", err)
	}
	if err := s.h.Start(s.ctx, id); err != nil {
		return fmt.Errorf("the harness could not start %s: %w", id, err)
	}
	return s.await(id, mapper.StateRunning)
}

// A record is all that the library takes from a server.
type record struct {
	Identity mapper.Identity
	State    mapper.State
	Metadata instances.Metadata
}

func (s *suite[S]) record(servers []S, err error, id providerid.ID, n *v1.Node) (record, error) {
	if err != nil {
		return record{}, err
	}
	server, err := s.pick(servers, id)
	if err != nil {
		return record{}, err
	}
	return guarded(callLimit, func() (record, error) {
		metadata, err := s.backend.Metadata(s.ctx, n, server)
		return record{s.backend.Identify(server), s.backend.State(server), metadata}, err
	})
}

// visible checks that every read shows the server, and shows the same.
func (s *suite[S]) visible(id providerid.ID, name string) error {
	return s.eventually(func() error {
		var first *record
		return s.eachRead(id, name, func(servers []S, err error) error {
			got, err := s.record(servers, err, id, node(name))
			if first == nil || err != nil {
				first = &got
				return err
			}
			return differs("it shows the server otherwise than the first look-up", *first, got)
		})
	})
}

func (s *suite[S]) agreement() error {
	ids, err := s.create(s.name)
	if err != nil {
		return err
	}
	return s.visible(ids[0], s.name)
}

// crowd returns names that fill more than two pages, and that all contain s.name.
func (s *suite[S]) crowd() (names []string) {
	for i := range max(2*s.h.PageSize+1, 3) {
		names = append(names, fmt.Sprint(s.name, i))
	}
	return names
}

func (s *suite[S]) pages() error {
	if !s.adapter().Capabilities().ServerLister {
		return notChecked("the backend is no ServerLister")
	}
	ids, err := s.create(s.crowd()...)
	if err != nil {
		return err
	}
	_, _, list := s.reads(providerid.ID{}, "")
	return s.eventually(func() error {
		servers, err := s.do(list)
		if err != nil {
			return err
		}
		return s.contains("the list", servers, ids...)
	})
}

func (s *suite[S]) contains(what string, servers []S, ids ...providerid.ID) error {
	var want, got []string
	for _, id := range ids {
		if want = append(want, id.String()); s.has(servers, id) {
			got = append(got, id.String())
		}
	}
	return differs(what+" lacks servers", want, got)
}

func (s *suite[S]) findsByName(name string, ids ...providerid.ID) error {
	return s.eventually(func() error {
		servers, err := s.named(name)
		if err != nil {
			return err
		}
		return s.contains(fmt.Sprintf("the look-up of %q", name), servers, ids...)
	})
}

func (s *suite[S]) duplicates() error {
	ids, err := s.create(slices.Repeat([]string{s.name}, max(s.h.PageSize+1, 2))...)
	if err != nil {
		return err
	}
	return s.findsByName(s.name, ids...)
}

func (s *suite[S]) nearMatches() error {
	// The exact one is neither first nor last, nor on a filter's first page.
	names := append(s.crowd(), s.name, "x"+s.name)
	ids, err := s.create(names...)
	if err != nil {
		return err
	}
	want := ids[len(ids)-2]
	return s.eventually(func() error {
		got, err := s.adapter().Mapper().ForNode(s.ctx, node(s.name))
		if err != nil {
			return err
		}
		return differs("the node's server", want, got.ID)
	})
}

func (s *suite[S]) literalNames() error {
	ids, err := s.create(s.name + "a")
	if err != nil {
		return err
	}
	// A backend without a filter returns everything, which is allowed.
	unfiltered, err := s.named(s.name + "b")
	if err != nil {
		return err
	}
	for _, suffix := range []string{"*", "?", ".", "%", "_", "[a]", `\a`, "a&x=y", "a#", "a,b", `a" OR "`} {
		name := s.name + suffix
		servers, err := s.named(name)
		if err != nil {
			return err
		}
		if s.has(servers, ids[0]) && !s.has(unfiltered, ids[0]) {
			return fmt.Errorf("the look-up of %q returned %q; escape the name for the API's filter", name, s.name+"a")
		}
	}
	odd := s.name + `*?\+&%`
	if ids, err = s.create(odd); errors.As(err, new(notChecked)) {
		return nil // no server can have such a name, so the look-ups above were all
	} else if err != nil {
		return err
	}
	return s.findsByName(odd, ids...)
}

func (s *suite[S]) metadata() error {
	ids, err := s.create(s.name)
	if err != nil {
		return err
	}
	n := node(s.name)
	n.Spec.ProviderID = ids[0].String()
	before := n.DeepCopy()
	read := func() (record, error) {
		server, err := s.find(ids[0])
		return s.record([]S{server}, err, ids[0], n)
	}
	var first record
	if err := s.eventually(func() (err error) {
		if first, err = read(); err != nil {
			return err
		}
		final, err := s.adapter().InstanceMetadata(s.ctx, n)
		if err == nil && len(final.NodeAddresses) == 0 && len(first.Metadata.Addresses) > 0 {
			return fmt.Errorf("the addresses %v have no usable IP", first.Metadata.Addresses)
		}
		return err
	}); err != nil {
		return err
	}
	if _, dropped := topology.Labels(first.Metadata.Labels); len(dropped) > 0 {
		return fmt.Errorf("the label keys %q are invalid, or reserved for Kubernetes", dropped)
	}
	for range 4 {
		again, err := read()
		if err != nil {
			return err
		}
		if err := differs("the next read differs", first, again); err != nil {
			return err
		}
	}
	return differs("the backend changed the Node", before, n)
}

func (s *suite[S]) concurrency() error {
	names := []string{s.name + "a", s.name + "b"}
	ids, err := s.create(names...)
	if err != nil {
		return err
	}
	var group errgroup.Group
	for i := range 8 {
		group.Go(func() (err error) {
			defer recoverInto(&err)
			return errors.Join(s.visible(ids[i%2], names[i%2]), s.visible(ids[1-i%2], names[1-i%2]))
		})
	}
	return group.Wait()
}
