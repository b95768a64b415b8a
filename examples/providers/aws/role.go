package aws

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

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

	// The cache drops its caller's deadline, so one request that hangs would block all later ones.
	withDeadline := aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		return provider.Retrieve(ctx)
	})
	return aws.NewCredentialsCache(withDeadline, func(o *aws.CredentialsCacheOptions) {
		o.ExpiryWindow = time.Minute
	}), nil
}
