package class

import "strings"

// agents are words of a User-Agent header, and the class of each. Applications come
// before the libraries that they are built on, since some name both.
var agents = []struct{ word, name string }{
	{"claude-cli", "claude-code"},
	{"claude-code", "claude-code"},
	{"codex", "codex"},
	{"opencode", "opencode"},
	{"roocode", "roo-code"},
	{"kilo-code", "kilo-code"},
	{"cline/", "cline"},
	{"aider/", "aider"},
	{"qwencode", "qwen-code"},
	{"cursor/", "cursor"},
	{"zed/", "zed"},
	{"litellm", "litellm"},
	{"langchain", "langchain"},
	{"llama-index", "llama-index"},
	{"pydantic-ai", "pydantic-ai"},
	{"agents/python", "openai-agents"},
	{"ai-sdk", "ai-sdk"},
	{"tokentape", "tokentape"},
	{"openai/python", "openai-python"},
	{"openai/js", "openai-js"},
	{"openai/go", "openai-go"},
	{"openaiclient", "openai-java"},
	{"anthropic/python", "anthropic-python"},
	{"anthropic/js", "anthropic-js"},
	{"anthropic/go", "anthropic-go"},
	{"python-httpx", "httpx"},
	{"python-requests", "python-requests"},
	{"python-urllib", "urllib"},
	{"aiohttp", "aiohttp"},
	{"go-http-client", "go"},
	{"okhttp", "okhttp"},
	{"java-http-client", "java"},
	{"axios", "axios"},
	{"undici", "node"},
	{"node", "node"},
	{"curl/", "curl"},
	{"postmanruntime", "postman"},
	{"mozilla/", "browser"},
}

// OfAgent returns the class of a User-Agent header, which is never a part of it.
func OfAgent(header string) string {
	if header == "" {
		return ""
	}
	header = strings.ToLower(header)
	for _, agent := range agents {
		if strings.Contains(header, agent.word) {
			return agent.name
		}
	}
	return Other
}
