package backendtest

// This file has what the rules share: creating servers, waiting and comparing.

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// A suite is one rule's view of the backend.
type suite[S any] struct {
	ctx     context.Context
	backend instances.Backend[S]
	ids     *providerid.Codec
	harness Harness
	name    string          // no server has it when the rule starts
	created []providerid.ID // to delete when the rule ends
}

// A machine is a server that the harness created.
type machine struct {
	id   providerid.ID
	name string
	// node is the Node that its kubelet would register. The backend gets only copies.
	node *v1.Node
}

// joiningNode returns the machine's Node before it is initialized.
func (m machine) joiningNode() *v1.Node { return m.node.DeepCopy() }

// boundNode returns the machine's Node with its provider ID.
func (m machine) boundNode() *v1.Node {
	node := m.node.DeepCopy()
	node.Spec.ProviderID = m.id.String()
	return node
}

func plainNode(name string) *v1.Node {
	return &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func (s *suite[S]) run(check func(*suite[S]) error) (err error) {
	defer recoverInto(&err)
	return check(s)
}

func (s *suite[S]) adapter() *instances.Instances[S] {
	adapter, _ := instances.New(s.backend, s.ids, s.harness.Options) // Run has checked the arguments
	return adapter
}

// fatal ends a wait at once: what it reports must never be seen, even briefly.
type fatal struct{ error }

// eventually repeats a check until it passes, or the harness's Patience has run out.
func (s *suite[S]) eventually(check func() error) error {
	deadline := time.Now().Add(s.harness.Patience)
	for {
		err := check()
		if err == nil || errors.As(err, &fatal{}) {
			return err
		}
		if !time.Now().Before(deadline) || s.ctx.Err() != nil {
			return err
		}
		time.Sleep(min(s.harness.Patience/10, 2*time.Second))
	}
}

// create returns once the server is running.
func (s *suite[S]) create(name string) (machine, error) {
	machines, err := s.createAll(name)
	if err != nil {
		return machine{}, err
	}
	return machines[0], nil
}

// createAll starts every server before it waits for any, as a real cloud takes a while for each.
func (s *suite[S]) createAll(names ...string) ([]machine, error) {
	ids := make([]providerid.ID, len(names))
	for i, name := range names {
		id, err := s.harness.Create(s.ctx, name)
		if errors.Is(err, errors.ErrUnsupported) {
			return nil, notChecked(fmt.Sprintf("the cloud refuses the name %q", name))
		}
		if err := errors.Join(err, id.Err()); err != nil {
			return nil, fmt.Errorf("the harness could not create %q: %w", name, err)
		}
		ids[i] = id
		s.created = append(s.created, id)
	}

	machines := make([]machine, len(names))
	for i, id := range ids {
		m, err := s.awaitMachine(id, names[i])
		if err != nil {
			return nil, err
		}
		machines[i] = m
	}
	return machines, nil
}

// awaitMachine waits until a new server runs, and asks the harness for its name and its Node.
func (s *suite[S]) awaitMachine(id providerid.ID, name string) (machine, error) {
	if err := s.awaitRunning(id); err != nil {
		return machine{}, err
	}
	if s.harness.Name != nil {
		var err error
		if name, err = s.harness.Name(s.ctx, id); err != nil {
			return machine{}, fmt.Errorf("the harness could not read the name of %s: %w", id, err)
		}
		if name == "" {
			return machine{}, fmt.Errorf("the harness's Name is empty for %s; return a name or an error", id)
		}
	}
	if s.harness.Node == nil {
		return machine{id: id, name: name, node: plainNode(name)}, nil
	}

	node, err := s.harness.Node(s.ctx, name, id)
	if err != nil {
		return machine{}, fmt.Errorf("the harness could not make the Node of %s: %w", id, err)
	}
	if node == nil {
		return machine{}, fmt.Errorf("the harness's Node returned nil for %s; return a Node or an error", id)
	}
	return machine{id: id, name: name, node: node.DeepCopy()}, nil
}

func (s *suite[S]) awaitRunning(id providerid.ID) error {
	return s.eventually(func() error {
		server, err := s.find(id)
		if err != nil {
			return fmt.Errorf("LookupByID(%s): %w", id, err)
		}

		state, err := s.state(server)
		if err != nil || state != mapper.StateRunning {
			return errors.Join(err, fmt.Errorf("server %s is %s, and should be running", id, state))
		}
		return nil
	})
}

func (s *suite[S]) cleanUp() error {
	var errs []error
	for _, id := range s.created {
		errs = append(errs, s.harness.Delete(context.WithoutCancel(s.ctx), id))
	}
	return errors.Join(errs...)
}

func (s *suite[S]) redact(err error) string {
	if s.harness.Secret == "" {
		return err.Error()
	}
	return strings.ReplaceAll(err.Error(), s.harness.Secret, "[secret]")
}

// differs ignores order, which the adapter does not rely on an API for.
func differs[T any](what string, want, got T) error {
	diff := cmp.Diff(want, got,
		cmpopts.EquateEmpty(),
		cmpopts.EquateComparable(netip.Addr{}),
		cmpopts.SortSlices(strings.Compare),
		cmpopts.SortSlices(netip.Addr.Compare),
		cmpopts.SortSlices(func(a, b v1.NodeAddress) bool {
			return string(a.Type)+a.Address < string(b.Type)+b.Address
		}),
	)
	if diff != "" {
		return fmt.Errorf("%s (-want +got):\n%s", what, diff)
	}
	return nil
}

// orNone makes a nil error printable.
func orNone(err error) error {
	if err == nil {
		return errors.New("no error")
	}
	return err
}
