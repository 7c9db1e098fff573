package explain

import (
	"cmp"
	"slices"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
)

// A change is something in one request that cost it hits.
type change struct {
	kind, role string
	how        manner
	at, tokens int
	size       int // of the block, or of the cache that would have held it
	certain    bool
	value      *value // where its text differs from an earlier one
}

// manner tells apart the changes of one kind that call for different advice.
type manner uint8

const (
	byValue   manner = iota // or the kind has only one
	byContent               // a text that is really new, ahead of one that is not
	byBilling
	byReasoning
	byEditing
)

// A changeFinder looks beyond the start that a prompt shares, for text that was sent before.
type changeFinder struct {
	w       *workload.Workload
	regular regularTexts
	sent    sentPieces
	tools   map[int]int // the latest estimate, by name
	texts   textMemory

	// Of the request in hand.
	newBilling bool
	verdicts   []verdict // by passage
	earlier    workload.Anatomy
	changes    []change
}

// A verdict is what is known of a passage that lies beyond the shared start.
type verdict struct {
	repeated int  // tokens
	whole    bool // so what follows it may count too
	anchor   bool // it counts even behind text that is new
	certain  bool
	blame    change // if it differs from what stood there, and then without tokens
}

func newChangeFinder(w *workload.Workload, regular regularTexts) *changeFinder {
	return &changeFinder{w: w, regular: regular, sent: make(sentPieces, w.Pieces()), tools: map[int]int{}}
}

func earlierTurn(r *workload.Request) int {
	if r.Rewrites != workload.None {
		return r.Rewrites
	}
	return r.Parent
}

// find returns a request's changes in the order of its prompt. They are good until the next call.
func (f *changeFinder) find(e *entry, a *workload.Anatomy) ([]change, error) {
	f.changes, f.newBilling = f.changes[:0], a.Billing != 0 && !f.sent[a.Billing]
	if !e.HasRoles() {
		return nil, nil
	}
	defer f.remember(a)
	fork := slices.IndexFunc(a.Passages, func(p workload.Passage) bool { return p.End > e.known })
	if fork < 0 || e.shared > e.known {
		return nil, nil // it repeats a prompt, or goes on from one and its reply
	}
	f.verdicts = slices.Grow(f.verdicts[:0], len(a.Passages))[:len(a.Passages)]
	clear(f.verdicts)
	f.judgeByHashes(e, a, fork)
	if err := f.judgeLeading(e, a); err != nil {
		return nil, err
	}
	if err := f.judgeHistory(e, a, fork); err != nil {
		return nil, err
	}
	f.collect(e, a, fork)
	return f.changes, nil
}

func (f *changeFinder) remember(a *workload.Anatomy) {
	for i := range a.Passages {
		if p := &a.Passages[i]; p.Tool != 0 && !f.sent[p.ID()] {
			f.tools[p.Tool] = p.Estimate
		}
	}
	f.sent.add(a)
	f.sent[a.Billing] = true
}

func (e *entry) beyond(p *workload.Passage) int { return max(0, p.End-max(p.Start, e.known)) }

// judgeByHashes uses that tools, documents and messages are hashed apart, so that a change in one leaves the others known.
func (f *changeFinder) judgeByHashes(e *entry, a *workload.Anatomy, fork int) {
	for i := fork; i < len(a.Passages); i++ {
		p, v := &a.Passages[i], &f.verdicts[i]
		estimate, named := f.tools[p.Tool]
		switch {
		case f.sent[p.ID()]:
			*v = verdict{repeated: e.beyond(p), whole: true, anchor: true, certain: e.Text}
		case named && max(estimate-p.Estimate, p.Estimate-estimate) <= widestValue:
			*v = verdict{repeated: e.beyond(p), whole: true, anchor: true, certain: e.Text, blame: change{kind: ToolsChanged}}
		case e.ReplyAt > 0 && p.Message == e.ReplyAt:
			*v = verdict{repeated: e.beyond(p), whole: true, anchor: true, certain: e.Text}
			if e.DropsReasoning {
				v.blame = change{kind: HistoryRewritten, how: byReasoning}
			}
		}
	}
	if v := &f.verdicts[fork]; v.whole && v.blame.kind == "" {
		v.blame = f.whatIsMissing(e, a)
	}
}

// whatIsMissing names the change in a prompt that parts from the others with a text that they had too.
func (f *changeFinder) whatIsMissing(e *entry, a *workload.Anatomy) change {
	has := func(a *workload.Anatomy, role string) (last int) {
		for i := range a.Passages {
			if p := &a.Passages[i]; p.Role == role {
				last = p.ID()
			}
		}
		return last
	}
	f.earlier.Passages = f.earlier.Passages[:0]
	if e.Parent != workload.None {
		f.w.Request(e.Parent).Dissect(&f.earlier)
	}
	switch {
	case has(a, workload.RoleTools) != has(&f.earlier, workload.RoleTools):
		return change{kind: ToolsChanged, role: workload.RoleTools}
	case has(a, api.RoleDocument) != has(&f.earlier, api.RoleDocument):
		return change{kind: VolatilePrefix, role: api.RoleDocument, how: byContent}
	case has(&f.earlier, workload.RoleReasoning) != 0:
		return change{kind: HistoryRewritten, role: workload.RoleReasoning, how: byReasoning}
	}
	return change{}
}

const (
	// valueTokens is what a clock or an id costs, wherever it stands.
	valueTokens = 16
	// With less than this behind it, a value is at its text's end.
	leastFixed = 48
)

// judgeLeading finds the fixed texts that hold a changing value, or follow one.
func (f *changeFinder) judgeLeading(e *entry, a *workload.Anatomy) (err error) {
	var texts []string
	for i, at := range f.sent.leading(e.Request, a) {
		p, v := &a.Passages[i], &f.verdicts[i]
		if e.Text && texts == nil {
			if texts, err = e.Texts(a); err != nil {
				return err
			}
		}
		switch {
		case texts != nil:
			if *v = f.texts.judge(at, texts[i], p, e.beyond(p)); v.blame.value != nil {
				v.blame.value.redacted = e.Mode == trace.ModeRedact
			}
		case !f.regular.has(at, p.Estimate, e.Index):
		case at.behind:
			*v = verdict{repeated: e.beyond(p), whole: true}
		case e.beyond(p) < leastFixed:
			*v = verdict{whole: true, blame: change{kind: VolatilePrefix}}
		default:
			*v = verdict{repeated: e.beyond(p) - valueTokens, whole: true, blame: change{kind: VolatilePrefix}}
		}
		if e.Fenced && !at.behind && f.sent.stem(p) == 0 {
			*v = verdict{}
		}
	}
	return nil
}

func isConversation(p *workload.Passage) bool {
	return p.Role == api.RoleUser || p.Role == api.RoleAssistant || p.Role == api.RoleTool
}

// conversation lists the indexes of a prompt's passages that are turns, last first.
func conversation(a *workload.Anatomy) (turns []int) {
	for i := len(a.Passages) - 1; i >= 0; i-- {
		if isConversation(&a.Passages[i]) {
			turns = append(turns, i)
		}
	}
	return turns
}

// judgeHistory lays a history beside that of the turn before it, end to end.
func (f *changeFinder) judgeHistory(e *entry, a *workload.Anatomy, fork int) error {
	if e.Rewrites == workload.None {
		return nil
	}
	before := f.w.Request(e.Rewrites)
	before.Dissect(&f.earlier)
	texts, err := e.Texts(a)
	if err != nil {
		return err
	}
	earlierTexts, err := before.Texts(&f.earlier)
	if err != nil {
		return err
	}
	ours, theirs := conversation(a), conversation(&f.earlier)
	isReply := func(i int) bool {
		return a.Passages[i].Role == api.RoleAssistant && a.Passages[i].Message < e.Messages-1
	}
	start := slices.IndexFunc(ours, isReply)
	if start < 0 {
		return nil
	}
	end := start
	for end < len(ours) && a.Passages[ours[end]].Message == a.Passages[ours[start]].Message {
		end++
	}
	reply, ours := ours[start:end], ours[end:]

	certain, equal, edited := texts != nil && earlierTexts != nil, 0, ""
	for n, i := range ours[:min(len(ours), len(theirs))] {
		p, q := &a.Passages[i], &f.earlier.Passages[theirs[n]]
		if p.Role != q.Role || p.Estimate != q.Estimate || certain && texts[i] != earlierTexts[theirs[n]] {
			edited = p.Role
			continue
		}
		if equal++; i >= fork {
			f.verdicts[i] = verdict{repeated: e.beyond(p), whole: true, anchor: true, certain: certain}
		}
	}
	if equal == 0 {
		return nil
	}
	for _, i := range reply {
		if i >= fork && e.EchoesRewritten {
			f.verdicts[i] = verdict{repeated: e.beyond(&a.Passages[i]), whole: true, anchor: true, certain: certain}
		}
	}
	if len(ours) != len(theirs) {
		first := fork + max(0, slices.IndexFunc(a.Passages[fork:], func(p workload.Passage) bool { return isConversation(&p) }))
		f.verdicts[first].blame = change{kind: HistoryRewritten}
	}
	// What it changed to may be what another request had already.
	if v := &f.verdicts[fork]; v.whole && v.blame.kind == "" && isConversation(&a.Passages[fork]) {
		if v.blame = (change{kind: VolatilePrefix, role: api.RoleSystem}); edited != "" {
			v.blame = change{kind: HistoryRewritten, role: edited, how: byEditing}
		}
	}
	return nil
}

// collect gives each repeated text to the nearest change before it. It stops at a
// text that is new, unless something further on is known to be repeated.
func (f *changeFinder) collect(e *entry, a *workload.Anatomy, fork int) {
	reach := len(f.verdicts) - 1
	for reach >= fork && !f.verdicts[reach].anchor {
		reach--
	}
	for i := fork; i < len(a.Passages); i++ {
		p, v := &a.Passages[i], f.verdicts[i]
		if v.blame.kind == "" && !v.whole && v.repeated == 0 {
			v.blame = blameNew(p)
		}
		if n := len(f.changes); v.blame.kind != "" && (n == 0 || f.changes[n-1].kind != v.blame.kind || f.changes[n-1].tokens == 0 && v.blame.value != nil) {
			v.blame.role, v.blame.certain = cmp.Or(v.blame.role, p.Role), true
			v.blame.at += max(p.Start, e.known)
			f.changes = append(f.changes, v.blame)
		}
		if len(f.changes) == 0 {
			return
		}
		if last := &f.changes[len(f.changes)-1]; v.repeated > 0 {
			last.tokens, last.certain = last.tokens+v.repeated, last.certain && v.certain
		}
		if !v.whole && i >= reach {
			return
		}
	}
}

// blameNew is the change that a new text is, should repeated ones follow it.
func blameNew(p *workload.Passage) change {
	switch {
	case p.Role == workload.RoleTools:
		return change{kind: ToolsChanged}
	case p.Role == workload.RoleReasoning:
		return change{kind: HistoryRewritten, how: byReasoning}
	case isConversation(p):
		return change{kind: HistoryRewritten, how: byEditing}
	}
	return change{kind: VolatilePrefix, how: byContent}
}
