package nodesync

// This file tells our labels from other people's.

import (
	"encoding/json"
	"maps"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/instancekit/instancekit/topology"
)

// labelsAnnotation records the labels that are ours, as "key=value,key=value". It is written in the
// same patch as they are, so it holds across a restart.
const labelsAnnotation = "nodesync.instancekit/labels"

// fieldManager is the name under which the API server notes this program's writes.
var fieldManager, _, _ = strings.Cut(rest.DefaultKubernetesUserAgent(), "/")

// recordedLabels returns none for a record that cannot be read, so that nothing is removed.
func recordedLabels(node *v1.Node) map[string]string {
	recorded, err := labels.ConvertSelectorToLabelsMap(node.Annotations[labelsAnnotation])
	if err != nil {
		return nil
	}

	// A kubelet can edit its Node's annotations. It must not have us remove a label that it may not
	// touch itself, such as one under node-restriction.kubernetes.io.
	usable, _ := topology.Labels(recorded)
	return usable
}

// recordLabels adds the record to the patch, if it differs from the Node's.
func (p *patch) recordLabels(ours map[string]string) {
	record := labels.Set(ours).String()
	switch record {
	case p.node.Annotations[labelsAnnotation]:
	case "":
		p.Metadata.Annotations[labelsAnnotation] = nil
	default:
		p.Metadata.Annotations[labelsAnnotation] = &record
	}
}

// ownLabels returns the labels that we may set or remove, with the values that we last gave them.
//
// Besides the recorded ones, those are the ones that Kubernetes' node controller has set from our
// metadata. It does so at initialization and, from v0.38 and behind a feature gate, in each sweep.
func ownLabels(node *v1.Node, a *answer) map[string]string {
	ours := map[string]string{}
	maps.Copy(ours, recordedLabels(node))

	for key, value := range a.offered {
		if hasLabel(node, key, value) {
			ours[key] = value
		}
	}

	for key := range a.metadata.AdditionalLabels {
		_, isOurs := ours[key]
		if value, exists := node.Labels[key]; exists && !isOurs && wasSetByThisProgram(node, key) {
			ours[key] = value
		}
	}
	return ours
}

// wasSetByThisProgram recognizes a label from an initialization that the controller did not see,
// such as one from before it was turned on.
func wasSetByThisProgram(node *v1.Node, key string) bool {
	var isOurs bool
	for _, entry := range node.ManagedFields {
		var fields struct {
			Metadata struct {
				Labels map[string]struct{} `json:"f:labels"`
			} `json:"f:metadata"`
		}
		data, err := json.Marshal(entry.FieldsV1)
		if err != nil || json.Unmarshal(data, &fields) != nil {
			return false
		}

		if _, manages := fields.Metadata.Labels["f:"+key]; manages {
			if entry.Manager != fieldManager {
				return false
			}
			isOurs = true
		}
	}
	return isOurs
}
