package ccm

// The files in testdata/v1 are accepted by a release, so they must load for good, with these values.
// Add files, and never change one. The first word of a file's name says which value it holds.

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/nodeaddr"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/nodegroup"
	"github.com/instancekit/instancekit/topology"
)

// checkReleased loads each file of a folder, and compares it with the value that its name stands for.
func checkReleased[T any](
	t *testing.T, folder string, values map[string]T, load func(path string) (T, error), options ...cmp.Option,
) {
	folder = filepath.Join("testdata", "v1", folder)
	files, err := os.ReadDir(folder)
	if err != nil {
		t.Fatal(err)
	}

	loaded := map[string]bool{}
	for _, file := range files {
		word, _, _ := strings.Cut(strings.TrimSuffix(file.Name(), filepath.Ext(file.Name())), "-")
		loaded[word] = true

		got, err := load(filepath.Join(folder, file.Name()))
		if err != nil {
			t.Error(err)
		} else if diff := cmp.Diff(values[word], got, options...); diff != "" {
			t.Errorf("%s (-want +got):\n%s", file.Name(), diff)
		}
	}
	if len(loaded) != len(values) {
		t.Errorf("%s has files for %v, and the test has %d values", folder, loaded, len(values))
	}
}

type providerKeys struct {
	Project string               `json:"project"`
	Labels  map[string]string    `json:"labels"`
	Ports   []intstr.IntOrString `json:"ports"`
	Sizes   []resource.Quantity  `json:"sizes"`
	Waits   []metav1.Duration    `json:"waits"`
	Since   metav1.Time          `json:"since"`
	Proxy   netip.Addr           `json:"proxy"`
	Retries *int                 `json:"retries"`
}

func networks(texts ...string) (prefixes []netip.Prefix) {
	for _, text := range texts {
		prefixes = append(prefixes, netip.MustParsePrefix(text))
	}
	return prefixes
}

var releasedTime = metav1.Date(2026, time.January, 5, 9, 0, 0, 0, time.UTC)

func TestReleasedConfigFiles(t *testing.T) {
	type result struct {
		Provider providerKeys
		Options  instances.Options
		Layout   nodegroup.Layout
	}
	defaults := instances.Options{MaxStaleness: 30 * time.Second}
	renames := map[string]string{"no": "010", "Main Hall": "main"}
	retries := 3

	values := map[string]result{
		"empty": {Options: defaults},
		"short": {
			Provider: providerKeys{
				Project: "0123",
				Labels:  map[string]string{"country": "no", "version": "1.10", "owner": "Zoë 😀", "path": "a/b"},
			},
			Options: instances.Options{
				MaxStaleness:  time.Minute,
				AnyClusterTag: true,
				Deletion:      instances.Deletion{Misses: 10},
			},
		},
		"every": {
			Provider: providerKeys{Project: "prod", Labels: map[string]string{"a": "b"}},
			Options: instances.Options{
				Timeout:           5 * time.Second,
				RequestsPerSecond: 2.5,
				Matchers: []mapper.Matcher{
					"name", "shortName", "nameAsID", "label:id", "annotation:example.com/id", "systemUUID", "ip",
				},
				ClusterTags:     []string{"cluster=prod", "owned"},
				AnyClusterTag:   true,
				ExcludeSelector: "edge in (a, b)",
				Deletion: instances.Deletion{
					Never:        true,
					Unclaimed:    true,
					MinNodeAge:   90 * time.Second,
					Misses:       4,
					MissInterval: 10 * time.Second,
					Witnesses:    mapper.Off,
					BlindHold:    mapper.Off,
				},
				Topology: topology.Policy{RegionFromZone: topology.DropLetter, Regions: renames, Zones: renames},
				Addresses: nodeaddr.Policy{
					Families: []v1.IPFamily{v1.IPv6Protocol, v1.IPv4Protocol},
					Include:  networks("10.0.0.0/8", "2001:db8::/32"),
					Exclude:  networks("10.1.0.0/16"),
					Trusted:  networks("172.16.0.0/12"),
				},
			},
			Layout: nodegroup.Layout{
				Tag:         "pool",
				DetachedTag: "detached",
				RevisionTag: "revision",
				Groups: []nodegroup.Group{
					{Name: "web", Role: "node", Min: 1, Max: 5, Target: 2, Revision: "007"},
					{Name: "2024", Role: "node", Min: 1, Max: 5, Target: 3, Revision: "007"},
					{Name: "bastions", Role: "bastion", Min: 1, Max: nodegroup.NoMax, Target: 1},
				},
			},
		},
		"provider": {
			Provider: providerKeys{
				Ports: []intstr.IntOrString{
					intstr.FromString("http"), intstr.FromString("80"), intstr.FromString("25%"),
					intstr.FromString("0123"), intstr.FromString("1.5"), intstr.FromString("true"),
					intstr.FromString("99999999999"),
				},
				Sizes: []resource.Quantity{
					resource.MustParse("2"), resource.MustParse("1500m"), resource.MustParse("4Gi"),
					resource.MustParse("500m"), resource.MustParse("1k"),
				},
				Waits:   []metav1.Duration{{}, {Duration: 90 * time.Second}, {Duration: time.Hour}},
				Since:   releasedTime,
				Proxy:   netip.MustParseAddr("192.0.2.1"),
				Retries: &retries,
			},
			Options: defaults,
		},
	}

	load := func(path string) (result, error) {
		config, err := loadConfig[providerKeys](setupFlags{cloudConfig: path}, nil)
		return result{config.provider, config.instances.Options(), config.nodeGroups.layout()}, err
	}
	checkReleased(t, "config", values, load, cmpopts.EquateComparable(netip.Prefix{}, netip.Addr{}))
}

func TestReleasedNodesFiles(t *testing.T) {
	nodeType := metav1.TypeMeta{Kind: "Node"}
	twoCPUs := v1.ResourceList{v1.ResourceCPU: resource.MustParse("2")}
	editedStatus := v1.NodeStatus{
		Capacity: twoCPUs,
		Conditions: []v1.NodeCondition{
			{Type: v1.NodeReady, Status: v1.ConditionTrue},
			{Type: v1.NodeNetworkUnavailable, Status: v1.ConditionFalse},
			{Type: "Other", Status: "fine"},
		},
	}
	inRack := func(name, rack string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: name, Labels: map[string]string{"rack": rack, "spot": "no", "version": "1.10"}}
	}

	values := map[string][]*v1.Node{
		"none": nil,
		"bare": {
			{TypeMeta: nodeType, ObjectMeta: metav1.ObjectMeta{Name: "a"}},
			{TypeMeta: nodeType, ObjectMeta: metav1.ObjectMeta{Name: "b"}},
		},
		"edited": {
			{ObjectMeta: inRack("0123", "7"), Status: editedStatus},
			{
				ObjectMeta: inRack("456", "8"),
				Spec:       v1.NodeSpec{ProviderID: "example://2", Unschedulable: true},
				Status:     editedStatus,
			},
		},
		"kubectl": {{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
			ObjectMeta: metav1.ObjectMeta{
				Name:              "worker-1",
				UID:               "uid-1",
				ResourceVersion:   "42",
				CreationTimestamp: releasedTime,
				DeletionTimestamp: &metav1.Time{Time: releasedTime.Add(24 * time.Hour)},
				Finalizers:        []string{"example.com/drain"},
				Labels:            map[string]string{"images": "cached", v1.LabelTopologyZone: "north-a"},
				Annotations: map[string]string{
					"alpha.kubernetes.io/provided-node-ip": "192.0.2.10",
					"owner":                                "Zoë 😀",
				},
				OwnerReferences: []metav1.OwnerReference{
					{APIVersion: "example.com/v1", Kind: "Claim", Name: "claim-1", UID: "uid-0"},
				},
			},
			Spec: v1.NodeSpec{
				PodCIDR:       "10.244.0.0/24",
				PodCIDRs:      []string{"10.244.0.0/24"},
				ProviderID:    "example://1001",
				Unschedulable: true,
				Taints: []v1.Taint{
					{Key: "node.cloudprovider.kubernetes.io/uninitialized", Value: "true", Effect: "NoSchedule"},
				},
			},
			Status: v1.NodeStatus{
				Addresses:   []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "192.0.2.10"}},
				Allocatable: v1.ResourceList{v1.ResourceCPU: resource.MustParse("1900m")},
				Capacity:    twoCPUs,
				Conditions: []v1.NodeCondition{{
					Type:               v1.NodeReady,
					Status:             v1.ConditionTrue,
					LastHeartbeatTime:  metav1.NewTime(releasedTime.Add(10 * time.Second)),
					LastTransitionTime: releasedTime,
					Reason:             "KubeletReady",
					Message:            "kubelet is posting ready status",
				}},
				DaemonEndpoints: v1.NodeDaemonEndpoints{KubeletEndpoint: v1.DaemonEndpoint{Port: 10250}},
				NodeInfo: v1.NodeSystemInfo{
					KubeletVersion: "v1.34.3",
					SystemUUID:     "11223344-5566-7788-99aa-bbccddeeff00",
				},
			},
		}},
	}

	// A file may have these bulky fields, but no result depends on them.
	checkReleased(t, "nodes", values, nodesFromFile,
		cmpopts.IgnoreFields(metav1.ObjectMeta{}, "ManagedFields"),
		cmpopts.IgnoreFields(v1.NodeStatus{}, "Images", "VolumesAttached", "VolumesInUse"))
}
