package replay

import (
	"cmp"

	"github.com/tokentape/tokentape/internal/workload"
)

// checkScopes refuses an objective for a class or model that no request has. It
// runs again after the probe, with the model that the requests which name none go to.
func (s *selection) checkScopes(soleModel string) error {
	objectives, _ := s.cfg.objectives() // validated
	for _, o := range objectives {
		kind, name := o.Scope()
		matches := func(q *workload.Request) bool {
			if kind == "class" {
				return q.Class == name
			}
			return cmp.Or(s.sentModel(q, soleModel), name) == name
		}
		switch {
		case kind == "" || s.anyRequest(s.cfg.Excerpt, matches):
		case kind == "class":
			return configErrorf("--slo %q covers no request: none that is selected has the class %q; 'tokentape inspect' lists the classes", o, name)
		default:
			return configErrorf("--slo %q covers no request: none that is selected is sent to the model %q; name it as the target does", o, name)
		}
	}
	return nil
}

// anyRequest looks among the selected requests, or in the whole trace.
func (s *selection) anyRequest(wholeTrace bool, matches func(*workload.Request) bool) bool {
	if wholeTrace {
		for request := range s.workload.Scan {
			if matches(request) {
				return true
			}
		}
		return false
	}
	for item := range s.schedule.All() {
		if matches(item.Request) {
			return true
		}
	}
	return false
}

// sentModel is the model that a request goes to, or empty if that is not known yet.
func (s *selection) sentModel(q *workload.Request, soleModel string) string {
	switch {
	case s.cfg.Model != "":
		return s.cfg.Model
	case readable(q.Model):
		return q.Model
	}
	return soleModel
}
