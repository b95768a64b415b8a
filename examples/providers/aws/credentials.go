package aws

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	sdkconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// credentialsTimeout limits each attempt to get credentials. The SDK's cache drops its caller's
// deadline, so without it one request that hangs would block all later ones.
const credentialsTimeout = 10 * time.Second

// loadSDKConfig sends no request. Every request of the result goes through client's transport.
func loadSDKConfig(
	ctx context.Context, region string, file cloudConfig, client *awshttp.BuildableClient,
) (aws.Config, error) {
	client = client.WithTimeout(credentialsTimeout)
	sdk, err := sdkconfig.LoadDefaultConfig(ctx,
		sdkconfig.WithRegion(region),
		sdkconfig.WithHTTPClient(client),
		sdkconfig.WithEndpointCredentialOptions(func(o *endpointcreds.Options) { o.HTTPClient = client }),
	)
	if err != nil {
		return sdk, fmt.Errorf("%w; check the AWS environment variables and shared config", err)
	}
	if file.Global.RoleARN != "" {
		sdk.Credentials, err = assumeRole(sdk, file)
	}

	// A request to EC2 has the adapter's deadline. The SDK may have added a CA bundle to the client.
	if loaded, ok := sdk.HTTPClient.(*awshttp.BuildableClient); ok {
		sdk.HTTPClient = loaded.WithTimeout(0)
	}
	return sdk, err
}

// assumeRole returns the credentials of the file's RoleARN. They are fetched with those of sdk when
// they are first needed, and again before they expire.
func assumeRole(sdk aws.Config, file cloudConfig) (aws.CredentialsProvider, error) {
	role, err := arn.Parse(file.Global.RoleARN)
	if err != nil {
		return nil, err
	}
	override, err := file.override("sts", sdk.Region)
	if err != nil {
		return nil, err
	}

	client := sts.NewFromConfig(sdk, func(o *sts.Options) {
		// A role's trust policy may ask for these, as aws:SourceAccount and aws:SourceArn.
		o.APIOptions = append(o.APIOptions, smithyhttp.SetHeaderValue("X-Amz-Source-Account", role.AccountID))
		if source := file.Global.SourceARN; source != "" {
			o.APIOptions = append(o.APIOptions, smithyhttp.SetHeaderValue("X-Amz-Source-Arn", source))
		}

		if override.URL != "" {
			o.BaseEndpoint = &override.URL
		}
		overrideSigning(o, override, sts.WithSigV4SigningRegion, sts.WithSigV4SigningName)
	})
	provider := stscreds.NewAssumeRoleProvider(client, file.Global.RoleARN)
	return aws.NewCredentialsCache(provider, func(o *aws.CredentialsCacheOptions) {
		o.ExpiryWindow = time.Minute
	}), nil
}
