package crosscheck

import (
	"cmp"
	"fmt"

	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/replay/result"
)

// Target is the server under test, as far as the worth of its counts goes.
type Target struct {
	BlockSize int // as it told; zero if it did not
	// Overclaims reports whether it calls a prompt cached that it cannot have seen,
	// when sent one of about a row's length.
	Overclaims func(*result.Row) bool
	// HasBlocks reports whether it caches requests like a row's in blocks of a size.
	HasBlocks func(row *result.Row, size int) bool
}

// Why a target's counts are set aside.
const (
	asideAbovePrompt = "the target reported more cached tokens than prompt tokens"
	asideDecoder     = "the target calls new prompts wholly cached, as a decoder does when prefill runs on another server"
)

// route is one way in which a server reports its counts. One says little of another.
type route struct {
	api    string
	stream bool
}

// counts sums up what a target reported.
type counts struct {
	cachemodel.Counts
	routes       map[route]cachemodel.Route
	apis         map[string]cachemodel.Route
	novel, whole int // requests that ended in new text, and those of them that were called cached
	longest      result.Row
}

// Weigh takes the cached counts that make no sense out of the rows from first on, puts in
// the zeros that were left out, and fits their expected hits to the blocks that the counts show.
func (t Target) Weigh(basis *result.Basis, rows *rowtable.Table, first int) (warnings []string) {
	c := t.count(rows, first)
	switch {
	case c.Miscounts():
		basis.SetAside = asideAbovePrompt
		basis.PromptDoubt = "the target may leave cached tokens out of its prompt count"
	case c.whole > 0 && 4*c.whole > c.novel && t.Overclaims(&c.longest):
		basis.SetAside = asideDecoder
	case c.AbovePrompt > 0:
		warnings = append(warnings, fmt.Sprintf("%s for %d of its replies, whose cached counts are set aside", asideAbovePrompt, c.AbovePrompt))
	}
	if basis.SetAside == "" {
		basis.BlockSize = cmp.Or(basis.BlockSize, t.largerBlock(c, rows, first))
	}

	cursor := rows.Cursor(rowtable.WithoutGaps)
	for i := first; i < rows.Len(); i++ {
		row := cursor.Row(i)
		if row == nil {
			continue
		}
		cached, expected := c.settled(row), row.ExpectedCached
		if basis.SetAside != "" {
			cached = nil
		}
		if basis.BlockSize > 0 && expected != nil {
			expected = new(*expected / basis.BlockSize * basis.BlockSize)
		}
		if cached == row.CachedTokens && expected == row.ExpectedCached {
			continue
		}
		rows.Amend(i, func(row *result.Row) {
			row.CachedTokens, row.ObservedCache = cached, trace.Marker(row.PromptTokens, cached)
			row.ExpectedCached, row.ExpectedCache = expected, trace.Marker(&row.PlannedPrompt, expected)
		})
	}
	return warnings
}

// counted yields the rows from first on that have a prompt count. Each is good until the next.
func counted(rows *rowtable.Table, first int) func(func(*result.Row) bool) {
	return func(yield func(*result.Row) bool) {
		cursor := rows.Cursor(rowtable.WithoutGaps)
		for i := first; i < rows.Len(); i++ {
			if row := cursor.Row(i); row != nil && row.Result == result.Completed && row.PromptTokens != nil && !yield(row) {
				return
			}
		}
	}
}

func (t Target) count(rows *rowtable.Table, first int) *counts {
	c := &counts{routes: map[route]cachemodel.Route{}, apis: map[string]cachemodel.Route{}}
	for row := range counted(rows, first) {
		key, due := route{row.API, row.Stream}, row.ExpectedCached == nil || *row.ExpectedCached > 0
		c.routes[key], c.apis[row.API] = c.routes[key].With(row.CachedTokens, due), c.apis[row.API].With(row.CachedTokens, due)
		if row.CachedTokens == nil {
			continue
		}
		hit, computed := *row.CachedTokens, *row.PromptTokens-*row.CachedTokens
		c.Add(*row.PromptTokens, hit)
		if computed < 0 || row.AllowedCached == nil || *row.AllowedCached >= *row.PromptTokens {
			continue
		}
		c.novel++
		if hit > *row.AllowedCached && computed <= cmp.Or(t.BlockSize, cachemodel.DefaultBlockSize) {
			if c.whole++; row.PlannedPrompt > c.longest.PlannedPrompt {
				c.longest = result.Row{API: row.API, Model: row.Model, PlannedPrompt: row.PlannedPrompt}
			}
		}
	}
	return c
}

// settled is a row's cached count as far as it can be believed.
func (c *counts) settled(row *result.Row) *int {
	if row.PromptTokens == nil || row.CachedTokens != nil && *row.CachedTokens <= *row.PromptTokens {
		return row.CachedTokens
	}
	omits := c.routes[route{row.API, row.Stream}].OmitsZeros(c.apis[row.API])
	if row.CachedTokens == nil && row.Result == result.Completed && omits {
		return new(0)
	}
	return nil
}

// largerBlock returns the size of the target's blocks if its hits show them to be
// larger than was thought, and otherwise zero.
func (t Target) largerBlock(c *counts, rows *rowtable.Table, first int) int {
	thought := cmp.Or(t.BlockSize, cachemodel.DefaultBlockSize)
	if c.Divisor <= thought {
		return 0
	}
	// Prefixes of one length give equal hits too, and so can eviction: only the target can tell.
	for row := range counted(rows, first) {
		if row.CachedTokens == nil || row.ExpectedCached == nil {
			continue
		}
		if missed := *row.ExpectedCached - *row.CachedTokens; missed > thought+templateSlack && missed < c.Divisor {
			if t.HasBlocks(row, c.Divisor) {
				return c.Divisor
			}
			break
		}
	}
	return 0
}
