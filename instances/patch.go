package instances

// This file makes the adapter's writes to Nodes.

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"
	cloudhelpers "k8s.io/cloud-provider/node/helpers"
	nodeutil "k8s.io/component-helpers/node/util"
)

const writeTimeout = 10 * time.Second

type statusPatch struct {
	Metadata struct {
		// UID has the API server refuse the patch for another Node of the name.
		UID types.UID `json:"uid"`
		// A nil value removes its key.
		Annotations map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Status struct {
		Conditions []conditionPatch `json:"conditions,omitempty"`
		Addresses  []addressPatch   `json:"addresses,omitempty"`
	} `json:"status"`
}

type conditionPatch struct {
	Type               v1.NodeConditionType `json:"type"`
	Directive          string               `json:"$patch,omitempty"`
	Status             v1.ConditionStatus   `json:"status,omitempty"`
	Reason             Reason               `json:"reason,omitempty"`
	Message            string               `json:"message,omitempty"`
	LastHeartbeatTime  metav1.Time          `json:"lastHeartbeatTime,omitzero"`
	LastTransitionTime metav1.Time          `json:"lastTransitionTime,omitzero"`
}

type addressPatch struct {
	Directive string             `json:"$patch,omitempty"`
	Type      v1.NodeAddressType `json:"type,omitempty"`
	Address   string             `json:"address,omitempty"`
}

// patchCondition writes a condition together with its evidence, or removes both.
func patchCondition(ctx context.Context, nodes typedv1.NodeInterface, node *v1.Node, c condition) error {
	var p statusPatch
	p.Metadata.Annotations = map[string]*string{evidenceAnnotation: nil}
	if c.evidence.Version != 0 {
		data, err := json.Marshal(c.evidence)
		if err != nil {
			return err
		}
		text := string(data)
		p.Metadata.Annotations[evidenceAnnotation] = &text
	}

	change := conditionPatch{Type: NodeCondition, Directive: "delete"}
	if c.reason != "" {
		now := metav1.Now()
		change = conditionPatch{
			Type:               NodeCondition,
			Status:             v1.ConditionTrue,
			Reason:             c.reason,
			Message:            c.message,
			LastHeartbeatTime:  now,
			LastTransitionTime: now,
		}
		if _, old := nodeutil.GetNodeCondition(&node.Status, NodeCondition); old != nil {
			change.LastTransitionTime = old.LastTransitionTime
		}
	}
	p.Status.Conditions = []conditionPatch{change}
	return p.send(ctx, nodes, node)
}

// patchAddresses writes what Kubernetes' node controller would for this answer.
func patchAddresses(ctx context.Context, nodes typedv1.NodeInterface, node *v1.Node, addresses []v1.NodeAddress) error {
	isHostname := func(a v1.NodeAddress) bool { return a.Type == v1.NodeHostName }
	if at := slices.IndexFunc(node.Status.Addresses, isHostname); at >= 0 && !slices.ContainsFunc(addresses, isHostname) {
		addresses = append(addresses, node.Status.Addresses[at])
	}
	if nodeIP, ok := node.Annotations[cloudproviderapi.AnnotationAlphaProvidedIPAddr]; ok {
		var err error
		if addresses, err = cloudhelpers.GetNodeAddressesFromNodeIP(nodeIP, addresses); err != nil {
			return err
		}
	}

	// A merge would go by the type, of which a Node can have several addresses.
	var p statusPatch
	for _, address := range addresses {
		p.Status.Addresses = append(p.Status.Addresses, addressPatch{Type: address.Type, Address: address.Address})
	}
	p.Status.Addresses = append(p.Status.Addresses, addressPatch{Directive: "replace"})
	return p.send(ctx, nodes, node)
}

func (p statusPatch) send(ctx context.Context, nodes typedv1.NodeInterface, node *v1.Node) error {
	p.Metadata.UID = node.UID
	data, err := json.Marshal(p)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if _, err := nodes.PatchStatus(ctx, node.Name, data); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// liftTaint removes the uninitialized taint. The API server refuses that if the Node has changed.
func liftTaint(ctx context.Context, nodes typedv1.NodeInterface, node *v1.Node) error {
	node = node.DeepCopy()
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint v1.Taint) bool {
		return taint.Key == cloudproviderapi.TaintExternalCloudProvider
	})

	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	_, err := nodes.Update(ctx, node, metav1.UpdateOptions{})
	return err
}
