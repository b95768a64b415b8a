package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
)

const largeClusterSize = 1000

// BenchmarkMemory reports the example CCM's peak resident memory in a large cluster, and fails if
// that is over the Deployment's request. It needs Linux, and KUBEBUILDER_ASSETS as the tests do:
//
//	go test -run '^$' -bench Memory -benchtime 1x
func BenchmarkMemory(b *testing.B) {
	b.Run("sync=off", func(b *testing.B) { measureMemory(b, false) })
	b.Run("sync=on", func(b *testing.B) { measureMemory(b, true) })
}

func measureMemory(b *testing.B, sync bool) {
	for b.Loop() {
		c := startCluster(b)
		nodes := c.joinMany()
		deployments := c.client.AppsV1().Deployments("kube-system")
		deployment, err := deployments.Get(c.Context(), "example-ccm", metav1.GetOptions{})
		c.must(err)
		container := deployment.Spec.Template.Spec.Containers[0]

		c.writeManyServers("small", 1)
		config := c.write("config.yaml", fmt.Sprintf("inventory: servers.yaml\n"+
			"instances: {maxStaleness: 5s, tagLabels: {pool: %s}, "+
			"sync: {instanceType: %t, labels: %[2]t, topology: %[2]t, providerID: %[2]t}}", poolLabel, sync))
		ccm := c.start(filepath.Join(bin, "ccm"), nil, append(container.Args,
			"--cloud-config="+config, "--kubeconfig="+c.admin, "--secure-port=0", "--webhook-secure-port=0",
			"--kube-api-qps=1000", "--kube-api-burst=1000", "--node-status-update-frequency=5s")...)
		c.waitForAll(nodes, "every node is initialized", func(node *v1.Node) bool {
			isTainted := slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == uninitialized })
			return !isTainted && hasIPIn(node, "10.1.")
		})

		// Only a sweep can bring the new addresses to the Nodes, and only sync the new type.
		c.writeManyServers("large", 2)
		c.waitForAll(nodes, "a sweep has reached every node", func(node *v1.Node) bool {
			isLarge := node.Labels[v1.LabelInstanceTypeStable] == "large"
			return hasIPIn(node, "10.2.") && isLarge == sync
		})

		peak := c.peakMemory(ccm)
		ccm.kill()
		b.ReportMetric(float64(peak)/(1<<20), "peak-MiB")
		if request := container.Resources.Requests.Memory(); peak > request.Value() {
			b.Errorf("the CCM peaks at %d MiB, and its Deployment requests %s", peak>>20, request)
		}
	}
}

// peakMemory returns the most bytes that a running process has had resident.
func (c *cluster) peakMemory(p process) int64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid))
	c.must(err)

	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	_, err = fmt.Sscan(line, &kibibytes)
	c.must(err)
	return kibibytes << 10
}

// writeManyServers gives each node a server of this type, with an IP in 10.NETWORK.0.0/16.
func (c *cluster) writeManyServers(kind string, network int) {
	var servers strings.Builder
	for i := range largeClusterSize {
		fmt.Fprintf(&servers, "- {id: id-%d, name: worker-%[1]d, state: running, type: %s, tags: {pool: web}, "+
			"region: north, zone: north-a, addresses: [{type: InternalIP, address: 10.%d.%d.%d}]}\n",
			i, kind, network, i/250, i%250+1)
	}
	c.write("servers.yaml", "servers:\n"+servers.String())
}

// joinMany registers the Nodes, and returns a lister that follows them.
func (c *cluster) joinMany() corelisters.NodeLister {
	config := *c.config
	config.QPS = -1
	client := kubernetes.NewForConfigOrDie(&config)
	for i := range largeClusterSize {
		_, err := client.CoreV1().Nodes().Create(c.Context(), busyNode(i), metav1.CreateOptions{})
		c.must(err)
	}

	factory := informers.NewSharedInformerFactory(client, 0)
	nodes := factory.Core().V1().Nodes().Lister()
	factory.Start(c.Context().Done())
	return nodes
}

func (c *cluster) waitForAll(lister corelisters.NodeLister, what string, done func(*v1.Node) bool) {
	c.eventually(what, func() bool {
		nodes, err := lister.List(labels.Everything())
		c.must(err)
		return len(nodes) == largeClusterSize && !slices.ContainsFunc(nodes, func(n *v1.Node) bool { return !done(n) })
	})
}

func hasIPIn(node *v1.Node, prefix string) bool {
	return slices.ContainsFunc(node.Status.Addresses, func(a v1.NodeAddress) bool {
		return strings.HasPrefix(a.Address, prefix)
	})
}

// busyNode returns an uninitialized Node with 50 images, which is the most that a kubelet reports by default.
func busyNode(number int) *v1.Node {
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{
		Name:        fmt.Sprint("worker-", number),
		Labels:      map[string]string{},
		Annotations: map[string]string{},
	}}
	node.Spec.Taints = []v1.Taint{{Key: uninitialized, Value: "true", Effect: v1.TaintEffectNoSchedule}}
	for i := range 15 {
		node.Labels[fmt.Sprint("example.com/label-", i)] = "some-value"
	}
	for i := range 5 {
		node.Annotations[fmt.Sprint("example.com/annotation-", i)] = strings.Repeat("a", 60)
	}

	node.Status.Capacity = v1.ResourceList{
		v1.ResourceCPU:              resource.MustParse("8"),
		v1.ResourceMemory:           resource.MustParse("32Gi"),
		v1.ResourceEphemeralStorage: resource.MustParse("100Gi"),
		v1.ResourcePods:             resource.MustParse("110"),
	}
	node.Status.NodeInfo = v1.NodeSystemInfo{
		MachineID:               fmt.Sprintf("%032x", number),
		SystemUUID:              fmt.Sprintf("00000000-0000-4000-8000-%012x", number),
		KernelVersion:           "6.8.0-60-generic",
		OSImage:                 "Ubuntu 24.04.2 LTS",
		ContainerRuntimeVersion: "containerd://2.1.4",
		KubeletVersion:          "v1.34.3",
	}
	for kind, status := range map[v1.NodeConditionType]v1.ConditionStatus{
		v1.NodeReady:              v1.ConditionTrue,
		v1.NodeMemoryPressure:     v1.ConditionFalse,
		v1.NodeDiskPressure:       v1.ConditionFalse,
		v1.NodePIDPressure:        v1.ConditionFalse,
		v1.NodeNetworkUnavailable: v1.ConditionFalse,
	} {
		node.Status.Conditions = append(node.Status.Conditions, v1.NodeCondition{
			Type:               kind,
			Status:             status,
			LastHeartbeatTime:  metav1.Now(),
			LastTransitionTime: metav1.Now(),
			Reason:             "KubeletReady",
			Message:            "kubelet is posting ready status",
		})
	}
	for i := range 50 {
		image := fmt.Sprint("registry.example.com/team/image-", i)
		node.Status.Images = append(node.Status.Images, v1.ContainerImage{
			Names:     []string{fmt.Sprintf("%s@sha256:%064x", image, i), image + ":v1.2.3"},
			SizeBytes: 100 << 20,
		})
	}
	return node
}
