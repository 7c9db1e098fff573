package replay

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/plan"
)

// chooseModel decides which of the target's models stands for a recorded one.
func (t *target) chooseModel(s *selection, recorded string) error {
	if _, chosen := t.Models[recorded]; chosen {
		return nil
	}
	name, offered := cmp.Or(s.cfg.Model, recorded), t.info.Models
	if s.cfg.Model == "" && !readable(recorded) {
		switch name = t.soleModel(s.workload); {
		case name != "":
		case t.info.NoListing:
			return fmt.Errorf("%s has no /v1/models (HTTP 404); check --target, or if it is right, pass --model", t.client.Endpoint)
		default:
			return fmt.Errorf("the trace does not name the model of some requests; pass --model%s", listModels(offered, ", one of "))
		}
	}
	model := t.info.Find(name)
	switch {
	case model != nil:
	case len(offered) == 0:
		model = &server.Model{Name: name} // the first probe will tell
	case s.cfg.Model != "":
		return fmt.Errorf("%s does not serve the model %q; set --model to%s", t.client.Endpoint, name, listModels(offered, " one of "))
	default:
		return fmt.Errorf("the trace was recorded for the model %q, which %s does not serve; pass --model%s", name, t.client.Endpoint, listModels(offered, ", one of "))
	}
	t.Models[recorded] = plan.Model{Name: name, Context: cmp.Or(s.cfg.ContextLength, model.Context)}
	return nil
}

func readable(model string) bool {
	return model != "" && !strings.HasPrefix(model, trace.UnservedPrefix)
}

// soleModel is the only model that the target serves, else the only one that
// the trace names, else empty.
func (t *target) soleModel(w *workload.Workload) string {
	if offered := t.info.Models; len(offered) == 1 {
		return offered[0].Name
	}
	var sole string
	for _, template := range w.Templates {
		if readable(template.Model) {
			if sole != "" && sole != template.Model {
				return ""
			}
			sole = template.Model
		}
	}
	return sole
}

func listModels(models []server.Model, several string) string {
	var names []string
	for _, m := range models[:min(len(models), 5)] {
		names = append(names, strconv.Quote(m.Name))
	}
	switch len(models) {
	case 0:
		return ""
	case 1:
		return " " + names[0]
	case len(names):
		return several + strings.Join(names, ", ")
	default:
		return several + strings.Join(names, ", ") + " and those at /v1/models"
	}
}
