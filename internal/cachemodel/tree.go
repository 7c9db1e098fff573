package cachemodel

import (
	"slices"

	"github.com/tokentape/tokentape/internal/base/compact"
	"github.com/tokentape/tokentape/internal/base/mix"
)

// Tree stores many prompts, and what they share only once. Once they are all
// added it is safe for concurrent use. The zero value is empty.
type Tree struct {
	nodes  []treeNode
	places *compact.Map
}

// Tip names a prompt in a tree. Zero is the empty prompt.
type Tip int32

type treeNode struct {
	key    uint64
	end    int32
	parent Tip
}

// Add stores a prompt, without its empty steps.
func (t *Tree) Add(prompt Prompt) (tip Tip) {
	if t.places == nil {
		t.places, t.nodes = compact.NewMap(), make([]treeNode, 1)
	}
	for _, step := range prompt {
		if step.End <= int(t.nodes[tip].end) {
			continue
		}
		name := mix.Of(step.Key, uint64(tip), uint64(step.End))
		place, known := t.places.Get(name)
		if !known {
			place = len(t.nodes)
			t.places.Set(name, place)
			t.nodes = append(t.nodes, treeNode{step.Key, int32(step.End), tip})
		}
		tip = Tip(place)
	}
	return tip
}

// Prompt writes a stored prompt over another, whose memory it uses again.
func (t *Tree) Prompt(tip Tip, over Prompt) Prompt {
	prompt := over[:0]
	for ; tip != 0; tip = t.nodes[tip].parent {
		prompt = append(prompt, Step{Key: t.nodes[tip].key, End: int(t.nodes[tip].end)})
	}
	slices.Reverse(prompt)
	return prompt
}

// Extends reports whether one stored prompt begins with the whole of another.
func (t *Tree) Extends(later, earlier Tip) bool {
	for later > earlier {
		later = t.nodes[later].parent
	}
	return later == earlier
}
