package server

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"testing"
)

func TestLateWordOfAFirstTryLeavesTheSecondItsBody(t *testing.T) {
	body := []byte("a long prompt")
	call := Call{Body: body, Again: func() ([]byte, error) { return body, nil }, Written: func() {}}
	r := withDroppedBody(httptest.NewRequest(http.MethodPost, "/", nil), call)
	second, err := r.GetBody()
	if err != nil {
		t.Fatal(err)
	}
	httptrace.ContextClientTrace(r.Context()).WroteRequest(httptrace.WroteRequestInfo{})
	if got, _ := io.ReadAll(second); string(got) != string(body) {
		t.Errorf("the second try sends %q", got)
	}
}
