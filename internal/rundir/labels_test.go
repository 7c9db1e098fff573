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
		"--password -hunter2 --port 1",
		"DB_PASS=hunter2 OPENAI_API_KEY_2=hunter2 PGPASSWORD=hunter2 MYSQL_PWD=hunter2 GH_PAT=hunter2 dbPass=hunter2 --port 1",
		"HF_TOKEN_PROD=hunter2 SECRET_KEY_BASE=hunter2 AWS_ACCESS_KEY_ID=hunter2 API_TOKENS=a,hunter2 REDIS_AUTH=hunter2 --port 1",
		`DB_PASS='a hunter2' API_KEY="a \" hunter2" PW=a\ hunter2 TOKEN="a"hunter2 --port 1`,
		"curl -u name:hunter2 -su 'name:a hunter2' --user=name:hunter2 -uname:hunter2 --proxy-user \"n:hunter2\" -u :hunter2 --port 1",
		`["curl", "-u", "name:hunter2", "-H", "X-Tenant: a hunter2", "--port 1"]`,
		`curl -H "X-Auth: hunter2" -H'X-Any: a hunter2' --header="X-Any: hunter2" -H X-Any:hunter2 -H "X-Any: it's hunter2" --port 1`,
		`sh -c "curl -H \"X-Any: a hunter2\" -d {\"api_key\": \"a hunter2\"}" --port 1`,
		"X-Auth: Token hunter2 --port 1",
		`{"api_keys": ["a", "hunter2"]} --set auth.password=hunter2 --db-pass hunter2 --enable-auth --port 1`,
		"env:\n- name: DB_PASS\n  value: hunter2\n--port 1",
		"<password>hunter2</password> docker login -u ci -p hunter2 && mysql -phunter2 --port 1",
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
		"docker run -u 1000:1000 -p 8000:8000 -v /a:/b -e HF_HOME=/data vllm/vllm-openai:v0.11.0 --host 10.0.0.1 --tokenizer=Qwen/Qwen3-30B-A3B",
		`--long-prefill-token-threshold 2048 --max-num-batched-tokens=8k --ssl-keyfile /a.pem -O {"pass_config": {"fuse": true}} {"num_speculative_tokens": 3}`,
		"python -u serve.py --enable-prompt-tokens-details org/m", "docker -H tcp://builder:2375 ps", "550.54.15",
	} {
		if got := Scrub(label); got != label {
			t.Errorf("%q became %q", label, got)
		}
	}
}

func TestALabelsNameCanSayThatItIsSecret(t *testing.T) {
	for name, want := range map[string]string{
		"hf_token": Redacted, "DB_PASS": Redacted, "dbPass": Redacted, "OPENAI_API_KEY_2": Redacted, "X-Auth": Redacted, "password_prod": Redacted,
		"max_num_batched_tokens": "8192", "tokenizer": "8192", "token_budget": "8192", "author": "8192",
	} {
		if got := ScrubLabel(name, "8192"); got != want {
			t.Errorf("%s=%s, want %s", name, got, want)
		}
	}
}

func TestBundledFlagsAndCookiesAreTakenOutOfALabel(t *testing.T) {
	for label, want := range map[string]string{
		`curl -sH "X-Gateway: hunter2" h`: `curl -sH "X-Gateway: REDACTED" h`,
		`curl -b 'a=b; sid=hunter2' h`:    `curl -b 'REDACTED' h`,
		`curl -sb sid=hunter2 h`:          `curl -sb REDACTED h`,
		`llama-server -b 2048 -ub 512`:    `llama-server -b 2048 -ub 512`,
	} {
		if got := Scrub(label); got != want {
			t.Errorf("%s became %s, want %s", label, got, want)
		}
	}
}
