package api

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

// MediaImage is the one kind of media that replay can generate.
const MediaImage = "image"

// Picture is what a shape record keeps of an image.
type Picture struct {
	Width, Height int    // zero if it could not be read
	ID            string // equal for equal images
}

// parsePart reads a content part of any of the APIs.
func (r *Request) parsePart(v gjson.Result) Part {
	if !v.IsObject() {
		return Part{Text: textOf(v)}
	}
	var kind string
	var text Text
	var more bool // it has members that are not read here
	media := Part{Media: "other", Text: Text{Value: v.Raw}}
	link := func(url gjson.Result) {
		if url.Type != gjson.Null {
			media.URL = url.Str
			media.Remote = media.Remote || !strings.HasPrefix(url.Str, "data:")
		}
	}
	for name, value := range jsonscan.Members(v) {
		switch name {
		case "type":
			kind = str(value)
		case "text", "thinking", "refusal":
			text = textOf(value)
		case "image_url", "audio_url", "video_url", "file_url", "source":
			if !value.IsObject() {
				link(value)
			}
			for key, inner := range jsonscan.Members(value) {
				switch key {
				case "url":
					link(inner)
				case "data":
					media.URL = "data:" + str(value.Get("media_type")) + ";base64," + str(inner)
				}
			}
		// The rest are our own, in a shape record.
		case "width":
			media.Picture.Width = bounded(value, 1<<20)
		case "height":
			media.Picture.Height = bounded(value, 1<<20)
		case "id":
			media.Picture.ID = str(value)
		case "remote":
			media.Remote = media.Remote || value.Type == gjson.True
		default:
			more = true
		}
	}
	switch kind {
	case "tool_reference":
		if !media.Remote {
			return parseReference(v)
		}
	case "text", "input_text", "output_text", "reasoning_text", "summary_text", "thinking", "reasoning", "refusal":
		if !media.Remote {
			if more {
				r.omitFromText(v)
			}
			return Part{Text: text}
		}
	}
	for _, name := range []string{MediaImage, "audio", "video", "file"} {
		if strings.Contains(kind, name) {
			media.Media = name
		}
	}
	return media
}

// omitFromText notes the other members of a text part. Media is hashed whole.
func (r *Request) omitFromText(part gjson.Result) {
	for name, value := range jsonscan.Members(part) {
		if name != "type" && name != "text" && name != "thinking" && name != "refusal" {
			r.omitMember(atPart, name, value)
		}
	}
}

// partStyle is how an API spells its content parts.
type partStyle struct {
	text      string
	reference string // the member that names the tool
	image     func(o *Object, url string)
}

func (style partStyle) encode(o *Object, p *Part) {
	switch {
	case p.Media == MediaImage && p.URL != "":
		style.image(o, p.URL)
		return
	case p.Reference:
		o.String("type", "tool_reference")
		o.String(style.reference, p.Text.Value)
		return
	case p.Media == "":
		o.String("type", style.text)
	default:
		o.String("type", p.Media)
	}
	o.String("text", p.Text.Value)
	if p.Picture.Width > 0 {
		o.Int("width", p.Picture.Width)
		o.Int("height", p.Picture.Height)
	}
	if p.Picture.ID != "" {
		o.String("id", p.Picture.ID)
	}
	if p.Remote {
		o.Raw("remote", "true")
	}
}

// content writes a message's parts as a string, a list, or the given JSON if there are none.
func (style partStyle) content(o *Object, name string, m *Message, none string) {
	switch {
	case m.Listed:
		objects(o, name, m.Parts, style.encode)
	case len(m.Parts) > 0:
		o.String(name, m.Parts[0].Text.Value)
	default:
		o.Raw(name, cmp.Or(none, `""`))
	}
}
