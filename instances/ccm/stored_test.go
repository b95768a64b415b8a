package ccm

// The files in testdata/v1 and testdata/v2 are accepted by a release, so they must load for good,
// with these values. Add files, and never change one.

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
	"github.com/instancekit/instancekit/instances/nodesync"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/nodegroup"
	"github.com/instancekit/instancekit/topology"
)

// checkFiles loads each file of a folder, and compares it with the value for the first word of its name.
func checkFiles[T any](
	t *testing.T, folder string, values map[string]T, load func(path string) (T, error), options ...cmp.Option,
) {
	folder = filepath.Join("testdata", folder)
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

var sampleTime = metav1.Date(2026, time.January, 5, 9, 0, 0, 0, time.UTC)

func TestStoredConfigFilesOfVersion1(t *testing.T) {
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
				MaxStaleness:      mapper.Off,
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
				Since:   sampleTime,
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
	checkFiles(t, "v1/config", values, load, cmpopts.EquateComparable(netip.Prefix{}, netip.Addr{}))
}

func TestStoredConfigFilesOfVersion2(t *testing.T) {
	type secretKeys struct {
		Token     string `json:"token" required:"true"`
		TokenFile string `json:"tokenFile" fileOf:"token"`
	}
	type result struct {
		Provider            secretKeys
		Shared, Metal, Idle instances.Options
		Sync                nodesync.Options
	}

	shared := Config{}.Options()
	shared.NamesakeMaxAge = 5 * time.Minute
	shared.TagLabels = map[string]string{"pool": "example.com/pool", "no": "010"}
	shared.Deletion = instances.Deletion{Misses: 4, MinNodeAge: time.Minute}
	shared.Addresses = nodeaddr.Policy{
		Families: []v1.IPFamily{v1.IPv4Protocol},
		External: networks("192.0.2.0/24"),
		Prefer:   networks("10.2.0.0/16", "10.1.0.0/16"),
		Order:    nodeaddr.BackendOrder,
	}

	metal := shared
	metal.MaxStaleness = Config{MaxStaleness: new(time.Duration)}.Options().MaxStaleness
	metal.TagLabels = map[string]string{}
	metal.Addresses.Order = nodeaddr.StableOrder
	metal.Deletion.Misses = 5

	sync := nodesync.Options{
		InstanceType: true, Labels: true, Topology: true, ProviderID: true, OutOfServiceAfter: 2 * time.Minute,
	}
	values := map[string]result{"added": {secretKeys{TokenFile: "token.txt"}, shared, metal, shared, sync}}

	load := func(path string) (result, error) {
		config, err := loadConfig[secretKeys](setupFlags{cloudConfig: path}, nil)
		parts := &partConfig{sections: config.instances.Parts, adjust: func(string, *instances.Options) {}}
		s := Setup[secretKeys]{Options: config.instances.Options(), partConfig: parts}
		metal, idle := s.PartOptions("metal", s.Options), s.PartOptions("idle", s.Options)
		return result{config.provider, s.Options, metal, idle, config.instances.Sync}, err
	}
	checkFiles(t, "v2/config", values, load, cmpopts.EquateComparable(netip.Prefix{}))
}
