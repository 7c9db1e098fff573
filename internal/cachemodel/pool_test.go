package cachemodel

import "slices"

// blockPool follows Bounded's rules in the plainest way: block by block.
type blockPool struct {
	size, capacity int
	pins           map[blockID]int
	private        int
	queue          []idleBlock
}

// A blockID is a block's place, and the key of the step that has its last token.
type blockID struct {
	key   uint64
	index int
}

type idleBlock struct {
	blockID
	tag, promptBlocks int
}

func (p *blockPool) fullBlocks(prompt Prompt) (ids []blockID) {
	for _, step := range prompt {
		for (len(ids)+1)*p.size <= step.End {
			ids = append(ids, blockID{step.Key, len(ids)})
		}
	}
	return ids
}

// computed is a request's prompt, and its reply but for the last token.
func computed(r Request) Prompt {
	reply := Step{Key: r.ReplyKey, End: r.Prompt.Tokens() + max(0, r.OutputTokens-1)}
	if reply.Key == 0 {
		reply.Key = uint64(r.Tag)
	}
	return append(slices.Clip(r.Prompt), reply)
}

func (p *blockPool) privateBlocks(r Request) (blocks int) {
	for token := len(p.fullBlocks(r.Prompt)) * p.size; token < computed(r).Tokens(); token += p.size {
		blocks++
	}
	return blocks
}

func (p *blockPool) pin(id blockID) (wasHeld bool) {
	at := slices.IndexFunc(p.queue, func(b idleBlock) bool { return b.blockID == id })
	if at >= 0 {
		p.queue = slices.Delete(p.queue, at, at+1)
	}
	p.pins[id]++
	return at >= 0 || p.pins[id] > 1
}

func (p *blockPool) admit(r Request) (hit int) {
	for _, id := range p.fullBlocks(r.Prompt) {
		wasHeld := p.pin(id)
		if wasHeld && hit == id.index*p.size && hit+p.size < r.Prompt.Tokens() {
			hit += p.size
		}
	}
	p.private += p.privateBlocks(r)
	p.evict()
	return hit
}

func (p *blockPool) release(r Request) {
	p.private -= p.privateBlocks(r)
	promptBlocks := len(p.fullBlocks(r.Prompt))
	ids := p.fullBlocks(computed(r))
	for _, id := range ids[promptBlocks:] {
		p.pin(id)
	}
	for _, id := range slices.Backward(ids) {
		p.pins[id]--
		if p.pins[id] == 0 {
			delete(p.pins, id)
			p.queue = append(p.queue, idleBlock{id, r.Tag, promptBlocks})
		}
	}
	p.evict()
}

func (p *blockPool) room() int { return p.capacity - len(p.pins) - p.private }

func (p *blockPool) evict() {
	for len(p.queue) > max(0, p.room()) {
		p.queue = p.queue[1:]
	}
}

func (p *blockPool) held() (held []Stretch) {
	for i, b := range p.queue {
		if i == 0 || b.tag != p.queue[i-1].tag {
			held = append(held, Stretch{Tag: b.tag, PromptTokens: min(b.index+1, b.promptBlocks) * p.size})
		}
		held[len(held)-1].Tokens += p.size
	}
	return held
}
