package aws

import (
	"cmp"
	"context"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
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

	file *cloudConfig // nil unless the file is in the format of cloud-provider-aws
}

// Provider is the CCM.
var Provider = ccm.Provider[Config, *types.Instance]{
	Name:         "aws",
	New:          newAdapter,
	DecodeConfig: decodeConfig,
}

func newAdapter(ctx context.Context, s ccm.Setup[Config]) (*instances.Instances[*types.Instance], error) {
	file := *cmp.Or(s.Config.file, &cloudConfig{})
	// As in cloud-provider-aws, AWS_REGION does not override an INI file's region.
	s.Config.Region = cmp.Or(file.region(), s.Config.Region)

	sdk, err := loadSDKConfig(ctx, s.Config.Region, file, awshttp.NewBuildableClient())
	if err != nil {
		return nil, err
	}

	override, err := file.override("ec2", s.Config.Region)
	if err != nil {
		return nil, err
	}
	if len(s.Options.Addresses.Families) == 0 {
		s.Options.Addresses.Families, err = file.families()
		if err != nil {
			return nil, err
		}
	}

	b, o := newBackend(sdk, s.Config, s.Options, override.applyToEC2)
	return instances.New(b, ids, o)
}

func (s serviceOverride) applyToEC2(o *ec2.Options) {
	if s.URL != "" {
		o.BaseEndpoint = &s.URL
	}
	overrideSigning(o, s, ec2.WithSigV4SigningRegion, ec2.WithSigV4SigningName)
}

// overrideSigning takes the SDK's setters, because each service has its own type of options.
func overrideSigning[O any](options *O, s serviceOverride, withRegion, withName func(string) func(*O)) {
	if s.SigningRegion != "" {
		withRegion(s.SigningRegion)(options)
	}
	if s.SigningName != "" {
		withName(s.SigningName)(options)
	}
}

// newBackend also fills in the options that the config file left out, as cloud-provider-aws behaves.
func newBackend(
	sdk aws.Config, c Config, o instances.Options, clientOptions ...func(*ec2.Options),
) (backend, instances.Options) {
	if o.Matchers == nil {
		o.Matchers = []mapper.Matcher{mapper.ByNameAsID, mapper.ByName}
	}
	if o.ClusterTags == nil {
		o.ClusterTags = []string{"kubernetes.io/cluster/" + c.ClusterID, "KubernetesCluster=" + c.ClusterID}
		o.AnyClusterTag = true
	}
	if len(o.Addresses.Families) == 0 {
		o.Addresses.Families = []v1.IPFamily{v1.IPv4Protocol}
	}
	o.Exclude = isFargate

	clientOptions = append(clientOptions, func(o *ec2.Options) {
		o.Retryer = aws.NopRetryer{} // retries would go on while we are throttled
		o.HTTPClient = plainBodies{o.HTTPClient}
		if c.Endpoint != "" {
			o.BaseEndpoint = &c.Endpoint
		}
	})
	return backend{
		client:   ec2.NewFromConfig(sdk, clientOptions...),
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
