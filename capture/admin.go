package capture

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Admin returns the handler for an operator's port: GET /healthz, /readyz and
// /metrics, and POST /pause and /resume. It has no access control, so keep it
// from clients. Readiness ends when draining is closed.
func (p *Proxy) Admin(draining <-chan struct{}) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(p.metrics.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	// Neither the disk nor the upstream counts: a proxy that can relay should get traffic.
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		select {
		case <-draining:
			http.Error(w, "draining", http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, "ready")
		}
	})
	mux.Handle("POST /pause", p.switchTo(skipPaused))
	mux.Handle("POST /resume", p.switchTo(stateRecording))
	return mux
}

func (p *Proxy) switchTo(state string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		// No page is served here, so even one that claims our origin, by DNS rebinding, is a stranger's.
		case hasAny(r.Header, "Origin", "Sec-Fetch-Site"):
			http.Error(w, "requests from web pages are refused; use curl", http.StatusForbidden)
		case !p.recording.enter(state):
			http.Error(w, "recording has ended; start capture again to record more", http.StatusConflict)
		default:
			fmt.Fprintln(w, state)
		}
	}
}
