package api

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

func (r *Request) parseFunction(v gjson.Result, schemaField string) (t Tool) {
	for name, value := range jsonscan.Members(v) {
		switch name {
		case "name":
			t.Name = str(value)
		case "description":
			t.Description = textOf(value)
		case schemaField:
			if value.IsObject() {
				t.Parameters = value.Raw
			}
		case "strict":
			t.Strict, t.sentLax = value.Type == gjson.True, value.Type == gjson.False
		case "defer_loading":
			t.Deferred = value.Type == gjson.True
		default:
			r.omitMember(atTool, name, value)
		}
	}
	return t
}

func encodeFunction(o *Object, t *Tool, schemaField string) {
	o.String("name", t.Name)
	o.String("description", t.Description.Value)
	if t.Parameters != "" {
		o.Raw(schemaField, t.Parameters)
	}
	if t.Strict || t.lax {
		o.Raw("strict", strconv.FormatBool(t.Strict))
	}
	if t.Deferred {
		o.Raw("defer_loading", "true")
	}
}

// Namespace is a group of tools in the Responses API.
type Namespace struct{ Name, Description string }

// addResponsesTool adds a tool, or each of a namespace's.
func (r *Request) addResponsesTool(t gjson.Result, within *Namespace) {
	switch kind := jsonscan.Member(t, "type"); {
	case kind.Str == "namespace" && within == nil:
		group := &Namespace{str(jsonscan.Member(t, "name")), str(jsonscan.Member(t, "description"))}
		for inner := range jsonscan.Items(jsonscan.Member(t, "tools")) {
			r.addResponsesTool(inner, group)
		}
		return
	case kind.Str != "function" && kind.Str != "custom":
		// The server runs any other tool, and may contact a host for it.
		r.Remote = true
		r.note(Omission{Place: atTool, Name: "type", Known: true})
	}
	tool := r.parseFunction(t, "parameters")
	tool.Namespace = within
	r.Tools = append(r.Tools, tool)
}

func encodeResponsesTools(body *Object, tools []Tool) {
	var groups [][]Tool
	for i, t := range tools {
		if i > 0 && t.Namespace != nil && t.Namespace == tools[i-1].Namespace {
			groups[len(groups)-1] = append(groups[len(groups)-1], t)
		} else {
			groups = append(groups, tools[i:i+1:i+1])
		}
	}
	function := func(o *Object, t *Tool) {
		o.String("type", "function")
		encodeFunction(o, t, "parameters")
	}
	objects(body, "tools", groups, func(o *Object, group *[]Tool) {
		first := &(*group)[0]
		if first.Namespace == nil {
			function(o, first)
			return
		}
		o.String("type", "namespace")
		o.String("name", first.Namespace.Name)
		o.String("description", first.Namespace.Description)
		objects(o, "tools", *group, function)
	})
}

// Flatten writes each namespace into the names of its tools, as vLLM does for the template.
func (r *Request) Flatten() {
	if r.API != Responses {
		return
	}
	join := func(namespace, name string) string { return namespace + "__" + name }
	outside := slices.ContainsFunc(r.Tools, func(t Tool) bool { return t.Namespace == nil && t.Name == r.ChosenTool })
	for i := range r.Tools {
		if t := &r.Tools[i]; t.Namespace != nil {
			if !outside && t.Name == r.ChosenTool {
				r.ChosenTool = join(t.Namespace.Name, t.Name)
			}
			t.Name, t.Namespace = join(t.Namespace.Name, t.Name), nil
		}
	}
}

// A toolChange is a tool_addition or tool_removal block of the Messages API.
type toolChange struct {
	tool             Tool
	defines, removes bool
}

func (r *Request) parseToolChange(block gjson.Result, removes bool) toolChange {
	tool := jsonscan.Member(block, "tool")
	if definition := jsonscan.Member(tool, "definition"); definition.IsObject() {
		return toolChange{tool: r.parseFunction(definition, "input_schema"), defines: true}
	}
	return toolChange{tool: Tool{Name: str(jsonscan.Member(tool, "name"))}, removes: removes}
}

// changeTools leaves the tools that are in effect after the last message, which
// are those that vLLM shows the template.
func (r *Request) changeTools() {
	if len(r.toolChanges) == 0 {
		return
	}
	places, removed := map[string]int{}, map[string]bool{}
	for i, t := range r.Tools {
		places[t.Name] = i
	}
	for _, change := range r.toolChanges {
		name := change.tool.Name
		removed[name] = change.removes
		switch i, declared := places[name]; {
		case change.defines && declared:
			r.Tools[i] = change.tool
		case change.defines:
			places[name], r.Tools = len(r.Tools), append(r.Tools, change.tool)
		case declared && !change.removes:
			r.Tools[i].Deferred = false
		}
	}
	r.Tools, r.toolChanges = slices.DeleteFunc(r.Tools, func(t Tool) bool { return removed[t.Name] }), nil
}

// parseReference reads a part that names a tool, whose definition a template may write there.
func parseReference(v gjson.Result) Part {
	name := cmp.Or(str(jsonscan.Member(v, "tool_name")), str(jsonscan.Member(v, "name")))
	return Part{Reference: true, Text: Text{Value: name}}
}
