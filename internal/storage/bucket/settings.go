package bucket

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"gopkg.in/ini.v1"

	"github.com/tokentape/tokentape/internal/storage/textfile"
)

// settings say which store to use. Variables come before the profile.
type settings struct {
	endpoint    *url.URL
	region      string // if empty, the store is asked
	caBundle    string
	virtualHost bool // the bucket's name goes in the host
}

func readSettings(loaded aws.Config, configFile *ini.File) (*settings, error) {
	var env config.EnvConfig
	var profile config.SharedConfig
	for _, source := range loaded.ConfigSources {
		switch source := source.(type) {
		case config.EnvConfig:
			env = source
		case config.SharedConfig:
			profile = source
		}
	}
	nested := nestedS3Options(configFile, profile.Profile)
	service := profile.Services.ServiceValues["s3"]
	s := &settings{
		region:      cmp.Or(env.Region, profile.Region),
		caBundle:    cmp.Or(env.CustomCABundle, profile.CustomCABundle),
		virtualHost: cmp.Or(service["addressing_style"], nested["addressing_style"]) == "virtual",
	}

	amazon := "https://s3.amazonaws.com" // the library picks the region's host
	if strings.HasPrefix(s.region, "cn-") {
		amazon = "https://s3." + s.region + ".amazonaws.com.cn"
	}
	forS3, _, _ := env.GetServiceBaseEndpoint(context.Background(), "S3") // it never fails
	endpoint := cmp.Or(forS3, env.BaseEndpoint, service["endpoint_url"], nested["endpoint_url"], profile.BaseEndpoint, amazon)
	u, err := url.Parse(strings.TrimRight(strings.TrimSpace(endpoint), "/"))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.Path+u.RawQuery+u.Fragment != "" {
		// Not repeated, since a URL can hold a password.
		return nil, errors.New("the S3 endpoint (AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL or the profile's) must be like https://HOST:PORT, with no password or path")
	}
	s.endpoint = u
	return s, nil
}

// nestedS3Options reads the lines under a profile's "s3 =", which AWS's command
// line honours and its Go library does not report.
func nestedS3Options(file *ini.File, profile string) map[string]string {
	options := map[string]string{}
	for _, section := range []string{profile, "profile " + profile} {
		for _, line := range file.Section(section).Key("s3").NestedValues() {
			name, value, _ := strings.Cut(line, "=")
			options[strings.TrimSpace(name)] = strings.TrimSpace(value)
		}
	}
	return options
}

// readAWSFile refuses what AWS's library would pass over in silence. Without its
// profile, a trace could go to another store, or under somebody else's name.
func readAWSFile(variable, usualPath string) (*ini.File, error) {
	named := os.Getenv(variable)
	path := cmp.Or(named, usualPath)
	saved, err := os.ReadFile(path)
	switch {
	// A container's user often has no home that it may enter.
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission) && named == "":
		return ini.Empty(), nil
	case err != nil:
		return nil, err
	case !bytes.Equal(textfile.Decode(saved), saved):
		return nil, fmt.Errorf("%s begins with a byte-order mark, which AWS's library cannot read; save it as plain UTF-8", path)
	}
	file, err := ini.LoadSources(ini.LoadOptions{AllowNestedValues: true}, saved)
	if err != nil { // it quotes the line
		return nil, fmt.Errorf("%s has a line that is neither [PROFILE] nor NAME = VALUE", path)
	}
	return file, nil
}
