package fakecluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/watch"
	clientfake "k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

var (
	nodeResource = v1.SchemeGroupVersion.WithResource("nodes")
	nodeKind     = v1.SchemeGroupVersion.WithKind("Node")
)

// apiServer gives a fake clientset the Node rules of a real API server. Without them the
// age, freshness and label rules would go untested.
type apiServer struct {
	client   *clientfake.Clientset
	watching chan struct{} // signalled when a Node watch opens

	mu      sync.Mutex
	version int
}

func newAPIServer() *apiServer {
	// NewClientset tracks field managers, and is 25 times slower.
	s := &apiServer{client: clientfake.NewSimpleClientset(), watching: make(chan struct{}, 1)}
	s.client.PrependReactor("*", "nodes", s.react)
	s.client.PrependWatchReactor("nodes", s.watch)
	return s
}

func (s *apiServer) react(action clienttesting.Action) (handled bool, result runtime.Object, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch a := action.(type) {
	case clienttesting.CreateActionImpl:
		result, err = s.create(a.Object)
	case clienttesting.UpdateActionImpl:
		result, err = s.update(a.Object, a.Subresource)
	case clienttesting.PatchActionImpl:
		result, err = s.patch(a)
	case clienttesting.ListActionImpl:
		result = &v1.NodeList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(s.version)}, Items: s.list()}
	case clienttesting.DeleteActionImpl:
		err = s.delete(a.Name)
	default:
		return false, nil, nil
	}
	return true, result, err
}

// watch cannot replay events. A client that has missed a write is told to list again.
func (s *apiServer) watch(action clienttesting.Action) (bool, watch.Interface, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a, ok := action.(clienttesting.WatchActionImpl); ok {
		if from := a.WatchRestrictions.ResourceVersion; from != "" && from != strconv.Itoa(s.version) {
			return true, nil, apierrors.NewResourceExpired("too old resource version")
		}
	}

	w, err := s.client.Tracker().Watch(nodeResource, "")
	select {
	case s.watching <- struct{}{}:
	default:
	}
	return true, w, err
}

// register creates a Node. Like change it goes past the client, so a test's reactors see only the CCM.
func (s *apiServer) register(node *v1.Node) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.create(node)
	return err
}

// change edits a Node, if there is one of that name. The edit must leave it valid.
func (s *apiServer) change(name string, edit func(*v1.Node)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if node, err := s.get(name); err == nil {
		edit(node)
		s.stamp(node)
		_ = s.client.Tracker().Update(nodeResource, node, "") // It fails only if the Node is not there.
	}
}

func (s *apiServer) create(object runtime.Object) (runtime.Object, error) {
	node, ok := object.(*v1.Node)
	if !ok || node == nil {
		return nil, apierrors.NewBadRequest("the object is not a Node")
	}

	if _, err := s.get(node.Name); err == nil {
		return nil, apierrors.NewAlreadyExists(nodeResource.GroupResource(), node.Name)
	}

	node.UID = uuid.NewUUID()
	if node.CreationTimestamp.IsZero() {
		node.CreationTimestamp = metav1.Now().Rfc3339Copy()
	}
	if err := s.admit(node, node); err != nil {
		return nil, err
	}
	return node, s.client.Tracker().Create(nodeResource, node, "")
}

func (s *apiServer) update(object runtime.Object, subresource string) (runtime.Object, error) {
	node, ok := object.(*v1.Node)
	if !ok || node == nil {
		return nil, apierrors.NewBadRequest("the object is not a Node")
	}
	old, err := s.get(node.Name)
	if err != nil {
		return nil, err
	}

	stale := node.ResourceVersion != "" && node.ResourceVersion != old.ResourceVersion
	replaced := node.UID != "" && node.UID != old.UID
	if stale || replaced {
		return nil, apierrors.NewConflict(nodeResource.GroupResource(), node.Name,
			errors.New("the object has been modified"))
	}

	node.UID, node.CreationTimestamp = old.UID, old.CreationTimestamp
	node.DeletionTimestamp = old.DeletionTimestamp
	if subresource == "status" {
		node.Spec = old.Spec
	} else {
		node.Status = old.Status
	}
	if err := s.admit(node, old); err != nil {
		return nil, err
	}
	if node.DeletionTimestamp != nil && len(node.Finalizers) == 0 {
		return node, s.client.Tracker().Delete(nodeResource, "", node.Name)
	}
	return node, s.client.Tracker().Update(nodeResource, node, "")
}

// delete removes a Node. One with finalizers is only marked, and goes with the last of them.
func (s *apiServer) delete(name string) error {
	node, err := s.get(name)
	if err != nil {
		return err
	}
	if len(node.Finalizers) == 0 {
		s.version++
		return s.client.Tracker().Delete(nodeResource, "", name)
	}
	if node.DeletionTimestamp != nil {
		return nil
	}

	now := metav1.Now().Rfc3339Copy()
	node.DeletionTimestamp = &now
	s.stamp(node)
	return s.client.Tracker().Update(nodeResource, node, "")
}

func (s *apiServer) patch(a clienttesting.PatchActionImpl) (runtime.Object, error) {
	if a.PatchType != types.StrategicMergePatchType {
		return nil, apierrors.NewBadRequest(
			fmt.Sprintf("fakecluster cannot apply %s to a Node; use a strategic merge patch", a.PatchType))
	}
	old, err := s.get(a.Name)
	if err != nil {
		return nil, err
	}

	data, err := json.Marshal(old)
	if err != nil {
		return nil, err
	}
	data, err = strategicpatch.StrategicMergePatch(data, a.Patch, v1.Node{})
	if err != nil {
		return nil, apierrors.NewBadRequest("the patch cannot be applied: " + err.Error())
	}

	node := &v1.Node{}
	if err := json.Unmarshal(data, node); err != nil {
		return nil, apierrors.NewBadRequest("the patched object is not a Node: " + err.Error())
	}
	return s.update(node, a.Subresource)
}

// admit validates a Node and gives it the next resource version.
func (s *apiServer) admit(node, old *v1.Node) error {
	errs := apivalidation.ValidateObjectMeta(&node.ObjectMeta, false,
		apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	if old.Spec.ProviderID != "" && node.Spec.ProviderID != old.Spec.ProviderID {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "providerID"), "it cannot change once it is set"))
	}

	seen := map[v1.NodeAddress]bool{}
	for i, address := range node.Status.Addresses {
		if seen[address] {
			errs = append(errs, field.Duplicate(field.NewPath("status", "addresses").Index(i), address))
		}
		seen[address] = true
	}
	if len(errs) > 0 {
		return apierrors.NewInvalid(nodeKind.GroupKind(), node.Name, errs)
	}

	s.stamp(node)
	return nil
}

func (s *apiServer) stamp(node *v1.Node) {
	s.version++
	node.ResourceVersion = strconv.Itoa(s.version)
}

func (s *apiServer) get(name string) (*v1.Node, error) {
	object, err := s.client.Tracker().Get(nodeResource, "", name)
	node, _ := object.(*v1.Node)
	return node, err
}

func (s *apiServer) list() []v1.Node {
	object, _ := s.client.Tracker().List(nodeResource, nodeKind, "") // fails only for an unknown kind
	if list, ok := object.(*v1.NodeList); ok {
		return list.Items
	}
	return nil
}
