package workload

// Sizing gives every span of a workload its token count on one target, so that
// each request has its recorded prompt length there. It never changes, and a
// workload can have any number of them at once.
type Sizing struct {
	workload     *Workload
	renderings   []Rendering // by template
	spanTokens   []int32     // by span
	promptTokens []int       // by request
}

// SizeFor sizes the workload for a target. A template that has no rendering adds nothing.
func (w *Workload) SizeFor(renderings map[*Template]Rendering) *Sizing {
	z := &Sizing{
		workload:     w,
		spanTokens:   make([]int32, w.spans.Len()),
		promptTokens: make([]int, w.Len()),
	}
	for _, t := range w.Templates {
		rendering, known := renderings[t]
		if !known {
			rendering = unprobed()
		}
		z.renderings = append(z.renderings, rendering)
	}
	z.sizeLengths()
	z.sizeBodies()
	return z
}

// Len is the number of requests.
func (z *Sizing) Len() int { return z.workload.Len() }

// Request returns the ith request to arrive.
func (z *Sizing) Request(i int) *Request { return z.fetch(i, new(fetched)) }

// Scan yields every request, in arrival order. Each is good only until the next.
func (z *Sizing) Scan(yield func(*Request) bool) {
	var room fetched
	for i := range z.Len() {
		if !yield(z.fetch(i, &room)) {
			return
		}
	}
}

func (z *Sizing) fetch(i int, into *fetched) *Request {
	r := z.workload.fetch(i, into)
	r.sizing, r.rendering, r.PromptTokens = z, nil, z.promptTokens[i]
	if r.template != nil {
		r.rendering = &z.renderings[r.template.index]
	}
	return r
}

func (z *Sizing) tokens(s span) int { return int(z.spanTokens[s.id]) }

func (z *Sizing) total(spans []span) (tokens int) {
	for _, s := range spans {
		tokens += z.tokens(s)
	}
	return tokens
}
