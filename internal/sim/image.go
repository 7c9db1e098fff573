package sim

import (
	"bytes"
	"encoding/base64"
	"image"
	_ "image/gif" // registers the format
	_ "image/jpeg"
	_ "image/png"
	"strings"
)

const (
	patchSide = 28 // pixels along the side of one token
	maxPixels = 1 << 26
)

// image renders a data URL. Equal bytes give equal tokens, and so share cache.
func (t *template) image(url string) *apiError {
	head, encoded, _ := strings.Cut(url, ",")
	if !strings.HasPrefix(head, "data:") || !strings.HasSuffix(head, ";base64") {
		return badRequest("image_url", "the simulator fetches nothing: an image must be a base64 data URL")
	}
	errBroken := badRequest("image_url", "the image is not a PNG, JPEG or GIF of at most %d pixels", maxPixels)
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return errBroken
	}
	size, _, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil || size.Width > maxPixels/max(1, size.Height) {
		return errBroken
	}
	if _, _, err := image.Decode(bytes.NewReader(data)); err != nil {
		return errBroken
	}
	patches := func(pixels int) int { return (pixels + patchSide - 1) / patchSide }
	placeholder := tokenOf(string(data))
	for range patches(size.Width) * patches(size.Height) {
		t.special(placeholder)
	}
	return nil
}
