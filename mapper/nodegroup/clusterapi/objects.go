package clusterapi

import (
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

const apiGroup = "cluster.x-k8s.io"

// The kinds of Cluster API's objects that are read.
const (
	deployment = "MachineDeployment"
	set        = "MachineSet"
	pool       = "MachinePool"
	machine    = "Machine"
)

type object struct {
	*unstructured.Unstructured
	kind string
}

func (o object) name() string { return o.kind + "/" + o.GetNamespace() + "/" + o.GetName() }

// owner returns the name of the object's owner of this kind, or "".
func (o object) owner(kind string) string {
	for _, owner := range o.GetOwnerReferences() {
		if owner.Kind == kind && strings.HasPrefix(owner.APIVersion, apiGroup+"/") {
			return kind + "/" + o.GetNamespace() + "/" + owner.Name
		}
	}
	return ""
}

// spec returns a text field, or "".
func (o object) spec(field string) string {
	text, _, _ := unstructured.NestedString(o.Object, "spec", field)
	return text
}

// listAll reads every kind in every namespace that a spec can select.
func listAll(ctx context.Context, client dynamic.Interface, specs []nodegroup.Spec) (all []object, _ error) {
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
			objects, err := list(ctx, client, namespace, kind)
			if kind == pool && errors.Is(err, errNotInstalled) {
				continue // MachinePools are an optional feature.
			}
			if err != nil {
				return nil, fmt.Errorf("listing %ss: %w", kind, err)
			}
			all = append(all, objects...)
		}
	}
	return all, nil
}

var errNotInstalled = errors.New("the cluster does not serve them at " + apiGroup +
	"/v1beta2 or v1beta1; use the cluster that runs Cluster API")

func list(ctx context.Context, client dynamic.Interface, namespace, kind string) ([]object, error) {
	for _, version := range []string{"v1beta2", "v1beta1"} {
		resource := schema.GroupVersionResource{
			Group:    apiGroup,
			Version:  version,
			Resource: strings.ToLower(kind) + "s",
		}
		pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			return client.Resource(resource).Namespace(namespace).List(ctx, o)
		})

		var objects []object
		err := pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
			if u, ok := item.(*unstructured.Unstructured); ok {
				objects = append(objects, object{u, kind})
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
	return nil, errNotInstalled
}
