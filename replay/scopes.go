package replay

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tokentape/tokentape/internal/workload"
)

// checkScopes refuses an objective for a class, source or model that no request has. It
// runs again after the probe, with the model that the requests which name none go to.
func (s *selection) checkScopes(soleModel string) error {
	objectives, _ := s.cfg.objectives() // validated
	for _, o := range objectives {
		kind, name := o.Scope()
		matches := func(q *workload.Request) bool {
			switch kind {
			case "class":
				return q.Class == name
			case "source":
				return q.Source == name
			}
			return cmp.Or(s.sentModel(q, soleModel), name) == name
		}
		switch {
		case kind == "" || s.anyRequest(s.cfg.Excerpt, matches):
		case kind == "class":
			return configErrorf("--slo %q covers no request: none that is selected has the class %q; 'tokentape inspect' lists the classes", o, name)
		case kind == "source":
			return configErrorf("--slo %q covers no request: none that is selected has the source %q; 'tokentape inspect' lists the sources", o, name)
		default:
			return configErrorf("--slo %q covers no request: none that is selected is sent to the model %q; name it as the target does", o, name)
		}
	}
	return nil
}

// checkClassUsers refuses a class that would leave the load as it is.
func (s *selection) checkClassUsers() error {
	for _, name := range slices.Sorted(maps.Keys(s.cfg.classUsers())) {
		switch only := s.cfg.OnlyClasses; {
		case !s.anyRequest(true, func(q *workload.Request) bool { return q.Class == name }):
			return configErrorf("no request of the trace has the class %q, so its users cannot be scaled; 'tokentape inspect --by class' lists the classes", name)
		case len(only) > 0 && !slices.Contains(only, name):
			return configErrorf("--only-class leaves out the class %q, so its users cannot be scaled", name)
		}
	}
	return nil
}

// warnOfAbsentClasses is for a window or a sample in which a scaled class sent nothing.
func (s *selection) warnOfAbsentClasses() {
	for _, name := range slices.Sorted(maps.Keys(s.cfg.classUsers())) {
		if !s.anyRequest(s.cfg.Excerpt, func(q *workload.Request) bool { return q.Class == name }) {
			s.warnf("no request of the class %s is in the selection, so nothing is sent for it", name)
		}
	}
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
