package rundir

import (
	"strings"
	"testing"
)

func TestCredentialsAreTakenOutOfALabel(t *testing.T) {
	for _, label := range []string{
		"vllm serve m --api-key hunter2 --port 1",
		"vllm serve m --api-key=hunter2 --port 1",
		"vllm serve m --api-key hunter2 hunter2b --port 1",
		"vllm serve m --api_key 'my hunter2' --port 1",
		"vllm serve m --hf-token \\\n  hunter2 \\\n  --port 1",
		`["--api-key","hunter2","--port 1"]`,
		`['--api-key', 'hunter2', '--port 1']`,
		"args:\n- --api-key\n- hunter2\n- --port 1",
		"HF_TOKEN=hunter2 AWS_SECRET_ACCESS_KEY=hunter2 vllm --port 1",
		`docker run -e "VLLM_API_KEY=hunter2" --port 1`,
		`{"api_key": "hunter2"} --port 1`,
		"curl -H 'Authorization: Basic hunter2' -H 'Cookie: a=1; b=hunter2' -H 'X-Api-Key: hunter2' --port 1",
		"Bearer hunter2 --port 1",
		"https://user:hun@hunter2@host/model?sig=hunter2 --port 1",
		"hf_" + strings.Repeat("hunter2", 5) + " sk-" + strings.Repeat("hunter2", 3) + " --port 1",
	} {
		if got := Scrub(label); strings.Contains(got, "hunter2") || !strings.Contains(got, "--port 1") {
			t.Errorf("%q became %q", label, got)
		}
	}
	for _, label := range []string{
		"vllm serve org/m --tokenizer org/t --max-num-batched-tokens 8192 --enable-prompt-tokens-details",
		"registry.example/vllm@sha256:0123abcd", "https://example.com/org/m", "8 x H100", "task-specific-fine-tune-v2",
	} {
		if got := Scrub(label); got != label {
			t.Errorf("%q became %q", label, got)
		}
	}
}
