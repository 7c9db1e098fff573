package bucket

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"regexp"

	"github.com/minio/minio-go/v7"
)

// ErrUnavailable marks a failure that may pass by itself.
var ErrUnavailable = errors.New("the store is unavailable")

// Error is a failure at one place in a bucket.
type Error struct {
	Verb, URL string
	Cause     error
}

func (e *Error) Error() string { return fmt.Sprintf("cannot %s %s: %v", e.Verb, e.URL, e.Cause) }
func (e *Error) Unwrap() error { return e.Cause }

var isCode = regexp.MustCompile(`^[A-Z][a-z][A-Za-z0-9]{1,48}$`).MatchString

var advice = map[string]string{
	"AccessDenied":                 "check the credentials, and what the bucket's policy allows them",
	"InvalidAccessKeyId":           "check the access key, and that it is meant for this endpoint",
	"SignatureDoesNotMatch":        "check the secret key",
	"ExpiredToken":                 "renew the credentials",
	"NoSuchBucket":                 "check the bucket's name, or create it",
	"RequestTimeTooSkewed":         "check this machine's clock",
	"AuthorizationHeaderMalformed": "set AWS_REGION to the bucket's region",
	"PermanentRedirect":            "set AWS_REGION to the bucket's region",
	"InvalidObjectState":           "restore the object from its archive",
}

// explain gives a cause in our own words. A store's message can repeat the
// access key or the session token, so only its code is passed on.
func explain(ctx context.Context, host string, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if failure, ok := errors.AsType[credentialsError](err); ok {
		return failure
	}
	if reply, ok := errors.AsType[minio.ErrorResponse](err); ok {
		return explainReply(host, reply)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the certificate of %s is not trusted; name its authority in AWS_CA_BUNDLE", host)
	}
	if local, ok := errors.AsType[*fs.PathError](err); ok {
		return errors.New(local.Error()) // which must not pass for a missing object
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("%w at %s: %s", ErrUnavailable, host, network.Err.Error())
	}
	return fmt.Errorf("%w at %s: its reply broke off, or is not that of an S3 endpoint", ErrUnavailable, host)
}

func explainReply(host string, reply minio.ErrorResponse) error {
	code := fmt.Sprint("status ", reply.StatusCode)
	if isCode(reply.Code) {
		code = reply.Code
	}
	switch status := reply.StatusCode; {
	case code == minio.NoSuchKey:
		return fs.ErrNotExist
	case status == http.StatusPreconditionFailed:
		return fs.ErrExist
	case status == http.StatusNotImplemented:
		return fmt.Errorf("%s answered %s: %w", host, code, errors.ErrUnsupported)
	case status >= 500, status == http.StatusTooManyRequests, code == "RequestTimeout", code == "ConditionalRequestConflict":
		return fmt.Errorf("%w at %s: it answered %s", ErrUnavailable, host, code)
	case advice[code] != "":
		return fmt.Errorf("%s answered %s; %s", host, code, advice[code])
	}
	return fmt.Errorf("%s answered %s", host, code)
}
