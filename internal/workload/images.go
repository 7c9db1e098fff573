package workload

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/privacy/picture"
	"github.com/tokentape/tokentape/internal/workload/filler"
)

// remoteSize stands in for an image that capture never saw, since it fetches nothing.
var remoteSize = picture.Size{Width: 512, Height: 512}

// maxImageProbes bounds the probes; rarer sizes take the count of the nearest probed one.
const maxImageProbes = 32

// sizeOf is the size of the image that replay sends for a part in shape form,
// and not valid if it can send none.
func sizeOf(p *api.Part) picture.Size {
	switch {
	case p.Media != api.MediaImage:
		return picture.Size{}
	case p.Remote:
		return remoteSize
	default:
		return picture.Size{Width: p.Picture.Width, Height: p.Picture.Height}
	}
}

// paint puts a generated image in a part, the same for equal originals under one salt.
func paint(p *api.Part, salt uint64) {
	p.URL = picture.Generate(sizeOf(p), mix.Of(mix.String(p.Picture.ID), salt))
}

func (t *Template) addImage(size picture.Size, s spanID) {
	if t.images == nil {
		t.images = map[picture.Size]map[spanID]bool{}
	}
	if t.images[size] == nil {
		t.images[size] = map[spanID]bool{}
	}
	t.images[size][s], t.used[kindNextPart] = true, true // its probe has two parts
}

// calibrateImages learns how many tokens each size of image takes, so that the text gets the rest.
func (t *Template) calibrateImages(r *Rendering, count Counter, seed uint64) (warnings []string, err error) {
	sizes := slices.SortedFunc(maps.Keys(t.images), func(a, b picture.Size) int {
		return cmp.Or(cmp.Compare(len(t.images[b]), len(t.images[a])), cmp.Compare(a.Width, b.Width), cmp.Compare(a.Height, b.Height))
	})
	probed, tokens := sizes[:min(len(sizes), maxImageProbes)], map[picture.Size]int{}
	for _, size := range probed {
		probe := t.API.Prompt("")
		probe.Settings, probe.Messages = t.settings, []api.Message{{Role: api.RoleUser, Listed: true, Parts: []api.Part{
			{Text: api.Text{Value: filler.Word(seed)}}, {Media: api.MediaImage, URL: picture.Generate(size, seed)},
		}}}
		counted, err := count(probe)
		if errors.Is(err, ErrRefused) {
			return []string{"the target refused a probe with an image, and may refuse the requests that have one"}, nil
		} else if err != nil {
			return nil, err
		}
		tokens[size] = max(1, counted-r.predict(probe)+1)
	}
	r.images = map[picture.Size]int{}
	for _, size := range sizes {
		r.images[size] = cmp.Or(tokens[size], tokens[nearestSize(size, probed)])
	}
	return nil, nil
}

// nearestSize goes by both sides, since many models cut an image into tiles by its shape.
func nearestSize(size picture.Size, among []picture.Size) picture.Size {
	apart := func(a, b int) float64 { return math.Abs(math.Log(float64(a) / float64(b))) }
	distance := func(other picture.Size) float64 {
		return apart(size.Width, other.Width) + apart(size.Height, other.Height)
	}
	return slices.MinFunc(among, func(a, b picture.Size) int { return cmp.Compare(distance(a), distance(b)) })
}
