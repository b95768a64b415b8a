package simulation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/mapper"
)

// A method is a kind of call from a controller to the adapter.
type method int

const (
	existsCall   method = iota // by the lifecycle loop
	shutdownCall               // by the lifecycle loop
	joinCall                   // InstanceMetadata, to initialize a Node
	sweepCall                  // InstanceMetadata, to refresh addresses
)

type call struct {
	method     method
	node       string
	start, end time.Duration
	failed     bool
}

// A referee watches the controllers' calls to the adapter. It is all that their goroutines share
// with the world.
//
// It notes an answer that would delete a live machine's Node, and turns it into an error. So both
// runs of a schedule keep the same Nodes, and the plain adapter gains no speed by losing some.
type referee struct {
	clock
	joinCost time.Duration
	joined   sync.Map // by UID

	mu    sync.Mutex
	calls []call // in the order in which they ended
	// live has the machine of each Node that must not be deleted, by the Node's name.
	live map[string]*machine
	// wrongDeletions describes the first for each machine, by its serial.
	wrongDeletions map[int]string
}

var errOverruled = errors.New("the simulation keeps this Node")

func (r *referee) protect(m *machine) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.live[m.name] = m
}

func (r *referee) release(m *machine) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.live[m.name] == m {
		delete(r.live, m.name)
	}
}

// allowsDeletion goes by the name, as the controller's deletion does.
func (r *referee) allowsDeletion(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()

	m := r.live[name]
	if m != nil && r.wrongDeletions[m.serial] == "" {
		r.wrongDeletions[m.serial] = fmt.Sprintf("wrong deletion at %s: the Node of %s", r.now(), m)
		r.trace("WRONG", r.wrongDeletions[m.serial])
	}
	return m == nil
}

func (r *referee) note(kind method, node *v1.Node, start time.Duration, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, call{method: kind, node: node.Name, start: start, end: r.now(), failed: err != nil})
}

// callsAfter returns all calls but the first n.
func (r *referee) callsAfter(n int) []call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.calls[n:]
}

// callsSince counts the calls that have ended since that time.
func (r *referee) callsSince(at time.Duration) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.calls) - sort.Search(len(r.calls), func(i int) bool { return r.calls[i].end >= at })
}

func (r *referee) addTo(o *outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	o.calls = r.calls
	o.wrongDeletions = slices.Sorted(maps.Values(r.wrongDeletions))
}

// refereed is the adapter as the controllers get it.
type refereed struct {
	*referee
	adapter cloudprovider.InstancesV2
}

func (r refereed) SetInformers(factory informers.SharedInformerFactory) {
	if user, ok := r.adapter.(cloudprovider.InformerUser); ok {
		user.SetInformers(factory)
	}
}

func (r refereed) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	start := r.now()
	exists, err := r.adapter.InstanceExists(ctx, node)
	if err == nil && !exists && !r.allowsDeletion(node.Name) {
		err = errOverruled
	}

	r.note(existsCall, node, start, err)
	return exists, err
}

func (r refereed) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	start := r.now()
	shutdown, err := r.adapter.InstanceShutdown(ctx, node)
	r.note(shutdownCall, node, start, err)
	return shutdown, err
}

func (r refereed) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	start := r.now()
	kind := sweepCall
	if mapper.Uninitialized(node) {
		kind = joinCall
		r.spendJoinCost(ctx, node)
	}

	metadata, err := r.adapter.InstanceMetadata(ctx, node)
	r.note(kind, node, start, err)
	return metadata, err
}

// spendJoinCost stands for the node controller's writes, which the fake API server makes at once.
// A Node is written once, however often the controller has to try.
func (r *referee) spendJoinCost(ctx context.Context, node *v1.Node) {
	if _, spent := r.joined.LoadOrStore(node.UID, true); !spent && r.joinCost > 0 {
		select {
		case <-time.After(r.joinCost):
		case <-ctx.Done():
		}
	}
}
