package aws

// This file reads the INI file of cloud-provider-aws.

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/examples/providers/internal/ini"
	"github.com/instancekit/instancekit/instances/ccm"
)

// cloudConfig has the keys that matter for nodes. The file's other keys are for load balancers and routes.
type cloudConfig struct {
	Global struct {
		Region, Zone                              string
		KubernetesClusterID, KubernetesClusterTag string
		RoleARN, SourceARN                        string
		NodeIPFamilies                            []string
	}
	ServiceOverride map[string]*serviceOverride
}

// A serviceOverride replaces the endpoint of one service in one region.
type serviceOverride struct {
	Service, Region, URL       string
	SigningRegion, SigningName string
}

// regionOfZone also finds the region of a local zone, such as us-west-2-lax-1a.
var regionOfZone = regexp.MustCompile(`^[a-z-]+-[0-9]+`)

func decodeConfig(data []byte) (Config, error) {
	file, _, iniErr := ini.Decode[cloudConfig](data)
	if iniErr != nil {
		_, yamlErr := ccm.Decode[map[string]any]("as YAML", data)
		if yamlErr == nil {
			return Config{}, errors.ErrUnsupported
		}
		return Config{}, fmt.Errorf("the file cannot be read in either format\n"+
			"as INI: %w; write sections like [Global], and keys like Region = eu-west-1\n%w", iniErr, yamlErr)
	}

	global := file.Global
	clusterID := cmp.Or(global.KubernetesClusterID, global.KubernetesClusterTag)
	switch {
	case clusterID == "":
		return Config{}, errors.New("KubernetesClusterID is missing, and this CCM does not read it from its own " +
			"instance; add it to [Global], with the NAME of the instances' tag kubernetes.io/cluster/NAME")
	case global.KubernetesClusterTag != "" && global.KubernetesClusterTag != clusterID:
		return Config{}, errors.New("KubernetesClusterID and KubernetesClusterTag differ; remove the wrong one")
	case global.Zone != "" && file.region() == "":
		return Config{}, fmt.Errorf("the Zone %.80q is in no region; write it like eu-west-1b", global.Zone)
	case global.RoleARN != "" && !arn.IsARN(global.RoleARN):
		return Config{}, fmt.Errorf("the RoleARN %.80q is no ARN; write it like arn:aws:iam::123456789012:role/NAME",
			global.RoleARN)
	}
	return Config{Region: file.region(), ClusterID: clusterID, file: &file}, nil
}

// region returns "" if the file does not say. As in cloud-provider-aws, Zone comes before Region.
func (c cloudConfig) region() string {
	if c.Global.Zone != "" {
		return regionOfZone.FindString(c.Global.Zone)
	}
	return c.Global.Region
}

func (c cloudConfig) families() ([]v1.IPFamily, error) {
	known := map[string]v1.IPFamily{"ipv4": v1.IPv4Protocol, "ipv6": v1.IPv6Protocol}
	var families []v1.IPFamily
	for _, name := range c.Global.NodeIPFamilies {
		family, ok := known[strings.ToLower(name)]
		if !ok {
			return nil, fmt.Errorf("NodeIPFamilies is %.80q; write ipv4 or ipv6, and repeat the key for both", name)
		}
		if !slices.Contains(families, family) {
			families = append(families, family)
		}
	}
	return families, nil
}

// override returns the section for a service in a region, which is empty if there is none.
func (c cloudConfig) override(service, region string) (serviceOverride, error) {
	var found serviceOverride
	for _, name := range slices.Sorted(maps.Keys(c.ServiceOverride)) {
		o := *c.ServiceOverride[name]
		if !strings.EqualFold(strings.TrimSpace(o.Service), service) {
			continue
		}

		o.Region = strings.TrimSpace(o.Region)
		o.URL = strings.TrimSpace(o.URL)
		endpoint, err := url.Parse(o.URL)
		switch {
		case o.Region == "":
			return found, fmt.Errorf("[ServiceOverride %q] has no Region; add it", name)
		case o.Region != region:
			continue
		case err != nil || endpoint.Host == "":
			return found, fmt.Errorf("[ServiceOverride %q] has no usable URL; write it like https://%s.example.com",
				name, service)
		case found.URL != "":
			return found, fmt.Errorf("[ServiceOverride %q] is the second for %s in %s; remove one",
				name, service, region)
		}
		found = o
	}
	return found, nil
}
