// Package picture measures the images in requests, and generates stand-ins.
package picture

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/color/palette"
	_ "image/gif" // the formats that inference servers take
	_ "image/jpeg"
	"image/png"
	"math/rand/v2"
	"strings"

	_ "golang.org/x/image/bmp"
	_ "golang.org/x/image/webp"
)

// Limits, above what any vision model takes. They bound what a trace can make us allocate.
const (
	MaxSide   = 16384
	MaxPixels = 64 << 20
)

// Size is in pixels.
type Size struct{ Width, Height int }

// Valid reports whether a size is known and within the limits.
func (s Size) Valid() bool {
	return min(s.Width, s.Height) > 0 && max(s.Width, s.Height) <= MaxSide && s.Width*s.Height <= MaxPixels
}

// Measure reads the header of the image in a data: URL. It never fetches, and
// returns the zero Size for anything that it cannot read.
func Measure(url string) Size {
	header, data, inline := strings.Cut(url, ";base64,")
	if !inline || !strings.HasPrefix(header, "data:") {
		return Size{}
	}
	config, _, err := image.DecodeConfig(base64.NewDecoder(base64.StdEncoding, strings.NewReader(data)))
	if size := (Size{config.Width, config.Height}); err == nil && size.Valid() {
		return size
	}
	return Size{}
}

// tiles a side make an image that is unlike any other, and small as a PNG.
const tiles = 8

// Generate returns a data: URL of a valid size. Equal seeds give equal bytes.
func Generate(size Size, seed uint64) string {
	random := rand.NewPCG(seed, ^seed)
	canvas := image.NewPaletted(image.Rect(0, 0, size.Width, size.Height), palette.Plan9)
	var colours [tiles]uint8
	for y, band := 0, -1; y < size.Height; y++ {
		row := canvas.Pix[y*canvas.Stride:][:size.Width]
		if band == y*tiles/size.Height {
			copy(row, canvas.Pix[(y-1)*canvas.Stride:])
			continue
		}
		band = y * tiles / size.Height
		for i := range colours {
			colours[i] = uint8(random.Uint64())
		}
		for x := range row {
			row[x] = colours[x*tiles/size.Width]
		}
	}
	var file bytes.Buffer
	_ = (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&file, canvas) // to memory, of a valid size
	return "data:image/png;base64," + base64.StdEncoding.EncodeToString(file.Bytes())
}
