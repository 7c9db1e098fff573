package explain

import (
	"context"
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/workload"
)

// A cache is one replica's, with the evidence of its size: eviction misses all that
// is older than some age, and nothing that is younger.
type cache struct {
	cachemodel.Recency
	largest int // prompt, which must have fitted

	hitsAt, missesAt [ageBins]int
	misses           []miss
}

// A miss waits for the cache's size to be known.
type miss struct {
	class            *Class
	className, role  string
	request          int
	at, tokens, need int
}

// Ages are counted in bins of an eighth of a doubling.
const (
	binsPerDoubling = 8
	ageBins         = 48 * binsPerDoubling
)

func ageBin(tokens int) int {
	return min(ageBins-1, int(binsPerDoubling*math.Log2(float64(max(1, tokens)))))
}

// noteHits takes the oldest stretch that was wholly hit for the least that the cache holds.
func (c *cache) noteHits(ages []cachemodel.Age, cached int) {
	for _, a := range slices.Backward(ages) {
		if a.From < cached && a.To-(a.To-a.From)/4 <= cached {
			c.hitsAt[ageBin(a.Distance)]++
			return
		}
	}
}

func (c *cache) noteMiss(e *entry, ages []cachemodel.Age, tokens int, role string) {
	end := e.cached + tokens
	a := ages[slices.IndexFunc(ages, func(a cachemodel.Age) bool { return a.To >= end })]
	need := a.Distance + end - a.From
	c.missesAt[ageBin(need)]++
	if e.class != nil {
		c.misses = append(c.misses, miss{e.class, e.Class, role, e.Index, e.cached, tokens, need})
	}
}

const (
	// Routing among N replicas also misses at any age, but hits one time in N.
	hitWeight = 10
	// The misses that a size must explain: so many, and one in so many of all.
	leastMisses = 3
)

// size finds the age beyond which requests missed and did not hit, or zero if there is none.
func (c *cache) size() int {
	all, gain, misses := 0, 0, 0
	var best, bestGain, bestMisses int
	for _, n := range c.missesAt {
		all += n
	}
	for bin := ageBins - 1; bin >= ageBin(c.largest); bin-- {
		gain, misses = gain+c.missesAt[bin]-hitWeight*c.hitsAt[bin], misses+c.missesAt[bin]
		if gain > bestGain {
			best, bestGain, bestMisses = bin, gain, misses
		}
	}
	if bestMisses < max(leastMisses, all/leastMisses) {
		return 0
	}
	return int(math.Exp2(float64(best) / binsPerDoubling))
}

// CacheSize is about how many tokens a recorded replica's cache held, by the age at which
// its prefixes stopped hitting. It is zero if the misses show no such age.
func CacheSize(ctx context.Context, w *workload.Workload) (tokens int, err error) {
	l, err := account(ctx, w, Options{})
	for _, c := range l.caches {
		tokens = max(tokens, c.size())
	}
	return tokens, err
}

func (l *ledger) settleEvictions() {
	noHits := !l.modelled && l.w.Recording().Hits == 0
	why := doubtNoPattern
	if noHits {
		why = doubtNoHits
	}
	for _, c := range l.caches {
		size := l.CacheTokens
		if size == 0 && !noHits {
			size = c.size()
		}
		for _, m := range c.misses {
			// Running requests pin blocks, which an order of arrival does not show.
			if size == 0 || m.need < size/2 && !l.modelled {
				m.class.Causes.Unexplained += m.tokens
				l.doubts[why] += m.tokens
				continue
			}
			m.class.Causes.Evicted += m.tokens
			certain := l.CacheTokens > 0 && m.need >= size && !l.modelled
			l.findings.add(m.className, m.request, change{kind: Evicted, role: m.role, at: m.at, tokens: m.tokens, size: m.need, certain: certain})
		}
	}
}
