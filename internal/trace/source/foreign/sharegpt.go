package foreign

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api"
)

// turnSpacing is how many conversations begin between two turns of one, so that
// a closed loop does not send its turns all at once.
const turnSpacing = 64

// maxTurns bounds the requests of one row, which grow with its square.
const maxTurns = 4096

// In ShareGPT each reply to a user makes one request, which holds all before it.
var shareGPT = dialect{
	name:    "ShareGPT",
	matches: func(r *row) bool { return r.has("conversations") && r.get("conversations").Type != gjson.Number },
	start: func(f *File) func(*row) error {
		if f.options.API == api.Chat.Name {
			f.uses(apiFlag)
		}
		conversations := 0
		return func(r *row) error {
			if !r.has("conversations") {
				r.need("conversations")
			}
			messages, tools, turns := shareGPTMessages(r), readTools(r), 0
			if len(messages) > maxTurns {
				r.failField("conversations", fmt.Sprintf("has more than %d turns", maxTurns))
				return nil
			}
			r.noteUnread("id", "source", "category", "language", "image", "images", "video")
			for i, m := range messages {
				last := i == len(messages)-1
				if m.Role != api.RoleUser || !last && messages[i+1].Role != api.RoleAssistant {
					continue
				}
				rec := untimed(conversations + turns*turnSpacing)
				rec.Session = strconv.Itoa(conversations)
				request := api.Request{API: api.Chat, Stream: true, Messages: messages[:i+1], Tools: tools}
				if setBody(r, rec, api.Chat, request.Encode()); !last {
					rec.Reply = api.EncodeReply(messages[i+1 : i+2])
				}
				if err := f.add(r, rec); err != nil {
					return err
				}
				turns++
			}
			if conversations++; turns == 0 {
				f.note("conversations in which no user speaks are left out: %d")
			}
			return nil
		}
	},
}

// Tool turns have no call ids, so they are sent as plain text.
var shareGPTRoles = map[string]string{
	"system": api.RoleSystem,
	"human":  api.RoleUser, "user": api.RoleUser, "observation": api.RoleUser, "tool": api.RoleUser, "function": api.RoleUser,
	"gpt": api.RoleAssistant, "assistant": api.RoleAssistant, "chatgpt": api.RoleAssistant, "bing": api.RoleAssistant,
	"bard": api.RoleAssistant, "model": api.RoleAssistant, "function_call": api.RoleAssistant,
}

var shareGPTToolTurns = []string{"observation", "tool", "function", "function_call"}

func shareGPTMessages(r *row) []api.Message {
	messages := readSystem(r)
	if r.given("image") || r.given("video") || r.given("images") {
		r.file.note("images and videos are left out of %d conversations")
	}
	for _, turn := range r.list("conversations") {
		speaker := strings.ToLower(cmp.Or(turn.label("from"), turn.label("role")))
		role, text := shareGPTRoles[speaker], cmp.Or(turn.get("value").String(), turn.get("content").String(), turn.get("text").String())
		turn.noteUnread("markdown", "weight", "loss")
		if slices.Contains(shareGPTToolTurns, speaker) {
			r.file.note("tool calls and their results are sent as plain turns: %d")
		}
		switch {
		case role == "":
			turn.failField("from", "must name a speaker such as human, gpt or system")
		case !utf8.ValidString(text):
			turn.failField("value", "is not UTF-8; save the file as UTF-8")
		case role == api.RoleAssistant && !slices.ContainsFunc(messages, func(m api.Message) bool { return m.Role == api.RoleUser }):
			r.file.note("replies that come before any question are left out, since many templates refuse them: %d")
		default:
			messages = append(messages, message(role, text))
		}
	}
	return messages
}
