package clusterapi

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/instancekit/instancekit/mapper/nodegroup"
)

// controlPlane returns the name of a Machine's control plane, or "" if it is in none.
func (o object) controlPlane() string {
	_, labeled := o.GetLabels()[o.key(controlPlaneLabel)]
	if o.kind != machine || !labeled || o.owner(set) != "" || o.owner(pool) != "" {
		return ""
	}

	if owner := metav1.GetControllerOf(o); owner != nil {
		return owner.Kind + "/" + o.GetNamespace() + "/" + owner.Name
	}
	return "Cluster/" + o.GetNamespace() + "/" + o.cluster()
}

// controlPlanes returns a group, without its servers, for each control plane with a Machine that a
// spec selects. Each control plane provider has a kind of its own, which we may have no right to
// read, so the target is the number of Machines that are to stay.
func controlPlanes(objects []object, specs []nodegroup.Spec) []nodegroup.Group {
	selected := map[string]bool{}
	staying := map[string]int{}
	for _, o := range objects {
		name := o.controlPlane()
		if name == "" {
			continue
		}

		if slices.ContainsFunc(specs, o.selectedBy) {
			selected[name] = true
		}
		if !o.isBeingDeleted() {
			staying[name]++
		}
	}

	var groups []nodegroup.Group
	for name := range selected {
		groups = append(groups, nodegroup.Group{Name: name, Role: "control-plane", Target: max(staying[name], 1)})
	}
	return groups
}
