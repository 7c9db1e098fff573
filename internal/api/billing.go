package api

import (
	"slices"
	"strings"
)

// BillingPrefix starts the block that Claude Code puts before its system prompt. It
// changes with every request. vLLM leaves it out of the prompt, and other servers
// lose their cache to it, so it is kept apart from the text and sent again.
const BillingPrefix = "x-anthropic-billing-header"

// takeBilling returns a system message's parts without the block. That is a
// whole part, or else the first line of one.
func (r *Request) takeBilling(parts []Part, wholeParts bool) []Part {
	kept := parts[:0]
	for _, part := range parts {
		if strings.HasPrefix(part.Text.Value, BillingPrefix) {
			if wholeParts {
				r.Billing.Value, part.Text.Value = part.Text.Value, ""
			} else {
				r.Billing.Value, part.Text.Value, _ = strings.Cut(part.Text.Value, "\n")
			}
			if part.Text.Value == "" {
				continue
			}
		}
		kept = append(kept, part)
	}
	return kept
}

// billed returns the messages with the block back in its place.
func (r *Request) billed() []Message {
	if r.Billing.Value == "" || r.Messages[0].Role != RoleSystem {
		return r.Messages
	}
	messages := slices.Clone(r.Messages)
	first := &messages[0]
	first.Parts, first.Listed = append([]Part{{Text: r.Billing}}, first.Parts...), true
	return messages
}
