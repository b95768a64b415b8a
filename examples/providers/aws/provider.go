package aws

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdkconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper"
)

// Config is the provider's part of the config file. Credentials come from the SDK's usual places.
type Config struct {
	Region    string `json:"region" env:"AWS_REGION" required:"true"`
	ClusterID string `json:"clusterID" required:"true"`
	// NameTag also matches a node to an instance by its Name tag.
	NameTag  bool   `json:"nameTag"`
	Endpoint string `json:"endpoint"`
}

// Provider is the CCM.
var Provider = ccm.Provider[Config, *types.Instance]{
	Name: "aws",
	New: func(ctx context.Context, s ccm.Setup[Config]) (*instances.Instances[*types.Instance], error) {
		sdk, err := sdkconfig.LoadDefaultConfig(ctx, sdkconfig.WithRegion(s.Config.Region))
		if err != nil {
			return nil, fmt.Errorf("%w; check the AWS environment variables and shared config", err)
		}
		b, o := newBackend(sdk, s.Config, s.Options)
		return instances.New(b, ids, o)
	},
}

// newBackend also fills in the options that the config file left out, as cloud-provider-aws behaves.
func newBackend(sdk aws.Config, c Config, o instances.Options) (backend, instances.Options) {
	if o.Matchers == nil {
		o.Matchers = []mapper.Matcher{mapper.ByNameAsID, mapper.ByName}
	}
	if o.ClusterTags == nil {
		o.ClusterTags, o.AnyClusterTag = []string{"kubernetes.io/cluster/" + c.ClusterID, "KubernetesCluster=" + c.ClusterID}, true
	}
	if len(o.Addresses.Families) == 0 {
		o.Addresses.Families = []v1.IPFamily{v1.IPv4Protocol}
	}
	o.Exclude = isFargate
	client := ec2.NewFromConfig(sdk, func(o *ec2.Options) {
		o.Retryer = aws.NopRetryer{} // retries would go on while we are throttled
		if c.Endpoint != "" {
			o.BaseEndpoint = &c.Endpoint
		}
	})
	return backend{
		client:   client,
		region:   c.Region,
		nameTag:  c.NameTag,
		families: o.Addresses.Families,
		queries:  clusterQueries(o.ClusterTags, o.AnyClusterTag),
	}, o
}

// isFargate picks out nodes that are no EC2 instances, and so must never be gone.
func isFargate(node *v1.Node) bool {
	if node.Spec.ProviderID == "" {
		return strings.HasPrefix(node.Name, "fargate-")
	}
	return strings.HasPrefix(path.Base(node.Spec.ProviderID), "fargate-")
}
