package nodesync

// This file makes every write to a Node, and reports each change as an event, a metric and a log line.

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"
)

// Each is the reason of an event, and a value of the metric's label.
const (
	reasonInstanceType  = "InstanceTypeChanged"
	reasonRegion        = "RegionChanged"
	reasonZone          = "ZoneChanged"
	reasonLabel         = "LabelChanged"
	reasonLabelRemoved  = "LabelRemoved"
	reasonProviderID    = "ProviderIDSet"
	reasonOutOfService  = "OutOfService"
	reasonBackInService = "BackInService"
)

var (
	changesTotal = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "instancekit_node_changes_total",
		Help: "Changes that were made to keep Nodes true to their servers.",
	}, []string{"reason"})

	registerMetrics = sync.OnceFunc(func() {
		legacyregistry.MustRegister(changesTotal)
		// An alert on an increase would miss the first taint if the series began with it.
		changesTotal.WithLabelValues(reasonOutOfService)
	})
)

// A patch is a strategic merge patch of one Node. The API server refuses it if the Node has changed
// since the copy that it was made from, or was replaced.
type patch struct {
	Metadata struct {
		UID             types.UID `json:"uid,omitempty"`
		ResourceVersion string    `json:"resourceVersion"`
		// A nil value removes its key.
		Labels      map[string]*string `json:"labels,omitempty"`
		Annotations map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		ProviderID string `json:"providerID,omitempty"`
		// Taints, unless it is nil, replaces the whole list.
		Taints []v1.Taint `json:"taints,omitzero"`
	} `json:"spec,omitzero"`

	node    *v1.Node
	changes []change
}

type change struct{ reason, message string }

func newPatch(node *v1.Node) *patch {
	p := &patch{node: node}
	p.Metadata.UID = node.UID
	p.Metadata.ResourceVersion = node.ResourceVersion
	p.Metadata.Labels = map[string]*string{}
	p.Metadata.Annotations = map[string]*string{}
	return p
}

func (p *patch) describe(reason, message string) {
	p.changes = append(p.changes, change{reason: reason, message: message})
}

func (p *patch) isEmpty() bool { return len(p.changes) == 0 && len(p.Metadata.Annotations) == 0 }

type writer struct {
	nodes    typedv1.NodeInterface
	recorder record.EventRecorder
}

func newWriter(ctx context.Context, client kubernetes.Interface) writer {
	registerMetrics()
	events := record.NewBroadcaster(record.WithContext(ctx))
	events.StartRecordingToSink(&typedv1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	return writer{
		nodes:    client.CoreV1().Nodes(),
		recorder: events.NewRecorder(scheme.Scheme, v1.EventSource{Component: "node-sync-controller"}),
	}
}

func (w writer) apply(ctx context.Context, p *patch) error {
	if p.isEmpty() {
		return nil
	}

	data, err := json.Marshal(p)
	if err != nil {
		return err
	}
	_, err = w.nodes.Patch(ctx, p.node.Name, types.StrategicMergePatchType, data, metav1.PatchOptions{})
	if err != nil {
		return fmt.Errorf("patching the Node: %w", err)
	}

	ref := &v1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: p.node.Name, UID: p.node.UID}
	for _, c := range p.changes {
		kind := v1.EventTypeNormal
		if c.reason == reasonOutOfService {
			kind = v1.EventTypeWarning
		}
		w.recorder.Event(ref, kind, c.reason, c.message)
		changesTotal.WithLabelValues(c.reason).Inc()
		klog.FromContext(ctx).Info("Changed the Node",
			"node", klog.KObj(p.node), "reason", c.reason, "change", c.message)
	}
	return nil
}
