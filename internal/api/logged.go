package api

import "github.com/tidwall/gjson"

// Logged says what to do with a top-level field of a request that a gateway has
// logged among its own: whether to carry it into a body, and if not, whether the
// server's work may differ without it.
func (a *API) Logged(name string) (carry, matters bool) {
	f := findField(name, a.set)
	switch {
	case f == nil:
		return false, true
	case f.effect == namesSession, f.effect == credential, f.effect == noEffect:
		return false, false
	default:
		return f.removed != whenReplayed, true
	}
}

// ToolsFromChat rewrites a tool list and a tool choice in chat's form, as a gateway
// logs them once it has translated a request, in this API's.
func (a *API) ToolsFromChat(f Fields) {
	if a == Chat || !gjson.Get(f["tools"], "0.function").IsObject() {
		return
	}
	chat := Fields{"tools": f["tools"], "tool_choice": f["tool_choice"]}
	r, err := Chat.Parse(chat.Apply(Chat.Prompt("a").Encode()))
	if err != nil {
		return // the API's own parser refuses them too
	}
	r.API = a
	body := r.Encode()
	f["tools"], f["tool_choice"] = gjson.GetBytes(body, "tools").Raw, gjson.GetBytes(body, "tool_choice").Raw
}
