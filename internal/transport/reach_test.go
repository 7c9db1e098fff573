package transport

import (
	"net"
	"net/http/httptest"
	"testing"
)

func TestLeadsToKnowsAListenersOwnAddresses(t *testing.T) {
	everywhere, loopback := &net.TCPAddr{IP: net.IPv6unspecified, Port: 80}, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 80}
	for url, want := range map[string][2]bool{
		"127.0.0.1:80": {true, true}, "http://0.0.0.0": {true, true}, "[::1]:80": {true, false},
		"https://127.0.0.1": {}, "127.0.0.1:8000": {}, "192.0.2.77:80": {},
	} {
		e, _ := ParseEndpoint(url)
		if got := [2]bool{e.LeadsTo(t.Context(), everywhere), e.LeadsTo(t.Context(), loopback)}; got != want {
			t.Errorf("%s: got %v, want %v", url, got, want)
		}
	}
}

func TestReachTellsARunningServerFromAStoppedOne(t *testing.T) {
	server := httptest.NewServer(nil)
	e, _ := ParseEndpoint(server.URL)
	running := e.Reach(t.Context(), nil)
	server.Close()
	if stopped := e.Reach(t.Context(), nil); running != nil || stopped == nil {
		t.Errorf("running: %v; stopped: %v", running, stopped)
	}
}
