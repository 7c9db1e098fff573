package bucket

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/tokentape/tokentape/internal/storage/textfile"
)

const (
	whereKeysGo = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
	// credentialsLimit covers the library's retries, and a credential_process.
	credentialsLimit = time.Minute
)

// loadAWS reads the variables and the profile, and picks a source of credentials
// by AWS's standard chain. It asks that source nothing yet.
func loadAWS() (*settings, aws.CredentialsProvider, error) {
	configFile, err := readAWSFile("AWS_CONFIG_FILE", config.DefaultSharedConfigFilename())
	if err != nil {
		return nil, nil, err
	}
	if _, err := readAWSFile("AWS_SHARED_CREDENTIALS_FILE", config.DefaultSharedCredentialsFilename()); err != nil {
		return nil, nil, err
	}
	loaded, err := loadChain()
	if err != nil {
		return nil, nil, err
	}
	s, err := readSettings(loaded, configFile)
	return s, loaded.Credentials, err
}

func loadChain() (aws.Config, error) {
	hasKey := os.Getenv("AWS_ACCESS_KEY_ID") != ""
	if hasKey != (os.Getenv("AWS_SECRET_ACCESS_KEY") != "") {
		// The chain would go on, and could act under somebody else's name.
		return aws.Config{}, errors.New("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither")
	}
	options := connectionOptions()
	if !hasKey {
		// A profile that the user names comes before a token that a cluster provides.
		options = append(options, config.WithSharedConfigProfile(os.Getenv("AWS_PROFILE")))
	}
	if path := os.Getenv("AWS_CA_BUNDLE"); path != "" {
		pem, err := textfile.Read(path)
		if err != nil {
			return aws.Config{}, fmt.Errorf("AWS_CA_BUNDLE: %w", err)
		}
		options = append(options, config.WithCustomCABundle(bytes.NewReader(pem)))
	}
	loaded, err := config.LoadDefaultConfig(context.Background(), options...)
	if err != nil {
		return aws.Config{}, explainSettings(err)
	}
	return loaded, nil
}

// connectionOptions say how the services that hand out credentials are reached.
func connectionOptions() []func(*config.LoadOptions) error {
	remote := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		t.DisableKeepAlives = true
		t.TLSClientConfig.RootCAs, _ = x509.SystemCertPool() // for a CA bundle to add to
	})
	nearby := func(limit time.Duration) *http.Client { // never through a proxy
		return &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: limit}
	}
	return []func(*config.LoadOptions) error{
		config.WithHTTPClient(remote),
		config.WithLogger(logging.Nop{}),
		config.WithDefaultRegion("us-east-1"), // for STS, which needs one
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = time.Minute }),
		config.WithEndpointCredentialOptions(func(o *endpointcreds.Options) { o.HTTPClient = nearby(10 * time.Second) }),
		config.WithEC2RoleCredentialOptions(func(o *ec2rolecreds.Options) {
			o.Client = imds.New(imds.Options{HTTPClient: nearby(2 * time.Second)})
		}),
	}
}

// explainSettings does not repeat the library's errors, which can quote a value.
func explainSettings(err error) error {
	if role, ok := errors.AsType[config.SharedConfigAssumeRoleError](err); ok {
		return fmt.Errorf("the AWS profile's source_profile %q is missing, or holds no credentials", role.Profile)
	}
	if absent, ok := errors.AsType[config.SharedConfigProfileNotExistError](err); ok {
		return fmt.Errorf("AWS_PROFILE names %q, which is in neither AWS's config file nor its credentials file", absent.Profile)
	}
	if _, ok := errors.AsType[config.AssumeRoleTokenProviderNotSetError](err); ok {
		return errors.New(`the AWS profile asks for an MFA code; run eval "$(aws configure export-credentials --format env)" first`)
	}
	return errors.New("an AWS_ variable, the AWS profile or its CA bundle is incomplete or not valid; 'aws configure list' shows what is set")
}

// An identity hands the chain's credentials to the S3 client.
type identity struct {
	source  aws.CredentialsProvider
	failure string // what to say if it gives none
}

// credentialsError is safe to show.
type credentialsError struct {
	error
	passing bool
}

func (e credentialsError) Is(target error) bool { return e.passing && target == ErrUnavailable }

// mayPass reports whether a service was busy or silent. A machine without an
// instance role is silent for good.
func (i *identity) mayPass(err error) bool {
	return err != nil && !aws.IsCredentialsProvider(i.source, &ec2rolecreds.Provider{}) &&
		retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
}

func newIdentity(source aws.CredentialsProvider) (*identity, error) {
	ofInstance := aws.IsCredentialsProvider(source, &ec2rolecreds.Provider{})
	ofContainer := aws.IsCredentialsProvider(source, &endpointcreds.Provider{})
	switch {
	case (ofInstance || ofContainer) && os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		return nil, errors.New("the AWS profile holds no credentials; unset AWS_PROFILE to use AWS_WEB_IDENTITY_TOKEN_FILE")
	case ofInstance && strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true"):
		return nil, errors.New("no credentials for S3: " + whereKeysGo)
	case ofInstance:
		return &identity{source, "no credentials for S3, and no instance role: " + whereKeysGo}, nil
	case ofContainer:
		return &identity{source, "cannot get the credentials of the container's role"}, nil
	case aws.IsCredentialsProvider(source, &stscreds.WebIdentityRoleProvider{}):
		return &identity{source, "cannot take AWS_ROLE_ARN with the token in AWS_WEB_IDENTITY_TOKEN_FILE"}, nil
	case aws.IsCredentialsProvider(source, &stscreds.AssumeRoleProvider{}):
		return &identity{source, "cannot take the AWS profile's role_arn"}, nil
	}
	return &identity{source, "the AWS profile gives no credentials; check its two keys or its credential_process, or run 'aws sso login'"}, nil
}

// IsExpired leaves caching and renewal to the chain.
func (*identity) IsExpired() bool { return true }

func (i *identity) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	return i.Retrieve()
}

func (i *identity) Retrieve() (credentials.Value, error) {
	ctx, cancel := context.WithTimeout(context.Background(), credentialsLimit)
	defer cancel()
	got, err := i.source.Retrieve(ctx)
	if err != nil || !got.HasKeys() {
		return credentials.Value{}, credentialsError{errors.New(i.failure + safeCause(err)), i.mayPass(err)}
	}
	// A Kubernetes Secret made from a file often ends in a newline.
	return credentials.Value{
		AccessKeyID:     strings.TrimSpace(got.AccessKeyID),
		SecretAccessKey: strings.TrimSpace(got.SecretAccessKey),
		SessionToken:    strings.TrimSpace(got.SessionToken),
		SignerType:      credentials.SignatureV4,
	}, nil
}

// safeCause leaves out the error's own text, which can quote a token or what a
// credential_process printed.
func safeCause(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok && isCode(refusal.ErrorCode()) {
		return " (" + refusal.ErrorCode() + ")"
	}
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return " (" + file.Path + ": " + file.Err.Error() + ")"
	}
	if _, ok := errors.AsType[net.Error](err); ok {
		return " (the service did not answer)"
	}
	return ""
}
