package nodesync

// This file gets the answers for labels and provider IDs: from the sweep, or else by reading.
//
// Each answer is applied once, and never after a later one. So the node controller, if it reconciles
// labels too, writes the same values from the same answer, and neither undoes the other's work.

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/mapper"
)

const (
	patchWorkers   = 2
	inspectWorkers = 4
)

// An answer is the metadata for one Node. It does not change once it is stored.
type answer struct {
	metadata *cloudprovider.InstanceMetadata
	// incomplete says that a label which it lacks may still be the server's.
	incomplete bool
	at         time.Time
	// uid and reporting are those of the copy that was asked about.
	uid       types.UID
	reporting bool
	// offered has the labels that the Node lacked when this answer, or an earlier one that was not
	// applied, gave them. If the Node has them now, the node controller has set them.
	offered map[string]string
}

// coverage is a point in the progress of the sweep.
type coverage struct {
	at      time.Time
	answers int // how many the sweep had given by then
}

type labeler struct {
	adapter Adapter
	nodes   corelisters.NodeLister
	writer  writer
	options Options

	patches, inspections queue

	// mu guards every field below. The maps are by Node name.
	mu      sync.Mutex
	pending map[string]*answer  // not applied yet
	covered map[string]coverage // when the sweep last covered the Node, or else when we first saw it
	sweep   coverage            // the latest answer for any Node
}

func newLabeler(adapter Adapter, nodes corelisters.NodeLister, w writer, o Options) *labeler {
	return &labeler{
		adapter:     adapter,
		nodes:       nodes,
		writer:      w,
		options:     o,
		patches:     newWriteQueue(nodes),
		inspections: newQueue(nodes, o.Period, o.Period),
		pending:     map[string]*answer{},
		covered:     map[string]coverage{},
	}
}

func (l *labeler) start(ctx context.Context) {
	context.AfterFunc(ctx, l.adapter.WatchMetadata(l.swept))
	l.patches.start(ctx, patchWorkers, l.patch)
	l.inspections.start(ctx, inspectWorkers, l.inspect)

	go func() {
		ticks := time.Tick(l.options.Period)
		for {
			select {
			case <-ticks:
				l.resync()
			case <-ctx.Done():
				return
			}
		}
	}()
}

func (l *labeler) nodeStored(old, node *v1.Node, isInInitialList bool) {
	l.mu.Lock()
	defer l.mu.Unlock()

	if _, isKnown := l.covered[node.Name]; !isKnown {
		l.covered[node.Name] = coverage{at: time.Now(), answers: l.sweep.answers}
	}
	if l.pending[node.Name] != nil && old != nil && mapper.Uninitialized(old) {
		l.patches.Add(node.Name)
	}

	// A node that joins without the taint does not wait for the next sweep. The first is about to
	// cover those that were there at the start.
	wasBindable := old != nil && old.UID == node.UID && isBindable(old)
	if l.options.ProviderID && isBindable(node) && !wasBindable && !isInInitialList {
		l.inspections.Add(node.Name)
	}
}

func isBindable(node *v1.Node) bool {
	return node.Spec.ProviderID == "" && !mapper.Uninitialized(node) && mapper.Reporting(node)
}

func (l *labeler) nodeDeleted(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()

	// An answer may already be for a successor, as handlers run behind the lister.
	successor, err := l.nodes.Get(name)
	if a := l.pending[name]; a != nil && (err != nil || a.uid != successor.UID) {
		delete(l.pending, name)
	}
	delete(l.covered, name)
}

// swept takes an answer that the node controller is about to get.
func (l *labeler) swept(node *v1.Node, metadata *cloudprovider.InstanceMetadata, incomplete bool) {
	own := *metadata
	own.NodeAddresses = slices.Clone(metadata.NodeAddresses)
	own.AdditionalLabels = maps.Clone(metadata.AdditionalLabels)

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.store(node, &own, incomplete) {
		l.sweep = coverage{at: time.Now(), answers: l.sweep.answers + 1}
		l.covered[node.Name] = l.sweep
	}
}

// store queues an answer, and returns false if its Node is gone. The caller holds mu.
func (l *labeler) store(asked *v1.Node, metadata *cloudprovider.InstanceMetadata, incomplete bool) bool {
	current, err := l.nodes.Get(asked.Name)
	if err != nil || current.UID != asked.UID {
		return false
	}

	a := &answer{
		metadata:   metadata,
		incomplete: incomplete,
		at:         time.Now(),
		uid:        asked.UID,
		reporting:  mapper.Reporting(asked),
		offered:    map[string]string{},
	}
	if earlier := l.pending[asked.Name]; earlier != nil && earlier.uid == a.uid {
		maps.Copy(a.offered, earlier.offered)
	}
	for key, value := range metadata.AdditionalLabels {
		if _, exists := current.Labels[key]; !exists {
			a.offered[key] = value
		}
	}

	l.pending[asked.Name] = a
	l.patches.Add(asked.Name)
	return true
}

// patch applies the Node's pending answer. That of an uninitialized Node waits for its initialization.
func (l *labeler) patch(ctx context.Context, node *v1.Node) error {
	l.mu.Lock()
	a := l.pending[node.Name]
	l.mu.Unlock()
	if a == nil || mapper.Uninitialized(node) {
		return nil
	}

	p, err := patchFor(node, a, l.options)
	if err != nil {
		return err
	}
	if err := l.writer.apply(ctx, p); err != nil {
		return err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending[node.Name] == a {
		delete(l.pending, node.Name)
	}
	return nil
}

// resync queues a read of each Node that the sweep has passed over.
func (l *labeler) resync() {
	nodes, _ := l.nodes.List(labels.Everything()) // An informer's lister does not fail.
	patience := 2 * l.options.Period
	wantsLabels := l.options.InstanceType || l.options.Labels || l.options.Topology

	l.mu.Lock()
	defer l.mu.Unlock()
	sweepHasStopped := time.Since(l.sweep.at) >= patience

	for _, node := range nodes {
		last, isKnown := l.covered[node.Name]
		hasUse := isBindable(node) || wantsLabels && node.Spec.ProviderID != "" && !mapper.Uninitialized(node)

		// A sweep that is only slow gets to every node in the end, and our reads would slow it further.
		wasPassedOver := sweepHasStopped || l.sweep.answers-last.answers >= 2*len(nodes)
		if isKnown && hasUse && wasPassedOver && time.Since(last.at) >= patience {
			l.inspections.Add(node.Name)
		}
	}
}

// inspect reads a node's metadata. A failure is left to the next sweep or resync.
func (l *labeler) inspect(ctx context.Context, node *v1.Node) error {
	l.mu.Lock()
	before := l.covered[node.Name]
	l.mu.Unlock()

	metadata, err := l.adapter.Inspect(ctx, node)
	if err != nil || metadata == nil {
		klog.FromContext(ctx).V(2).Info("No metadata to sync the Node with", "node", klog.KObj(node), "cause", err)
		return nil
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.covered[node.Name].answers == before.answers { // Otherwise the sweep has had a later answer.
		l.store(node, metadata, false)
	}
	return nil
}
