package bucket

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

const whereKeysGo = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"

// An identity is the one source of credentials that the environment names. No
// other is tried if it fails, as that could act under somebody else's name.
type identity struct {
	credentials.Provider
	failure string
}

// credentialsError is safe to show.
type credentialsError struct{ error }

// chooseIdentity follows the order of AWS's own tools. It contacts nobody.
func chooseIdentity(s *settings, remote http.RoundTripper) (*identity, error) {
	id, secret := os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY")
	nearby := func(limit time.Duration) *http.Client { // never through a proxy
		return &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: limit}
	}
	switch p := s.profile; {
	case id != "" && secret != "":
		// A Kubernetes Secret made from a file often ends in a newline.
		return &identity{Provider: &credentials.Static{Value: credentials.Value{
			AccessKeyID: strings.TrimSpace(id), SecretAccessKey: strings.TrimSpace(secret),
			SessionToken: strings.TrimSpace(os.Getenv("AWS_SESSION_TOKEN")), SignerType: credentials.SignatureV4,
		}}}, nil
	case id+secret != "":
		return nil, errors.New("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither")
	case os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "" && os.Getenv("AWS_PROFILE") == "":
		return &identity{&credentials.IAM{
			Client: &http.Client{Transport: remote}, Region: s.region, Endpoint: cmp.Or(os.Getenv("AWS_ENDPOINT_URL_STS"), os.Getenv("AWS_ENDPOINT_URL")),
		}, "cannot take AWS_ROLE_ARN with the token in AWS_WEB_IDENTITY_TOKEN_FILE"}, nil
	case p["role_arn"] != "":
		return nil, errors.New(`an AWS profile with role_arn is not supported; run eval "$(aws configure export-credentials --format env)" first`)
	case p["aws_access_key_id"]+p["aws_secret_access_key"]+p["credential_process"]+p["sso_role_name"] != "":
		return &identity{&credentials.FileAWSCredentials{}, "the AWS profile gives no credentials; check its two keys or its credential_process, or run 'aws sso login'"}, nil
	case os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		return nil, errors.New("the AWS profile holds no credentials; unset AWS_PROFILE to use AWS_WEB_IDENTITY_TOKEN_FILE")
	case os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")+os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI") != "":
		return &identity{&credentials.IAM{Client: nearby(10 * time.Second)}, "cannot get the credentials of the container's role"}, nil
	case strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true"):
		return nil, errors.New("no credentials for S3: " + whereKeysGo)
	}
	return &identity{&credentials.IAM{
		Client: nearby(2 * time.Second), Endpoint: strings.TrimRight(os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"), "/"),
	}, "no credentials for S3, and no instance role: " + whereKeysGo}, nil
}

// RetrieveWithCredContext keeps the library's errors to itself, since they can
// quote a token or a line of the credentials file.
func (i *identity) RetrieveWithCredContext(c *credentials.CredContext) (credentials.Value, error) {
	value, err := i.Provider.RetrieveWithCredContext(c)
	if err == nil && value.AccessKeyID != "" {
		return value, nil
	}
	failure := errors.New(i.failure)
	if refusal, ok := errors.AsType[credentials.ErrorResponse](err); ok && isCode(refusal.STSError.Code) {
		failure = fmt.Errorf("%w (%s)", failure, refusal.STSError.Code)
	} else if file, ok := errors.AsType[*fs.PathError](err); ok {
		failure = fmt.Errorf("%w (%s: %s)", failure, file.Path, file.Err.Error())
	} else if _, ok := errors.AsType[net.Error](err); ok {
		failure = fmt.Errorf("%w (the service did not answer)", failure)
	}
	return credentials.Value{}, credentialsError{failure}
}
