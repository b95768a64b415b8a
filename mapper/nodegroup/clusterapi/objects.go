package clusterapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/pager"

	"github.com/instancekit/instancekit/mapper/nodegroup"
)

// The kinds of Cluster API's objects that are read.
const (
	deployment = "MachineDeployment"
	set        = "MachineSet"
	pool       = "MachinePool"
	machine    = "Machine"
)

type object struct {
	*unstructured.Unstructured
	kind     string
	apiGroup string
}

func (o object) name() string { return o.kind + "/" + o.GetNamespace() + "/" + o.GetName() }

// owner returns the name of the object's owner of this kind, or "".
func (o object) owner(kind string) string {
	for _, owner := range o.GetOwnerReferences() {
		if owner.Kind == kind && strings.HasPrefix(owner.APIVersion, o.apiGroup+"/") {
			return kind + "/" + o.GetNamespace() + "/" + owner.Name
		}
	}
	return ""
}

// key returns the whole key of one of Cluster API's labels or annotations.
func (o object) key(name string) string { return o.apiGroup + "/" + name }

func (o object) cluster() string {
	labels := o.GetLabels()
	return cmp.Or(o.spec("clusterName"), labels[o.key(clusterLabel)], labels[o.key(openShiftLabel)])
}

func (o object) isBeingDeleted() bool { return o.GetDeletionTimestamp() != nil }

// spec returns a text field, or "".
func (o object) spec(field string) string {
	text, _, _ := unstructured.NestedString(o.Object, "spec", field)
	return text
}

// listAll reads every kind in every namespace that a spec can select.
func (a api) listAll(ctx context.Context, client dynamic.Interface, specs []nodegroup.Spec) (all []object, _ error) {
	var namespaces []string
	for _, spec := range specs {
		namespaces = append(namespaces, spec.Namespace)
	}
	slices.Sort(namespaces)
	if slices.Contains(namespaces, metav1.NamespaceAll) {
		namespaces = []string{metav1.NamespaceAll}
	}

	for _, namespace := range slices.Compact(namespaces) {
		for _, kind := range []string{deployment, set, pool, machine} {
			objects, err := a.list(ctx, client, namespace, kind)
			if kind != machine && errors.Is(err, errNotInstalled) {
				continue // MachinePools are an optional feature, and OpenShift has no MachineDeployments.
			}
			if err != nil {
				return nil, fmt.Errorf("listing %ss: %w", kind, err)
			}
			all = append(all, objects...)
		}
	}
	return all, nil
}

var errNotInstalled = errors.New("the cluster does not serve them")

func (a api) list(ctx context.Context, client dynamic.Interface, namespace, kind string) ([]object, error) {
	for _, version := range a.versions {
		resource := schema.GroupVersionResource{
			Group:    a.group,
			Version:  version,
			Resource: strings.ToLower(kind) + "s",
		}
		pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			return client.Resource(resource).Namespace(namespace).List(ctx, o)
		})

		var objects []object
		err := pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
			if u, ok := item.(*unstructured.Unstructured); ok {
				objects = append(objects, object{Unstructured: u, kind: kind, apiGroup: a.group})
			}
			return nil
		})
		if err == nil {
			return objects, nil
		}
		if !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("%w; check the cluster, and the right to list them", err)
		}
	}
	return nil, fmt.Errorf("%w at %s; use the cluster that runs Cluster API, or set CAPI_GROUP and CAPI_VERSION",
		errNotInstalled, a)
}
