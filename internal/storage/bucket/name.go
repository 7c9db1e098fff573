package bucket

import (
	"errors"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7/pkg/s3utils"
)

const scheme = "s3://"

// Is reports whether a path is meant for a bucket, even if it is mistyped.
func Is(path string) bool { return len(path) >= 3 && strings.EqualFold(path[:3], "s3:") }

// A name is a bucket and a key in it, which has no slash at either end.
type name struct{ bucket, key string }

// parse never repeats a URL that it refuses, since that may hold a key.
func parse(url string) (name, error) {
	if len(url) < len(scheme) || !strings.EqualFold(url[:len(scheme)], scheme) {
		return name{}, errors.New("write a place in a bucket as s3://BUCKET/KEY, with two slashes")
	}
	bucket, key, _ := strings.Cut(url[len(scheme):], "/")
	key = strings.TrimRight(key, "/")
	switch {
	case strings.ContainsAny(bucket, ":@"):
		return name{}, errors.New("an s3:// URL holds no keys, host or port; set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL")
	case s3utils.CheckValidBucketName(bucket) != nil:
		return name{}, errors.New("an s3:// URL begins with a bucket's name, of 3 to 63 letters, digits, dots and dashes")
	case key != "" && slices.ContainsFunc(strings.Split(key, "/"), isOdd):
		return name{}, errors.New("an s3:// URL cannot have an empty part, . or .. between its slashes")
	}
	return name{bucket, key}, nil
}

// isOdd is true of the parts that some stores keep and others resolve.
func isOdd(part string) bool { return part == "" || part == "." || part == ".." }

func (n name) String() string { return strings.TrimSuffix(scheme+n.bucket+"/"+n.key, "/") }

// Clean checks a URL, and returns it without a closing slash.
func Clean(url string) (string, error) {
	n, err := parse(url)
	if err != nil {
		return "", err
	}
	return n.String(), nil
}
