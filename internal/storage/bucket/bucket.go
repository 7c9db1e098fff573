// Package bucket reads and writes the objects of any S3-compatible store, which
// it finds as AWS's own tools do. No error of it shows a credential.
package bucket

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
)

const (
	uploadMark = "Tokentape-Upload"
	// Readers of a folder, Spark too, pass over a name that begins with a dot.
	trialObject = ".tokentape-check"
)

// with runs one operation, and explains its failure.
func with(ctx context.Context, verb, url string, do func(*minio.Core, name) error) error {
	n, err := parse(url)
	if err != nil {
		return err
	}
	client, err := connect()
	if err == nil {
		if err = do(client, n); err == nil {
			return nil
		}
		err = explain(ctx, client.EndpointURL().Host, err)
	}
	return &Error{verb, n.String(), err}
}

// CheckSettings reports what is wrong with a URL or the environment, without
// contacting anybody.
func CheckSettings(url string) error {
	return with(context.Background(), "use", url, func(*minio.Core, name) error { return nil })
}

// Size returns the size of an object, or an error that is fs.ErrNotExist.
func Size(ctx context.Context, url string) (size int64, err error) {
	err = with(ctx, "read", url, func(client *minio.Core, n name) error {
		if n.key == "" {
			return minio.ErrorResponse{Code: minio.NoSuchKey}
		}
		info, err := client.StatObject(ctx, n.bucket, n.key, minio.StatObjectOptions{})
		size = info.Size
		return err
	})
	return size, err
}

// Entry is an object or a folder in a listing.
type Entry struct {
	Path   string // below the folder that was listed
	Size   int64
	Folder bool
}

// List returns what is directly in a folder or, if deep, every object below it.
func List(ctx context.Context, folder string, deep bool) (entries []Entry, err error) {
	err = with(ctx, "list", folder, func(client *minio.Core, n name) error {
		prefix := strings.TrimPrefix(n.key+"/", "/")
		for object := range client.ListObjectsIter(ctx, n.bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: deep}) {
			if object.Err != nil {
				return object.Err
			}
			below, isFolder := strings.CutSuffix(strings.TrimPrefix(object.Key, prefix), "/")
			if below != "" && (!deep || !isFolder) {
				entries = append(entries, Entry{below, object.Size, isFolder})
			}
		}
		return ctx.Err() // the listing ends without a word
	})
	return entries, err
}

// Download fills a file with a whole object, and leaves it ready to be read.
func Download(ctx context.Context, url string, to *os.File) error {
	return with(ctx, "read", url, func(client *minio.Core, n name) error {
		if n.key == "" {
			return minio.ErrorResponse{Code: minio.NoSuchKey}
		}
		// The library tries again only until a reply begins.
		for attempt := 1; ; attempt++ {
			body, _, _, err := client.GetObject(ctx, n.bucket, n.key, minio.GetObjectOptions{})
			if err != nil {
				return err
			}
			size, err := io.Copy(io.NewOffsetWriter(to, 0), body)
			_ = body.Close()
			if err == nil {
				return to.Truncate(size)
			} else if attempt == attempts {
				return err
			}
		}
	})
}

// An Upload is content on its way to a bucket.
type Upload struct {
	URL     string
	Content *io.SectionReader
	// Replace allows an object to be there already; without it that is an fs.ErrExist.
	Replace bool
	// Patience is how long to keep trying while the store is unavailable.
	Patience time.Duration
}

// Send returns nil only once the store has checked the content against its
// digest, and said that it holds it.
func (u Upload) Send(ctx context.Context) error {
	mark, conditional := rand.Text(), !u.Replace
	for attempt, deadline := 1, time.Now().Add(u.Patience); ; attempt++ {
		err := with(ctx, "write", u.URL, func(client *minio.Core, n name) error { return u.put(ctx, client, n, mark, conditional) })
		switch {
		case errors.Is(err, errors.ErrUnsupported) && conditional:
			conditional = false
		case !errors.Is(err, ErrUnavailable) || attempt >= attempts && time.Now().After(deadline):
			return err
		default:
			select {
			case <-ctx.Done():
				return err
			case <-time.After(min(time.Duration(attempt)*minio.DefaultRetryUnit, time.Second)):
			}
		}
	}
}

func (u Upload) put(ctx context.Context, client *minio.Core, n name, mark string, conditional bool) error {
	// The mark tells another's object from our own, of an attempt whose reply was lost.
	taken := func() (exists, ours bool) {
		info, err := client.StatObject(ctx, n.bucket, n.key, minio.StatObjectOptions{})
		return err == nil, info.UserMetadata[uploadMark] == mark
	}
	// Some stores ignore the condition below.
	if !u.Replace {
		if exists, ours := taken(); ours {
			return nil
		} else if exists {
			return minio.ErrorResponse{StatusCode: http.StatusPreconditionFailed}
		}
	}
	options := minio.PutObjectOptions{
		UserMetadata: map[string]string{uploadMark: mark}, ContentType: contentType(n.key),
		DisableContentSha256: true, // signed chunks are what stores differ on most
	}
	if conditional {
		options.SetMatchETagExcept("*")
	}
	err := transfer(ctx, client, n, u.Content, options)
	if minio.ToErrorResponse(err).StatusCode == http.StatusPreconditionFailed {
		if _, ours := taken(); ours {
			return nil
		}
	}
	return err
}

// contentType lets a browser show a report.
func contentType(key string) string {
	return map[string]string{".html": "text/html; charset=utf-8", ".json": "application/json", ".md": "text/markdown; charset=utf-8"}[path.Ext(key)]
}

// Whole is all of a file, as an Upload's content.
func Whole(file *os.File) (*io.SectionReader, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(file, 0, info.Size()), nil
}

// Copy has the store copy an object of up to 5 GiB, in place of any at the new name.
func Copy(ctx context.Context, from, to string) error {
	target, err := parse(to)
	if err != nil {
		return err
	}
	return with(ctx, "copy", from, func(client *minio.Core, source name) error {
		_, err := client.Client.CopyObject(ctx,
			minio.CopyDestOptions{Bucket: target.bucket, Object: target.key},
			minio.CopySrcOptions{Bucket: source.bucket, Object: source.key})
		return err
	})
}

// Remove deletes an object, if it is there.
func Remove(ctx context.Context, url string) error {
	err := with(ctx, "delete", url, func(client *minio.Core, n name) error {
		return client.RemoveObject(ctx, n.bucket, n.key, minio.RemoveObjectOptions{})
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// CheckWritable writes an empty object in a folder, and deletes it if it may.
func CheckWritable(ctx context.Context, folder string) error {
	folder, err := Clean(folder)
	if err != nil {
		return err
	}
	trial := Upload{URL: folder + "/" + trialObject, Content: io.NewSectionReader(strings.NewReader(""), 0, 0), Replace: true}
	if failure, ok := errors.AsType[*Error](trial.Send(ctx)); ok {
		return &Error{"write to", folder, failure.Cause}
	}
	_ = Remove(ctx, trial.URL)
	return nil
}
