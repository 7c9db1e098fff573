package api

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

func readResponseFormat(p *parser, value gjson.Result) {
	if value.Get("type").Str == "json_schema" {
		p.parseNamedSchema(value.Get("json_schema"))
	} else {
		p.parseFlatFormat(value)
	}
}

func readInnerFormat(p *parser, value gjson.Result) { p.parseFlatFormat(value.Get("format")) }

func readStructuredOutputs(p *parser, value gjson.Result) {
	switch {
	case value.Get("json_object").Type == gjson.True:
		p.Format = "json_object"
	case value.Type != gjson.Null:
		p.setSchema(value.Get("json"))
	}
}

func readSchema(p *parser, value gjson.Result) {
	if value.Type != gjson.Null {
		p.setSchema(value)
	}
}

func readGuidedJSON(p *parser, value gjson.Result) {
	if value.Type != gjson.Null {
		p.setSchema(value)
		p.guided = p.Format == "json_schema"
	}
}

// readOtherGrammar only notes that there is one; ParseReadable keeps its text.
func readOtherGrammar(p *parser, value gjson.Result) {
	if !isBlank(value) {
		p.Format = "other"
	}
}

// parseFlatFormat reads a format whose schema stands beside its type.
func (r *Request) parseFlatFormat(format gjson.Result) {
	switch kind := format.Get("type").Str; {
	case format.Type == gjson.Null, kind == "text":
	case kind == "json_object":
		r.Format = kind
	default:
		r.parseNamedSchema(format)
	}
}

func (r *Request) parseNamedSchema(v gjson.Result) {
	r.setSchema(v.Get("schema"))
	r.sentSchemaName = str(v.Get("name"))
	r.strict = v.Get("strict").Type == gjson.True
}

func (r *Request) setSchema(schema gjson.Result) {
	if schema.Type == gjson.String && jsonscan.Valid(schema.Str) {
		schema = gjson.Parse(schema.Str)
	}
	if schema.IsObject() {
		r.Format, r.Schema = "json_schema", schema.Raw
	} else {
		r.Format = "other"
	}
}

func (r *Request) encodeSchema(o *Object) {
	o.String("name", cmp.Or(r.schemaName, "reply"))
	o.Raw("schema", r.Schema)
	if r.strict {
		o.Raw("strict", "true")
	}
}

func encodeResponseFormat(r *Request, body *Object) {
	var format, schema Object
	format.String("type", r.Format)
	if r.Format == "json_schema" {
		r.encodeSchema(&schema)
		format.Raw("json_schema", string(schema.Bytes()))
	}
	body.Raw("response_format", string(format.Bytes()))
}
