package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

const (
	uninitialized = "node.cloudprovider.kubernetes.io/uninitialized"
	shutdown      = "node.cloudprovider.kubernetes.io/shutdown"
)

var assets = os.Getenv("KUBEBUILDER_ASSETS")

// A cluster is an API server of the test's own, with the example's manifests applied.
type cluster struct {
	testing.TB
	dir    string
	config *rest.Config
	client *kubernetes.Clientset
	admin  string // the path of a kubeconfig
}

func newCluster(t *testing.T) *cluster {
	t.Parallel()
	return startCluster(t)
}

func startCluster(t testing.TB) *cluster {
	if assets == "" {
		t.Fatal(`KUBEBUILDER_ASSETS is not set; run "make test", which gets kube-apiserver and etcd`)
	}
	env := &envtest.Environment{UseExistingCluster: new(false), ControlPlaneStartTimeout: 2 * time.Minute}
	env.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	c := &cluster{TB: t, dir: t.TempDir()}
	var err error
	c.config, err = env.Start()
	c.must(err)
	t.Cleanup(func() { c.must(env.Stop()) })
	c.client = kubernetes.NewForConfigOrDie(c.config)
	c.admin = c.write(".kube/config", string(env.KubeConfig))
	c.kubectl("", "apply", "-k", "../ccm/deploy")
	return c
}

func (c *cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// write replaces a file in the test's folder in one step, and returns its path.
func (c *cluster) write(name, content string) string {
	c.Helper()
	path := filepath.Join(c.dir, name)
	c.must(os.MkdirAll(filepath.Dir(path), 0o700))
	c.must(os.WriteFile(path+".new", []byte(content), 0o600))
	c.must(os.Rename(path+".new", path))
	return path
}

func (c *cluster) kubectl(stdin string, args ...string) string {
	c.Helper()
	command := exec.Command(filepath.Join(assets, "kubectl"), append([]string{"--kubeconfig", c.admin, "--cache-dir", c.dir}, args...)...)
	var stderr bytes.Buffer
	command.Stdin, command.Stderr = bytes.NewBufferString(stdin), &stderr
	out, err := command.Output()
	if err != nil {
		c.Fatalf("kubectl %v: %v\n%s", args, err, &stderr)
	}
	return string(out)
}

func (c *cluster) eventually(what string, done func() bool) {
	c.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("gave up waiting until %s\n%s", what, c.kubectl("", "describe", "nodes"))
		}
	}
}

// join registers a Node as a kubelet with --cloud-provider=external would.
func (c *cluster) join(name, providerID string) {
	c.Helper()
	_, err := c.client.CoreV1().Nodes().Create(c.Context(), &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1.NodeSpec{ProviderID: providerID, Taints: []v1.Taint{{Key: uninitialized, Value: "true", Effect: v1.TaintEffectNoSchedule}}},
		Status:     v1.NodeStatus{Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue, LastHeartbeatTime: metav1.Now()}}},
	}, metav1.CreateOptions{})
	c.must(err)
}

func (c *cluster) setReady(name string, status v1.ConditionStatus) {
	c.Helper()
	patch := fmt.Sprintf(`{"status": {"conditions": [{"type": "Ready", "status": %q}]}}`, status)
	_, err := c.client.CoreV1().Nodes().Patch(c.Context(), name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
	c.must(err)
}

// node returns nil if there is none.
func (c *cluster) node(name string) *v1.Node {
	c.Helper()
	node, err := c.client.CoreV1().Nodes().Get(c.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	c.must(err)
	return node
}

func (c *cluster) kept(name string) *v1.Node {
	c.Helper()
	node := c.node(name)
	if node == nil {
		c.Fatalf("node %s was deleted", name)
	}
	return node
}

func (c *cluster) tainted(name, key string) bool {
	c.Helper()
	return slices.ContainsFunc(c.kept(name).Spec.Taints, func(t v1.Taint) bool { return t.Key == key })
}

func (c *cluster) waitInitialized(name string) *v1.Node {
	c.Helper()
	c.eventually(name+" is initialized", func() bool { return !c.tainted(name, uninitialized) && len(c.kept(name).Status.Addresses) > 0 })
	return c.kept(name)
}

func (c *cluster) waitDeleted(name string) {
	c.Helper()
	c.eventually(name+" is deleted", func() bool { return c.node(name) == nil })
}

func (c *cluster) waitEvent(name, reason string) (event v1.Event) {
	c.Helper()
	c.eventually(name+" has the event "+reason, func() bool {
		list, err := c.client.CoreV1().Events("").List(c.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + name + ",reason=" + reason})
		if c.must(err); len(list.Items) > 0 {
			event = list.Items[0]
		}
		return len(list.Items) > 0
	})
	return event
}
