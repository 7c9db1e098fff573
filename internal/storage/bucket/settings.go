package bucket

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"gopkg.in/ini.v1"
)

// settings say which store to use. Variables come before the profile.
type settings struct {
	endpoint    *url.URL
	region      string // if empty, the store is asked
	caBundle    string
	virtualHost bool // the bucket's name goes in the host
	profile     profile
}

// A profile holds the keys of its sections in both of AWS's files. A nested one
// is written as s3.endpoint_url.
type profile map[string]string

func readSettings() (*settings, error) {
	p, err := readProfile()
	if err != nil {
		return nil, err
	}
	s := &settings{
		region:      cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), p["region"]),
		caBundle:    cmp.Or(os.Getenv("AWS_CA_BUNDLE"), p["ca_bundle"]),
		virtualHost: p["s3.addressing_style"] == "virtual",
		profile:     p,
	}
	amazon := "https://s3.amazonaws.com" // the library picks the region's host
	if strings.HasPrefix(s.region, "cn-") {
		amazon = "https://s3." + s.region + ".amazonaws.com.cn"
	}
	endpoint := cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), p["s3.endpoint_url"], p["endpoint_url"], amazon)
	u, err := url.Parse(strings.TrimRight(strings.TrimSpace(endpoint), "/"))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.Path+u.RawQuery+u.Fragment != "" {
		// Not repeated, since a URL can hold a password.
		return nil, errors.New("the S3 endpoint (AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL or the profile's) must be like https://HOST:PORT, with no password or path")
	}
	s.endpoint = u
	return s, nil
}

func readProfile() (profile, error) {
	config, err := loadINI("AWS_CONFIG_FILE", "config")
	if err != nil {
		return nil, err
	}
	secrets, err := loadINI("AWS_SHARED_CREDENTIALS_FILE", "credentials")
	if err != nil {
		return nil, err
	}
	p, name := profile{}, cmp.Or(os.Getenv("AWS_PROFILE"), "default")
	found := name == "default"
	if found {
		p.add(config, name)
	}
	found = p.add(config, "profile "+name) || found
	found = p.add(secrets, name) || found
	if !found {
		return nil, fmt.Errorf("AWS_PROFILE names %q, which is in neither AWS's config file nor its credentials file", name)
	}
	p.add(config, "services "+p["services"])
	return p, nil
}

func (p profile) add(file *ini.File, name string) (found bool) {
	section, err := file.GetSection(name)
	if err != nil {
		return false
	}
	for _, key := range section.Keys() {
		p[key.Name()] = key.Value()
		for _, line := range key.NestedValues() {
			inner, value, _ := strings.Cut(line, "=")
			p[key.Name()+"."+strings.TrimSpace(inner)] = strings.TrimSpace(value)
		}
	}
	return true
}

func loadINI(variable, name string) (*ini.File, error) {
	path := os.Getenv(variable)
	if home, err := os.UserHomeDir(); path == "" && err == nil {
		path = filepath.Join(home, ".aws", name)
	}
	text, err := os.ReadFile(path)
	// A container's user often has no home that it may enter.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) && os.Getenv(variable) == "" {
		return ini.Empty(), nil
	} else if err != nil {
		return nil, err
	}
	file, err := ini.LoadSources(ini.LoadOptions{AllowNestedValues: true}, text)
	if err != nil { // it quotes the line
		return nil, fmt.Errorf("%s has a line that is neither [PROFILE] nor NAME = VALUE", path)
	}
	return file, nil
}
