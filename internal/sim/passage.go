package sim

import "context"

// A passage is the reasoning, the text or the call of a reply. The Responses
// API makes an item of each, and the Messages API a block.
type passage struct {
	channel    channel // reasoning, content or toolArguments
	name, text string  // the name is a tool's
	id, callID string
	first, end int // its place among the reply's outputs
}

func (r *reply) passages() (all []passage) {
	for at, o := range r.outputs {
		switch last := len(all) - 1; {
		case o.channel == hidden:
		case o.channel == toolName:
			all = append(all, passage{channel: toolArguments, name: o.text, id: newID("fc_"), callID: newID(callPrefix), first: at, end: at + 1})
		case last >= 0 && all[last].channel == o.channel:
			all[last].text, all[last].end = all[last].text+o.text, at+1
		default:
			prefix := "msg_"
			if o.channel == reasoning {
				prefix = "rs_"
			}
			all = append(all, passage{channel: o.channel, text: o.text, id: newID(prefix), first: at, end: at + 1})
		}
	}
	return all
}

// A narrator writes the events of a stream of passages.
type narrator struct {
	start       func() // with the first token, visible or not
	open, close func(index int, p passage)
	delta       func(index int, p passage, text string)
}

func (x *exchange) narrate(ctx context.Context, out *eventStream, passages []passage, n narrator) (finished bool) {
	index := 0
	return x.follow(ctx, func(_, at int) {
		if at == 0 && n.start != nil {
			n.start()
		}
		if index == len(passages) || at < passages[index].first {
			return
		}
		p, o := passages[index], x.replies[0].outputs[at]
		if at == p.first {
			n.open(index, p)
		}
		if o.channel == p.channel {
			n.delta(index, p, o.text)
		}
		if at+1 == p.end {
			n.close(index, p)
			index++
		}
	}, out.flush)
}
