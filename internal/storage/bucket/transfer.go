package bucket

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"io"

	"github.com/minio/minio-go/v7"
)

// partSize is the most that is sent in one request. S3 takes 5 GiB.
var partSize int64 = 4 << 30

func transfer(ctx context.Context, client *minio.Core, n name, content *io.SectionReader, options minio.PutObjectOptions) error {
	if content.Size() > partSize {
		return transferParts(ctx, client, n, content, options)
	}
	body, digest, err := withDigest(content)
	if err == nil {
		_, err = client.PutObject(ctx, n.bucket, n.key, body, content.Size(), digest, "", options)
	}
	return err
}

// transferParts is not left to the library, which drops the options' condition
// from the last request, the only one where a store looks at it.
func transferParts(ctx context.Context, client *minio.Core, n name, content *io.SectionReader, options minio.PutObjectOptions) (err error) {
	id, err := client.NewMultipartUpload(ctx, n.bucket, n.key, minio.PutObjectOptions{UserMetadata: options.UserMetadata, ContentType: options.ContentType})
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			// The store would keep the parts, unseen, and charge for them.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), connectLimit)
			defer cancel()
			_ = client.AbortMultipartUpload(ctx, n.bucket, n.key, id)
		}
	}()
	var parts []minio.CompletePart
	for at := int64(0); at < content.Size(); at += partSize {
		size := min(partSize, content.Size()-at)
		body, digest, err := withDigest(io.NewSectionReader(content, at, size))
		if err != nil {
			return err
		}
		part, err := client.PutObjectPart(ctx, n.bucket, n.key, id, len(parts)+1, body, size,
			minio.PutObjectPartOptions{Md5Base64: digest, DisableContentSha256: options.DisableContentSha256})
		if err != nil {
			return err
		}
		parts = append(parts, minio.CompletePart{PartNumber: len(parts) + 1, ETag: part.ETag})
	}
	options.UserMetadata, options.ContentType = nil, ""
	_, err = client.CompleteMultipartUpload(ctx, n.bucket, n.key, id, parts, options)
	return err
}

// withDigest returns a body without Seek, so that Send tries again and not the library,
// which would rewind a reader that an attempt refused in mid-body may still be reading.
func withDigest(content *io.SectionReader) (body io.Reader, digest string, err error) {
	hash := md5.New()
	_, err = io.Copy(hash, io.NewSectionReader(content, 0, content.Size()))
	return struct{ io.Reader }{io.NewSectionReader(content, 0, content.Size())}, base64.StdEncoding.EncodeToString(hash.Sum(nil)), err
}
