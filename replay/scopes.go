package replay

import (
	"cmp"

	"github.com/tokentape/tokentape/internal/workload"
)

// checkScopes refuses an objective for a class or model that no request has. It
// runs again after the probe, which names the models that the trace does not.
func (r *replayer) checkScopes() error {
	objectives, _ := r.cfg.objectives() // validated
	for _, o := range objectives {
		kind, name := o.Scope()
		matches := func(q *workload.Request) bool {
			if kind == "class" {
				return q.Class == name
			}
			return cmp.Or(r.sentModel(q), name) == name
		}
		switch {
		case kind == "" || r.anyRequest(r.cfg.Excerpt, matches):
		case kind == "class":
			return configErrorf("--slo %q covers no request: none that is selected has the class %q; 'tokentape inspect' lists the classes", o, name)
		default:
			return configErrorf("--slo %q covers no request: none that is selected is sent to the model %q; name it as the target does", o, name)
		}
	}
	return nil
}

// anyRequest looks among the selected requests, or in the whole trace.
func (r *replayer) anyRequest(wholeTrace bool, matches func(*workload.Request) bool) bool {
	if wholeTrace {
		for request := range r.plan.All() {
			if matches(request) {
				return true
			}
		}
		return false
	}
	for item := range r.schedule.All() {
		if matches(item.Request) {
			return true
		}
	}
	return false
}

// sentModel is the model that a request goes to, or empty if that is not known yet.
func (r *replayer) sentModel(q *workload.Request) string {
	switch {
	case r.cfg.Model != "":
		return r.cfg.Model
	case readable(q.Model):
		return q.Model
	case r.target != nil:
		return r.soleModel()
	}
	return ""
}
