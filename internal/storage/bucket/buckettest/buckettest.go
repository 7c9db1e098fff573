// Package buckettest is as much of an S3 store as tests of failures need. The
// suite in testdata/interop uses a real one.
package buckettest

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"html"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// The store's one bucket, and the credentials in the environment.
const (
	URL       = "s3://tests"
	AccessKey = "secret-access-key"
	SecretKey = "secret-secret-key"
	Token     = "secret-session-token"
)

// A Fault stands before the store, and may pass a request on to it.
type Fault func(w http.ResponseWriter, r *http.Request, store http.Handler)

// Store keeps objects in memory.
type Store struct {
	mu      sync.Mutex
	objects map[string]object
	uploads []*object // in parts, which must come in order
	fault   Fault
}

type object struct {
	content []byte
	meta    http.Header
}

// Start serves a Store on loopback, and points the test's environment at it alone.
func Start(t *testing.T) *Store {
	s := &Store{objects: map[string]object{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		fault := s.fault
		s.mu.Unlock()
		if fault == nil {
			s.serve(w, r)
		} else {
			fault(w, r, http.HandlerFunc(s.serve))
		}
	}))
	t.Cleanup(server.Close)
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range map[string]string{
		"ENDPOINT_URL": server.URL, "REGION": "us-east-1", "EC2_METADATA_DISABLED": "true",
		"ACCESS_KEY_ID": AccessKey, "SECRET_ACCESS_KEY": SecretKey, "SESSION_TOKEN": Token,
		"CONFIG_FILE": os.DevNull, "SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv("AWS_"+name, value)
	}
	return s
}

// Fail sets the fault for the requests to come; nil ends it.
func (s *Store) Fail(fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = fault
}

// Refuse answers with an error whose message repeats the request's credentials, as S3's can.
func Refuse(status int, code string) Fault {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, html.EscapeString(fmt.Sprint(r.Header)))
	}
}

// Objects returns the content of each key.
func (s *Store) Objects() map[string][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	contents := map[string][]byte{}
	for key, o := range s.objects {
		contents[key] = o.content
	}
	return contents
}

func (s *Store) serve(w http.ResponseWriter, r *http.Request) {
	content, _ := io.ReadAll(r.Body)
	digest := md5.Sum(content)
	s.mu.Lock()
	defer s.mu.Unlock()
	_, key, _ := strings.Cut(r.URL.Path[1:], "/")
	stored, exists := s.objects[key]
	switch put := r.Method == http.MethodPut; {
	case key == "":
		s.list(w, r.FormValue("prefix"), r.FormValue("delimiter"))
	case put && r.Header.Get("X-Amz-Copy-Source") != "":
		s.copy(w, r, key)
	case put && r.Header.Get("Content-Md5") != base64.StdEncoding.EncodeToString(digest[:]):
		Refuse(http.StatusBadRequest, "BadDigest")(w, r, nil)
	case r.URL.Query().Has("uploads"):
		fmt.Fprintf(w, "<InitiateMultipartUploadResult><UploadId>%d</UploadId></InitiateMultipartUploadResult>", len(s.uploads))
		s.uploads = append(s.uploads, &object{meta: metadata(r)})
	case exists && r.Header.Get("If-None-Match") != "":
		Refuse(http.StatusPreconditionFailed, "PreconditionFailed")(w, r, nil)
	case r.URL.Query().Has("uploadId"):
		s.continueUpload(w, r, key, content)
	case put:
		s.objects[key] = object{content, metadata(r)}
	case r.Method == http.MethodDelete:
		delete(s.objects, key)
		w.WriteHeader(http.StatusNoContent)
	case !exists:
		Refuse(http.StatusNotFound, "NoSuchKey")(w, r, nil)
	default:
		maps.Copy(w.Header(), stored.meta)
		http.ServeContent(w, r, "", time.Now(), bytes.NewReader(stored.content))
	}
}

func metadata(r *http.Request) http.Header {
	meta := r.Header.Clone()
	maps.DeleteFunc(meta, func(name string, _ []string) bool { return !strings.HasPrefix(name, "X-Amz-Meta-") })
	return meta
}

func (s *Store) continueUpload(w http.ResponseWriter, r *http.Request, key string, part []byte) {
	id, _ := strconv.Atoi(r.URL.Query().Get("uploadId"))
	switch upload := s.uploads[id]; r.Method {
	case http.MethodPut:
		upload.content = append(upload.content, part...)
	case http.MethodPost:
		s.objects[key] = *upload
		fmt.Fprint(w, "<CompleteMultipartUploadResult><Bucket>tests</Bucket></CompleteMultipartUploadResult>")
	default:
		w.WriteHeader(http.StatusNoContent)
	}
}

func (s *Store) copy(w http.ResponseWriter, r *http.Request, to string) {
	source, _ := url.PathUnescape(r.Header.Get("X-Amz-Copy-Source"))
	_, from, _ := strings.Cut(strings.TrimPrefix(source, "/"), "/")
	stored, exists := s.objects[from]
	if !exists {
		Refuse(http.StatusNotFound, "NoSuchKey")(w, r, nil)
		return
	}
	s.objects[to] = stored
	fmt.Fprint(w, "<CopyObjectResult></CopyObjectResult>")
}

func (s *Store) list(w io.Writer, prefix, delimiter string) {
	var entries []string
	for _, key := range slices.Sorted(maps.Keys(s.objects)) {
		below, inside := strings.CutPrefix(key, prefix)
		if folder, _, deeper := strings.Cut(below, "/"); inside && deeper && delimiter != "" {
			entries = append(entries, fmt.Sprintf("<CommonPrefixes><Prefix>%s/</Prefix></CommonPrefixes>", html.EscapeString(prefix+folder)))
		} else if inside {
			entries = append(entries, fmt.Sprintf("<Contents><Key>%s</Key><Size>%d</Size></Contents>", html.EscapeString(key), len(s.objects[key].content)))
		}
	}
	fmt.Fprintf(w, "<ListBucketResult>%s</ListBucketResult>", strings.Join(slices.Compact(entries), ""))
}
