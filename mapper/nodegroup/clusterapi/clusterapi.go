// Package clusterapi reads node groups from Cluster API's objects, through the dynamic client.
// It only lists, and does not depend on the Cluster API module.
package clusterapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/instancekit/instancekit/mapper/nodegroup"
	"github.com/instancekit/instancekit/providerid"
)

// These are the names of labels and annotations. Their prefix is the API group.
const (
	controlPlaneLabel = "control-plane"
	clusterLabel      = "cluster-name"
	openShiftLabel    = "cluster-api-cluster" // OpenShift's name for clusterLabel
	pausedAnnotation  = "paused"
	minAnnotation     = "cluster-api-autoscaler-node-group-min-size"
	maxAnnotation     = "cluster-api-autoscaler-node-group-max-size"
)

// Discover returns the groups that one of the "clusterapi:" specs selects, or all if no spec
// is given, sorted by name. They are the MachineDeployments, the MachinePools, the
// MachineSets that no MachineDeployment owns, and the control planes, each named
// Kind/namespace/name. The server of a Machine that is being deleted is detached.
//
// As for cluster-autoscaler, the environment variable CAPI_GROUP replaces cluster.x-k8s.io, also
// in labels and annotations, and CAPI_VERSION fixes the version.
//
// A group with bad bounds has its Err set, and does not affect the rest. A member whose
// provider ID is not one of ids is left out. If every spec names a namespace, client needs
// the right to list only in those.
func Discover(
	ctx context.Context, client dynamic.Interface, ids *providerid.Codec, specs ...nodegroup.Spec,
) ([]nodegroup.Group, error) {
	if client == nil || ids == nil {
		return nil, errors.New("the client or the provider ID codec is nil; pass both")
	}

	if len(specs) == 0 {
		specs = []nodegroup.Spec{{Source: nodegroup.FromClusterAPI}}
	}
	specs = slices.DeleteFunc(slices.Clone(specs), func(s nodegroup.Spec) bool {
		return s.Source != nodegroup.FromClusterAPI
	})

	served, err := apiFromEnvironment()
	if err != nil {
		return nil, err
	}
	objects, err := served.listAll(ctx, client, specs)
	if err != nil {
		return nil, err
	}

	groups := controlPlanes(objects, specs)
	for _, o := range objects {
		isGroup := o.kind == deployment || o.kind == pool || (o.kind == set && o.owner(deployment) == "")
		if isGroup && slices.ContainsFunc(specs, o.selectedBy) {
			groups = append(groups, o.group())
		}
	}

	all, deleting := members(objects)
	for i, g := range groups {
		groups[i].Servers = parseAll(ids, all[g.Name])
		groups[i].Spellings = all[g.Name]
		groups[i].Detached = parseAll(ids, deleting[g.Name])
	}
	slices.SortFunc(groups, func(a, b nodegroup.Group) int { return cmp.Compare(a.Name, b.Name) })
	return groups, nil
}

// members returns provider IDs by the name of their group: all, and those of Machines that are being deleted.
func members(objects []object) (all, deleting map[string][]string) {
	deploymentOf := map[string]string{}
	for _, o := range objects {
		if o.kind == set {
			deploymentOf[o.name()] = o.owner(deployment)
		}
	}

	all = map[string][]string{}
	deleting = map[string][]string{}
	for _, o := range objects {
		switch o.kind {
		case pool:
			list, _, _ := unstructured.NestedStringSlice(o.Object, "spec", "providerIDList")
			all[o.name()] = append(all[o.name()], list...)
		case machine:
			group := cmp.Or(deploymentOf[o.owner(set)], o.owner(set), o.owner(pool), o.controlPlane())
			all[group] = append(all[group], o.spec("providerID"))
			if o.isBeingDeleted() {
				deleting[group] = append(deleting[group], o.spec("providerID"))
			}
		}
	}
	return all, deleting
}

// parseAll returns each server once, however it is spelt.
func parseAll(ids *providerid.Codec, providerIDs []string) (servers []providerid.ID) {
	for _, text := range providerIDs {
		if id, err := ids.Parse(text); err == nil {
			servers = append(servers, id)
		}
	}
	slices.SortStableFunc(servers, func(a, b providerid.ID) int { return cmp.Compare(a.Key(), b.Key()) })
	return slices.CompactFunc(servers, providerid.ID.Equal)
}

func (o object) selectedBy(s nodegroup.Spec) bool {
	return (s.Namespace == "" || s.Namespace == o.GetNamespace()) &&
		(s.ClusterName == "" || s.ClusterName == o.cluster()) &&
		s.Matches(o.GetLabels())
}

func (o object) group() nodegroup.Group {
	g := nodegroup.Group{Name: o.name()}
	_, g.Paused = o.GetAnnotations()[o.key(pausedAnnotation)]
	g.Min, g.Max, g.Err = o.bounds()

	replicas, given, err := unstructured.NestedInt64(o.Object, "spec", "replicas")
	switch {
	case err != nil || replicas < 0:
		g.Err = cmp.Or(g.Err, errors.New("spec.replicas is not a whole number, 0 or more; correct it"))
	case o.isBeingDeleted():
		g.Target = 0
	case given:
		g.Target = int(replicas)
	default:
		g.Target = g.Min
	}
	return g
}

func (o object) bounds() (least, most int, err error) {
	bound := func(annotation string) (int, error) {
		text, given := o.GetAnnotations()[annotation]
		n, err := strconv.Atoi(text)
		if given && (err != nil || n < 0) {
			return 0, fmt.Errorf("the annotation %s is %.40q; make it a whole number, 0 or more", annotation, text)
		}
		return n, nil
	}

	least, err = bound(o.key(minAnnotation))
	if err != nil {
		return 0, 0, err
	}
	most, err = bound(o.key(maxAnnotation))
	if err != nil {
		return 0, 0, err
	}
	if most < least {
		return 0, 0, fmt.Errorf("its max, %d, is below its min, %d; raise the annotation %s",
			most, least, o.key(maxAnnotation))
	}
	return least, most, nil
}
