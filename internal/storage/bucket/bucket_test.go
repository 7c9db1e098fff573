package bucket

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/tokentape/tokentape/internal/storage/bucket/buckettest"
)

const object = buckettest.URL + "/folder/file"

func TestMain(m *testing.M) {
	minio.DefaultRetryUnit = time.Millisecond
	os.Exit(m.Run())
}

func upload(content string) Upload {
	return Upload{URL: object, Content: io.NewSectionReader(strings.NewReader(content), 0, int64(len(content)))}
}

func download(t *testing.T) (string, error) {
	file, err := os.Create(filepath.Join(t.TempDir(), "file"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := Download(t.Context(), object, file); err != nil {
		return "", err
	}
	content, err := io.ReadAll(file)
	return string(content), err
}

func wantError(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "secret-") {
		t.Errorf("got %v; want %q, and no secret", err, says)
	}
}

func TestRefusalsGiveTheCauseAndNoSecret(t *testing.T) {
	store := buckettest.Start(t)
	for _, c := range []struct {
		status     int
		code, says string
	}{
		{403, "InvalidAccessKeyId", "check the access key"},
		{400, "ExpiredToken", "renew"},
		{404, "NoSuchBucket", "check the bucket's name"},
		{400, buckettest.Token, "status 400"},
		{503, "SlowDown", "unavailable"},
	} {
		store.Fail(buckettest.Refuse(c.status, c.code))
		_, listing := List(t.Context(), object, true)
		_, reading := download(t)
		for _, err := range []error{listing, reading, upload("x").Send(t.Context()), CheckWritable(t.Context(), object), Remove(t.Context(), object)} {
			wantError(t, err, c.says)
			if errors.Is(err, ErrUnavailable) != (c.status == 503) || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%v is of the wrong kind", err)
			}
		}
	}
}

func TestBadNamesAndSettingsAreNotRepeated(t *testing.T) {
	for url, says := range map[string]string{
		"s3://id:secret-1@tests/a": "holds no keys", "s3:/tests/secret-1": "two slashes", "s3://": "bucket's name",
		"s3://tests?token=secret-1": "bucket's name", "s3://tests/a/../secret-1": "between its slashes",
	} {
		_, err := Clean(url)
		wantError(t, err, says)
	}
	broken := filepath.Join(t.TempDir(), "credentials")
	if err := os.WriteFile(broken, []byte("[default]\naws_secret_access_key = secret-1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range [][3]string{
		{"AWS_ENDPOINT_URL", "http://id:secret-1@127.0.0.1", "no password"},
		{"AWS_SECRET_ACCESS_KEY", "", "set both"},
		{"AWS_SHARED_CREDENTIALS_FILE", broken, "incomplete"},
		{"AWS_PROFILE", "absent", "neither"},
	} {
		t.Run(c[0], func(t *testing.T) {
			buckettest.Start(t)
			t.Setenv(c[0], c[1])
			wantError(t, CheckSettings(object), c[2])
		})
	}
}

func TestAnAWSFileThatCannotBeReadIsNotPassedOver(t *testing.T) {
	const profile = "[default]\nendpoint_url = http://127.0.0.1:1\n"
	saved := func(content string) string {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	folder := t.TempDir()
	utf16 := "\xff\xfe" + strings.Join(strings.Split(profile, ""), "\x00") + "\x00"
	for path, says := range map[string]string{
		folder:                         folder,
		saved("[default]\nsecret-1\n"): "has a line",
		saved("\uFEFF" + profile):      "byte-order mark",
		saved(utf16):                   "byte-order mark",
	} {
		for _, variable := range []string{"AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"} {
			buckettest.Start(t)
			t.Setenv(variable, path)
			wantError(t, CheckSettings(object), says)
		}
	}
}

func TestAnUploadWhoseReplyWasLostIsOursAndAnothersIsNot(t *testing.T) {
	store := buckettest.Start(t)
	var lost atomic.Bool
	store.Fail(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPut && !lost.Swap(true) {
			next.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	})
	if err := upload("first").Send(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := upload("second").Send(t.Context()); !errors.Is(err, fs.ErrExist) || string(store.Objects()["folder/file"]) != "first" {
		t.Errorf("got %v, and the bucket holds %q", err, store.Objects())
	}
}

func TestAnUploadRefusedInMidBodyIsSentAgainWhole(t *testing.T) {
	store := buckettest.Start(t)
	var tries atomic.Int32
	store.Fail(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPut && tries.Add(1) < attempts {
			buckettest.Refuse(http.StatusServiceUnavailable, "SlowDown")(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	})
	content := strings.Repeat("0123456789.", 1<<20)
	if err := upload(content).Send(t.Context()); err != nil || string(store.Objects()["folder/file"]) != content {
		t.Errorf("%d bytes arrived, with error %v", len(store.Objects()["folder/file"]), err)
	}
}

func TestAnUploadAlteredOnTheWayIsNotConfirmed(t *testing.T) {
	store := buckettest.Start(t)
	store.Fail(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		content, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(bytes.ToUpper(content)))
		next.ServeHTTP(w, r)
	})
	wantError(t, upload("content").Send(t.Context()), "BadDigest")
}

func TestADownloadThatBreaksOffIsTriedAgainAndNeverPassesForWhole(t *testing.T) {
	store := buckettest.Start(t)
	if err := upload("content").Send(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, breaks := range []int32{attempts - 1, attempts} {
		var tries atomic.Int32
		store.Fail(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if tries.Add(1) > breaks {
				next.ServeHTTP(w, r)
				return
			}
			w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
			w.Header().Set("Content-Length", "100")
			fmt.Fprint(w, "a longer and older content")
		})
		if got, err := download(t); breaks < attempts && got != "content" || breaks == attempts && !errors.Is(err, ErrUnavailable) {
			t.Errorf("after %d breaks: %q, %v", breaks, got, err)
		}
	}
}

func TestCredentialsComeFromAProfileOrARole(t *testing.T) {
	const expiry = "2999-01-01T00:00:00Z"
	var wasBusy atomic.Bool
	roles := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/latest/api/token":
			w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "60")
			fmt.Fprint(w, "token")
		case r.URL.Path == "/latest/meta-data/iam/security-credentials/":
			fmt.Fprint(w, "name")
		case r.URL.Path == "/latest/meta-data/iam/security-credentials/name":
			fmt.Fprintf(w, `{"Code":"Success","AccessKeyId":"of-instance","SecretAccessKey":"s","Token":"t","Expiration":%q}`, expiry)
		case r.FormValue("RoleArn") == "arn:busy" && !wasBusy.Swap(true):
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.FormValue("Action") == "AssumeRole" && strings.Contains(r.Header.Get("Authorization"), "Credential=secret-trusted/"):
			fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials>
				<AccessKeyId>of-%s</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>%s</Expiration>
				</Credentials></AssumeRoleResult></AssumeRoleResponse>`, strings.TrimPrefix(r.FormValue("RoleArn"), "arn:"), expiry)
		case r.FormValue("Action") == "AssumeRole":
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprint(w, "<ErrorResponse><Error><Code>AccessDenied</Code><Message>not secret-stranger</Message></Error></ErrorResponse>")
		case r.Method == http.MethodGet:
			fmt.Fprintf(w, `{"AccessKeyId":"of-container","SecretAccessKey":"s","Token":"t","Expiration":%q}`, expiry)
		case r.FormValue("WebIdentityToken") == "secret-good":
			fmt.Fprintf(w, `<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><AssumeRoleWithWebIdentityResult><Credentials>
				<AccessKeyId>of-role</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>%s</Expiration>
				</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`, expiry)
		default:
			http.Error(w, "bad token "+r.FormValue("WebIdentityToken"), http.StatusBadRequest)
		}
	}))
	defer roles.Close()
	file := func(content string) string {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	role := func(token string) map[string]string {
		return map[string]string{"WEB_IDENTITY_TOKEN_FILE": file(token), "ROLE_ARN": "role", "ENDPOINT_URL_STS": roles.URL}
	}
	profile := func(lines string) map[string]string {
		return map[string]string{"PROFILE": "p", "CONFIG_FILE": file("[profile p]\n" + lines), "ENDPOINT_URL_STS": roles.URL}
	}
	assumed := func(role, key string) map[string]string {
		return profile("role_arn = arn:" + role + "\nsource_profile = q\n[profile q]\naws_access_key_id = " + key + "\naws_secret_access_key = s\n")
	}
	namedBesideAToken := profile("aws_access_key_id = of-named\naws_secret_access_key = s\n")
	maps.Copy(namedBesideAToken, role("secret-good"))
	ofEnvironment := assumed("assumed", "secret-trusted")
	maps.Copy(ofEnvironment, map[string]string{"ACCESS_KEY_ID": "of-environment\n", "SECRET_ACCESS_KEY": "s\n"})
	for want, environment := range map[string]map[string]string{
		"of-profile":              {"PROFILE": "p", "SHARED_CREDENTIALS_FILE": file("[p]\naws_access_key_id = of-profile\naws_secret_access_key = s\n")},
		"of-role":                 role("secret-good"),
		"of-container":            {"CONTAINER_CREDENTIALS_FULL_URI": roles.URL},
		"cannot take":             role("secret-bad"),
		"no credentials":          {},
		"of-environment":          ofEnvironment,
		"of-default":              {"SHARED_CREDENTIALS_FILE": file("[default]\r\naws_access_key_id = of-default\r\naws_secret_access_key = s\r\n")},
		"MFA code":                profile("role_arn = arn:r\nmfa_serial = m\nsource_profile = p\naws_access_key_id = a\naws_secret_access_key = s\n"),
		`source_profile "q"`:      profile("role_arn = arn:r\nsource_profile = q\n"),
		"of-named":                namedBesideAToken,
		"of-assumed":              assumed("assumed", "secret-trusted"),
		"of-busy":                 assumed("busy", "secret-trusted"),
		"role_arn (AccessDenied)": assumed("assumed", "secret-stranger"),
		"of-process":              profile("credential_process = cat " + file(`{"Version":1,"AccessKeyId":"of-process","SecretAccessKey":"s"}`)),
		"of-two words":            profile(`credential_process = printf '{"Version":1,"AccessKeyId":"%s","SecretAccessKey":"s"}' "of-two words"`),
		"its credential_process":  profile("credential_process = echo secret-1"),
		"of-instance":             {"EC2_METADATA_DISABLED": "", "EC2_METADATA_SERVICE_ENDPOINT": roles.URL},
	} {
		t.Run(want, func(t *testing.T) {
			store := buckettest.Start(t)
			t.Setenv("AWS_ACCESS_KEY_ID", "")
			t.Setenv("AWS_SECRET_ACCESS_KEY", "")
			for name, value := range environment {
				t.Setenv("AWS_"+name, value)
			}
			var signed atomic.Bool
			store.Fail(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				signed.Store(strings.Contains(r.Header.Get("Authorization"), "Credential="+want+"/"))
				next.ServeHTTP(w, r)
			})
			if _, err := List(t.Context(), object, true); !strings.HasPrefix(want, "of-") {
				wantError(t, err, want)
			} else if err != nil || !signed.Load() {
				t.Errorf("signed with the key: %v; error: %v", signed.Load(), err)
			}
		})
	}
}

func TestAnUploadWaitsForARolesServiceButNotForItsRefusal(t *testing.T) {
	const failures = 2 * attempts
	for status, wantTries := range map[int]int32{http.StatusServiceUnavailable: failures + 1, http.StatusForbidden: 1} {
		var tries atomic.Int32
		roles := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if tries.Add(1) <= failures {
				w.WriteHeader(status)
				return
			}
			fmt.Fprint(w, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
				<AccessKeyId>a</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>
				</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`)
		}))
		t.Cleanup(roles.Close)
		buckettest.Start(t)
		token := filepath.Join(t.TempDir(), "token")
		if err := os.WriteFile(token, []byte("secret-1"), 0o600); err != nil {
			t.Fatal(err)
		}
		for name, value := range map[string]string{
			"ACCESS_KEY_ID": "", "SECRET_ACCESS_KEY": "", "WEB_IDENTITY_TOKEN_FILE": token, "ROLE_ARN": "role", "ENDPOINT_URL_STS": roles.URL, "MAX_ATTEMPTS": "1",
		} {
			t.Setenv("AWS_"+name, value)
		}
		patient := upload("x")
		patient.Replace, patient.Patience = true, time.Minute
		if err := patient.Send(t.Context()); (err == nil) != (wantTries > 1) || tries.Load() != wantTries {
			t.Errorf("status %d: %v after %d tries", status, err, tries.Load())
		}
	}
}

func TestAProfileCanNameTheStore(t *testing.T) {
	for _, lines := range []string{
		"endpoint_url = http://127.0.0.1:1\ns3 =\n  addressing_style = virtual",
		"s3 =\n  endpoint_url = http://127.0.0.1:1\n  addressing_style = virtual",
		"services = own\n[services own]\ns3 =\n  endpoint_url = http://127.0.0.1:1\n  addressing_style = virtual",
	} {
		buckettest.Start(t)
		path := filepath.Join(t.TempDir(), "config")
		if err := os.WriteFile(path, []byte("[default]\nregion = eu-west-1\n"+lines+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		t.Setenv("AWS_CONFIG_FILE", path)
		t.Setenv("AWS_ENDPOINT_URL", "")
		t.Setenv("AWS_REGION", "")
		if s, _, err := loadAWS(); err != nil || s.endpoint.Host != "127.0.0.1:1" || s.region != "eu-west-1" || !s.virtualHost {
			t.Errorf("%q gave %+v, %v", lines, s, err)
		}
	}
}
