package cachemodel

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tokentape/tokentape/internal/base/mix"
)

// then returns a prompt with one more step, whose text is named by a number.
func (p Prompt) then(text uint64, tokens int) Prompt {
	var last Step
	if len(p) > 0 {
		last = p[len(p)-1]
	}
	return append(slices.Clip(p), Step{Key: mix.Of(last.Key, text, uint64(tokens)), End: last.End + tokens})
}

func TestAHitIsWholeBlocksAndNeverTheLastToken(t *testing.T) {
	for _, c := range []struct{ matched, prompt, want int }{{47, 100, 32}, {48, 100, 48}, {48, 49, 48}, {48, 48, 32}, {15, 100, 0}, {0, 0, 0}} {
		if got := Hit(c.matched, c.prompt, 16); got != c.want {
			t.Errorf("%d of %d tokens matched: a hit of %d, want %d", c.matched, c.prompt, got, c.want)
		}
	}
}

func TestUnlimitedMatchesTheLongestPrefixAdded(t *testing.T) {
	var cache Unlimited
	system := Prompt{}.then(1, 30).then(2, 0)
	first, second := system.then(3, 12), system.then(4, 5)
	got := []int{cache.Match(first), cache.Add(first), cache.Match(first), cache.Match(second), cache.Add(second), cache.Match(nil)}
	if want := []int{0, 0, 42, 30, 30, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}

	list := Prompt{{Key: 99, End: 7}, {Key: system[0].Key, End: 37}}
	if matched, held := cache.Match(list), cache.Add(list); matched != 0 || held != 30 {
		t.Errorf("a list whose second prompt is known: matched %d and held %d, want 0 and 30", matched, held)
	}
}

func serve(cache *Bounded, r Request) (hit int) {
	hit, lease := cache.Admit(r)
	cache.Release(lease)
	return hit
}

func TestTailsAreEvictedFirstAndRepliesTakeRoom(t *testing.T) {
	cache := NewBounded(100, 10)
	system := Prompt{}.then(1, 25)
	serve(cache, Request{Tag: 1, Prompt: system.then(2, 40)})
	serve(cache, Request{Tag: 2, Prompt: system.then(3, 20), OutputTokens: 30})
	// The second needed 8 blocks for 74 tokens, and left 7 full ones.
	want := []Stretch{{Tag: 1, Tokens: 20, PromptTokens: 40}, {Tag: 2, Tokens: 70, PromptTokens: 40}}
	if diff := cmp.Diff(want, cache.Held()); diff != "" {
		t.Errorf("held (-want +got):\n%s", diff)
	}
}

func TestRunningRequestsMayNeedMoreThanThereIs(t *testing.T) {
	cache := NewBounded(100, 10)
	serve(cache, Request{Tag: 1, Prompt: Prompt{}.then(1, 50)})
	_, lease := cache.Admit(Request{Tag: 2, Prompt: Prompt{}.then(2, 155)})
	if room, held := cache.Room(), cache.Held(); room != -60 || held != nil {
		t.Errorf("room for %d tokens beside %v, want -60 and nothing", room, held)
	}
	cache.Release(lease)
	cache.Release(lease)
	want := []Stretch{{Tag: 2, Tokens: 100, PromptTokens: 100}}
	if room, held := cache.Room(), cache.Held(); room != 100 || !slices.Equal(held, want) {
		t.Errorf("room for %d tokens beside %v, want 100 and %v", room, held, want)
	}
}

// traffic makes requests that repeat, fork and continue earlier ones, with steps
// that are empty, shorter than a block, whole blocks or many.
type traffic struct {
	*rand.Rand
	blockSize int
	earlier   []Prompt
}

func (t *traffic) length() int {
	return []int{0, t.IntN(t.blockSize), t.blockSize * t.IntN(3), t.IntN(8 * t.blockSize)}[t.IntN(4)]
}

func (t *traffic) next(tag int) Request {
	var prompt Prompt
	if recent := t.earlier[max(0, len(t.earlier)-12):]; len(recent) > 0 && t.IntN(8) > 0 {
		prompt = recent[t.IntN(len(recent))]
		prompt = prompt[:len(prompt)-t.IntN(min(len(prompt), 3)+1)]
	}
	for range t.IntN(3) {
		prompt = prompt.then(t.Uint64N(3), t.length())
	}
	r := Request{Prompt: prompt, OutputTokens: t.length(), Tag: tag}
	if t.IntN(3) > 0 {
		prompt = prompt.then(t.Uint64N(3), r.OutputTokens)
		r.ReplyKey = prompt[len(prompt)-1].Key
	}
	t.earlier = append(t.earlier, prompt)
	return r
}

func TestBoundedAgreesWithAPoolOfBlocks(t *testing.T) {
	hits, shortfalls := 0, 0
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		blockSize := []int{1, 2, 4, 16}[random.IntN(4)]
		blocks := random.IntN(100)
		requests := traffic{Rand: random, blockSize: blockSize}
		cache := NewBounded(blocks*blockSize+random.IntN(blockSize), blockSize)
		pool := blockPool{size: blockSize, capacity: blocks, pins: map[blockID]int{}}

		var releases []func()
		for tag := range 300 {
			if len(releases) > random.IntN(5) {
				i := random.IntN(len(releases))
				releases[i]()
				releases = slices.Delete(releases, i, i+1)
			} else {
				r := requests.next(tag)
				got, lease := cache.Admit(r)
				if want := pool.admit(r); got != want {
					t.Fatalf("seed %d, request %d: a hit of %d, want %d", seed, tag, got, want)
				}
				hits += min(got, 1)
				releases = append(releases, func() {
					cache.Release(lease)
					pool.release(r)
				})
			}
			if got, want := cache.Held(), pool.held(); !slices.Equal(got, want) {
				t.Fatalf("seed %d, after %d: holds %v, want %v", seed, tag, got, want)
			}
			if got, want := cache.Room(), pool.room()*blockSize; got != want {
				t.Fatalf("seed %d, after %d: room for %d, want %d", seed, tag, got, want)
			}
			if known, most := len(cache.spans), len(pool.pins)+len(pool.queue); known > most {
				t.Fatalf("seed %d, after %d: remembers %d spans for %d blocks", seed, tag, known, most)
			}
			if cache.Room() < 0 {
				shortfalls++
			}
		}
	}
	if hits < 1000 || shortfalls < 1000 {
		t.Errorf("%d hits and %d shortfalls are too few to have tested much", hits, shortfalls)
	}
}

func TestSendingWhatIsHeldRestoresIt(t *testing.T) {
	const blockSize = 4
	for seed := range uint64(50) {
		requests := traffic{Rand: rand.New(rand.NewPCG(seed, 1)), blockSize: blockSize}
		cache := NewBounded(60*blockSize, blockSize)
		var sent []Prompt
		for tag := range 100 {
			sent = append(sent, requests.next(tag).Prompt)
			serve(cache, Request{Prompt: sent[tag], Tag: tag})
		}

		primed := blockPool{size: blockSize, capacity: 60, pins: map[blockID]int{}}
		for _, stretch := range cache.Held() {
			primer := Request{Prompt: cut(sent[stretch.Tag], stretch.PromptTokens), Tag: stretch.Tag}
			primed.admit(primer)
			primed.release(primer)
		}
		if got, want := primed.held(), cache.Held(); !slices.Equal(got, want) {
			t.Fatalf("seed %d: the primed cache holds %v, want %v", seed, got, want)
		}
	}
}

// cut shortens a prompt for a blockPool, which needs no whole steps.
func cut(prompt Prompt, tokens int) Prompt {
	prompt = slices.Clone(prompt)
	for i := range prompt {
		prompt[i].End = min(prompt[i].End, tokens)
	}
	return prompt
}
