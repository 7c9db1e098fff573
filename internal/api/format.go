package api

import (
	"cmp"

	"github.com/tidwall/gjson"
)

// parseFormat reads the constraints that chat and vLLM's extensions offer.
func (r *Request) parseFormat(name string, value gjson.Result) {
	switch {
	case value.Type == gjson.Null:
	case name == "guided_json":
		r.setSchema(value)
	case name == "structured_outputs":
		r.setSchema(value.Get("json"))
	case name != "response_format":
		r.Format = "other"
	case value.Get("type").Str == "json_schema":
		r.parseNamedSchema(value.Get("json_schema"))
	default:
		r.parseFlatFormat(value)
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
	r.sentSchemaName, r.strict = str(v.Get("name")), v.Get("strict").Type == gjson.True
}

func (r *Request) setSchema(schema gjson.Result) {
	if r.Format = "other"; schema.IsObject() {
		r.Format, r.Schema = "json_schema", schema.Raw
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
	if format.String("type", r.Format); r.Format == "json_schema" {
		r.encodeSchema(&schema)
		format.Raw("json_schema", string(schema.Bytes()))
	}
	body.Raw("response_format", string(format.Bytes()))
}
