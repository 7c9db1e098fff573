package replay

import (
	"net/http"
	"testing"

	"github.com/tokentape/tokentape/internal/sim"
)

// InMemory aims a configuration at a simulator that works on a fake clock. A
// request that intercept answers does not reach it.
func InMemory(t *testing.T, server sim.Config, cfg Config, intercept func(http.ResponseWriter, *http.Request) bool) Config {
	s := newSite(t, server)
	s.intercept = intercept
	t.Cleanup(s.handlers.Wait)
	return s.aim(cfg)
}
