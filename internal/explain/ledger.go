package explain

import (
	"context"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/workload"
)

// A ledger takes the requests in order, and gives each prompt token its cause.
type ledger struct {
	Options
	w *workload.Workload

	estimated, modelled bool
	hasReplicas         map[string]bool // by source
	bySource            bool            // each proxy is taken to front a cache of its own

	anywhere map[string]*cachemodel.Unlimited // by model
	caches   map[cacheName]*cache
	firstOut []time.Duration // by request: when its prompt had been computed
	changes  *changeFinder

	modelledHits []int32 // by request, if the trace has no counts

	classes  map[string]*Class
	findings findings
	doubts   map[doubt]int

	told                   bool // some request says what its prompt shared
	uncounted, roleless    int
	crossHits, crossMisses int // on prefixes that only another source had sent

	anatomy workload.Anatomy
	ages    []cachemodel.Age
}

type cacheName struct{ model, place string }

func newLedger(w *workload.Workload, o Options, regular regularTexts, bySource bool) *ledger {
	l := &ledger{
		Options: o, w: w, estimated: true, modelled: !w.Recording().Usable(), bySource: bySource,
		anywhere: map[string]*cachemodel.Unlimited{}, caches: map[cacheName]*cache{}, firstOut: make([]time.Duration, w.Len()),
		hasReplicas: map[string]bool{}, changes: newChangeFinder(w, regular), classes: map[string]*Class{}, findings: findings{}, doubts: map[doubt]int{},
	}
	for r := range w.Scan {
		if l.estimated = l.estimated && r.Recorded.Prompt == nil; r.Replica != "" {
			l.hasReplicas[r.Source] = true
		}
	}
	if l.estimated = l.estimated && w.Len() > 0; l.modelled {
		l.modelledHits = make([]int32, w.Len())
	}
	return l
}

func (l *ledger) sourcesShareACache() bool { return l.bySource && 4*l.crossHits > l.crossMisses }

func (l *ledger) run(ctx context.Context) error {
	wanted := l.Requests
	for r := range l.w.Scan {
		if err := ctx.Err(); err != nil {
			return err
		}
		selected := l.Requests == nil || len(wanted) > 0 && wanted[0] == r.Index
		if selected && l.Requests != nil {
			wanted = wanted[1:]
		}
		if err := l.add(r, selected); err != nil {
			return err
		}
	}
	return nil
}

// An entry is one request on its way through the ledger.
type entry struct {
	*workload.Request
	class          *Class // nil unless its tokens are counted
	tokens, cached int
	block          int

	known  int // tokens that some earlier prompt began with
	shared int // with the reply that it sends back
}

func (l *ledger) add(r *workload.Request, selected bool) error {
	e := entry{Request: r, tokens: r.PromptTokens, block: l.BlockSize}
	if r.Recorded.Prompt != nil {
		e.tokens = *r.Recorded.Prompt
	} else if !r.Served() {
		return nil
	}
	if r.Recorded.Cached != nil {
		e.cached = min(*r.Recorded.Cached, e.tokens)
	}
	if e.block == 0 {
		e.block, _ = r.RecordedBlock()
	}
	if e.block == 0 {
		e.block = cachemodel.DefaultBlockSize
	}
	l.open(&e, selected)
	if !r.Told() {
		why := doubtNoPrompt
		if r.Skip == "" && r.Prompts == 1 && !r.API.Pools {
			why = doubtLengthsOnly
		}
		l.count(&e, func(c *Causes) { c.Cached += e.cached })
		l.doubt(&e, why, e.tokens-e.cached)
		return nil
	}
	l.told = true
	if e.class != nil && !r.HasRoles() {
		l.roleless++
	}

	r.Dissect(&l.anatomy)
	own := l.match(&e)
	changes, err := l.changes.find(&e, &l.anatomy)
	if err != nil {
		return err
	}
	l.accountShared(&e, own, changes)
	l.accountRest(&e, changes)
	return nil
}

func (l *ledger) open(e *entry, selected bool) {
	switch {
	case !selected:
	case e.Recorded.Prompt == nil && !l.estimated:
		l.uncounted++
	default:
		if l.classes[e.Class] == nil {
			l.classes[e.Class] = &Class{}
		}
		e.class = l.classes[e.Class]
		e.class.Requests++
		e.class.PromptTokens += e.tokens
	}
}

func (l *ledger) count(e *entry, change func(*Causes)) {
	if e.class != nil {
		change(&e.class.Causes)
	}
}

func (l *ledger) doubt(e *entry, why doubt, tokens int) {
	if e.class != nil {
		e.class.Causes.Unexplained += tokens
		l.doubts[why] += tokens
	}
}

func (l *ledger) blame(e *entry, c change) {
	if e.class != nil {
		l.findings.add(e.Class, e.Index, c)
	}
}

// match puts a prompt in the caches, and leaves in l.ages how old its start was in its own.
func (l *ledger) match(e *entry) *cache {
	if l.anywhere[e.Model] == nil {
		l.anywhere[e.Model] = &cachemodel.Unlimited{}
	}
	prompt := l.anatomy.Prompt
	e.known = l.anywhere[e.Model].Add(prompt)
	echoed := l.echoed(e)
	e.known, e.shared = min(e.known, e.tokens), min(e.known+echoed, e.tokens)

	own := l.cacheOf(e.Request)
	if echoed > 0 && l.cacheOf(l.w.Request(e.Parent)) != own {
		echoed = 0
	}
	own.largest = max(own.largest, e.tokens)
	l.ages = own.Add(l.ages[:0], cachemodel.Request{Prompt: prompt, OutputTokens: e.OutputTokens, Tag: e.Index}, echoed)

	l.firstOut[e.Index] = e.Arrival + e.Duration()
	if ms := e.Recorded.TTFTMillis; ms != nil {
		l.firstOut[e.Index] = e.Arrival + time.Duration(*ms*float64(time.Millisecond))
	}
	return own
}

// echoed is how many tokens the server had generated of those that follow the known ones.
func (l *ledger) echoed(e *entry) int {
	reply := slices.IndexFunc(l.anatomy.Passages, func(p workload.Passage) bool { return p.Message == e.ReplyAt })
	if e.ReplyAt == 0 || e.DropsReasoning || reply < 0 {
		return 0
	}
	if p := l.anatomy.Passages[reply]; e.known < p.Start || e.known >= p.End {
		return 0
	}
	return max(0, l.w.Request(e.Parent).OutputTokens-1) // the model never reads the last
}

func (l *ledger) cacheOf(r *workload.Request) *cache {
	name := cacheName{r.Model, r.Replica}
	if r.Replica == "" && l.bySource {
		name.place = r.Source
	}
	if l.caches[name] == nil {
		l.caches[name] = &cache{}
	}
	return l.caches[name]
}

// slack is how far a hit may fall short through a template's tokens, and errors in the size of a shared text.
func (e *entry) slack() int { return e.block + cachemodel.DefaultBlockSize + e.shared/20 }

func (e *entry) hit(matched int) int { return cachemodel.Hit(matched, e.tokens, e.block) }

// accountShared gives causes to the tokens that were cached, or that an earlier request had sent or got.
func (l *ledger) accountShared(e *entry, own *cache, changes []change) {
	inOwn := 0
	if len(l.ages) > 0 {
		inOwn = min(l.ages[len(l.ages)-1].To, e.shared)
	}
	if l.modelled && !e.SkipsCache {
		if e.cached = e.hit(inOwn); l.CacheTokens > 0 {
			e.cached = min(e.cached, e.hit(cachemodel.Held(l.ages, l.CacheTokens)))
		}
		l.modelledHits[e.Index] = int32(e.cached)
	}
	due := max(e.cached, e.hit(e.shared))
	l.count(e, func(c *Causes) { c.Cached, c.TooShort = c.Cached+e.cached, c.TooShort+max(0, e.shared-due) })
	l.blameBlock(e, due)

	missed, counted := due-e.cached, l.modelled || e.Recorded.Cached != nil
	if counted && !l.modelled {
		own.noteHits(l.ages, e.cached)
		l.weighSources(e, inOwn)
	}
	switch first := l.missCause(e, changes); {
	case missed == 0:
	case e.SkipsCache:
		l.doubt(e, doubtSkips, missed)
	case !counted:
		l.doubt(e, doubtNoCount, missed)
	case l.modelled:
		l.accountMiss(e, own, e.hit(inOwn), due)
	case missed <= e.slack() || e.cached >= e.hit(e.known) && inOwn == e.shared:
		// An error of ours, or a reply that was tokenized differently when it came back.
		l.count(e, func(c *Causes) { c.Unexplained += missed })
	case first.kind != "":
		first.tokens = missed
		l.count(e, func(c *Causes) { c.Changed += missed })
		l.blame(e, first)
	case l.hasReplicas[e.Source] && e.Replica == "":
		l.doubt(e, doubtNoReplica, missed)
	default:
		l.accountMiss(e, own, e.hit(inOwn), due)
	}
}

// missCause is a change that some servers put before the text that was missed.
func (l *ledger) missCause(e *entry, changes []change) change {
	switch {
	case l.changes.newBilling && e.cached < e.slack():
		return change{kind: VolatilePrefix, role: api.RoleSystem, how: byBilling}
	case len(changes) > 0 && changes[0].kind == ToolsChanged:
		return changes[0]
	}
	return change{}
}

func (l *ledger) weighSources(e *entry, inOwn int) {
	switch {
	case e.Replica != "", e.hit(e.shared) <= inOwn+e.slack():
	case e.cached > inOwn+e.slack():
		l.crossHits++
	default:
		l.crossMisses++
	}
}

// accountMiss divides the tokens from the hit to those that were due. Its own cache had been sent the first inOwn.
func (l *ledger) accountMiss(e *entry, own *cache, inOwn, due int) {
	inOwn = min(max(inOwn, e.cached), due)
	if elsewhere := due - inOwn; elsewhere > 0 {
		l.count(e, func(c *Causes) { c.OtherReplica += elsewhere })
		l.blame(e, change{kind: OtherReplica, role: l.roleAt(inOwn + e.block), at: inOwn, tokens: elsewhere, certain: e.Replica != "" && !l.modelled})
	}
	ready := inOwn
	if i := slices.IndexFunc(l.ages, func(a cachemodel.Age) bool { return l.firstOut[a.Tag] > e.Arrival }); i >= 0 && !l.modelled {
		ready = min(inOwn, max(e.cached, e.hit(l.ages[i].From)))
	}
	l.count(e, func(c *Causes) { c.InFlight += inOwn - ready })
	switch old := ready - e.cached; {
	case old <= e.slack() && !l.modelled:
		l.count(e, func(c *Causes) { c.Unexplained += old })
	case old > 0:
		own.noteMiss(e, l.ages, old, l.roleAt(e.cached+e.block))
	}
}

// largeBlock is where the unfilled block at the end of every shared prefix is worth a finding.
const largeBlock = 256

func (l *ledger) blameBlock(e *entry, due int) {
	saved := cachemodel.Hit(e.shared, e.tokens, cachemodel.DefaultBlockSize) - due
	if saved > 0 && (due == 0 || e.block >= largeBlock) {
		l.blame(e, change{kind: TooShort, role: l.roleAt(due), at: due, tokens: saved, size: e.block, certain: e.Literal() && !l.modelled})
	}
}

func (l *ledger) roleAt(token int) (role string) {
	for _, p := range l.anatomy.Passages {
		if role = p.Role; token < p.End {
			break
		}
	}
	return role
}

// accountRest divides what lies beyond both the hit and the shared start.
func (l *ledger) accountRest(e *entry, changes []change) {
	rest, surplus := e.tokens-max(e.cached, e.shared), max(0, e.cached-e.shared)
	if surplus > e.slack()+e.shared/4+l.toolsAhead(e, changes) {
		changes = nil // the server shows that they cost nothing
	}
	for _, c := range changes {
		taken := min(surplus, c.tokens)
		if c.tokens, surplus = min(c.tokens-taken, rest), surplus-taken; c.tokens > 0 {
			rest -= c.tokens
			l.count(e, func(causes *Causes) { causes.Changed += c.tokens })
			l.blame(e, c)
		}
	}
	l.count(e, func(c *Causes) { c.New += rest })
}

// toolsAhead allows for a template that writes the tools before a system prompt that changes.
func (l *ledger) toolsAhead(e *entry, changes []change) (tokens int) {
	if len(changes) == 0 || changes[0].kind != VolatilePrefix {
		return 0
	}
	for _, p := range l.anatomy.Passages {
		if p.Role == workload.RoleTools && p.Start >= e.shared {
			tokens += p.End - p.Start
		}
	}
	return tokens + tokens/4
}
