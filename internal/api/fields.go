package api

// requestFields is the one table of a request's top-level fields. Parsing, what
// each mode records, replay's edits and audit all follow from it; field.go
// explains the columns. A field without a row is left out of shape and redact
// records, and passed on from raw ones.
var requestFields = []field{
	// The prompt.
	{name: "model", apis: inAll, effect: onPrompt, record: parsed(readModel)},
	{name: "messages", apis: inChat | inEmbeddings, effect: onPrompt, record: parsed(readChatMessages)},
	{name: "messages", apis: inMessages, effect: onPrompt, record: parsed(readMessagesTurns)},
	{name: "system", apis: inMessages, effect: onPrompt, record: parsed(readSystem)},
	{name: "prompt", apis: inCompletions, effect: onPrompt, record: parsed(readPrompts)},
	{name: "input", apis: inEmbeddings, effect: onPrompt, record: parsed(readPrompts)},
	{name: "input", apis: inResponses, effect: onPrompt, record: parsed(readItems)},
	{name: "instructions", apis: inResponses, effect: onPrompt, record: parsed(readInstructions)},
	{name: "previous_response_id", apis: inResponses, effect: onPrompt, record: pseudonym(readPreviousID), notSentTo: inResponses},
	{name: "conversation", apis: inResponses, effect: onPrompt, record: leftOut, notSentTo: inResponses},
	{name: "tools", apis: inChat, effect: onPrompt, record: parsed(readChatTools)},
	{name: "tools", apis: inResponses, effect: onPrompt, record: parsed(readResponsesTools)},
	{name: "tools", apis: inMessages, effect: onPrompt, record: parsed(readMessagesTools)},
	{name: "query", aliases: []string{"queries"}, apis: inPairs, effect: onPrompt, record: parsed(readQueries)},
	{name: "text_1", aliases: []string{"data_1"}, apis: inPairs, effect: onPrompt, record: parsed(readQueries)},
	{name: "documents", aliases: []string{"items"}, apis: inPairs, effect: onPrompt, record: parsed(readDocuments)},
	{name: "text_2", aliases: []string{"data_2"}, apis: inPairs, effect: onPrompt, record: parsed(readDocuments)},
	{name: "truncate_prompt_tokens", apis: inAll, effect: onPrompt, record: kept(number(-1, 1<<24))},

	// The client's other text, in the order in which a redact record holds it.
	{name: "stop", apis: inAll, effect: onLength, record: redactOnly, removed: whenForced},
	{name: "stop_sequences", apis: inAll, effect: onLength, record: redactOnly}, // Messages.adapt removes it when forced
	{name: "instruction", apis: inAll, effect: onPrompt, record: redactOnly},
	{name: "suffix", apis: inAll, effect: onPrompt, record: redactOnly},

	// The chat template's switches.
	{name: "add_special_tokens", apis: inAll, effect: onTemplate, record: kept(boolean)},
	{name: "add_generation_prompt", apis: inAll, effect: onTemplate, record: kept(boolean)},
	{name: "continue_final_message", apis: inAll, effect: onTemplate, record: kept(boolean)},
	{name: "chat_template_kwargs", apis: inAll, effect: onTemplate, record: kept(templateSwitches)},
	{name: "reasoning_effort", apis: inAll, effect: onTemplate, record: kept(oneOf("reasoning_effort"))},
	{name: "reasoning", apis: inAll, effect: onTemplate, record: kept(reasoning)},

	// Grammars.
	{name: "tool_choice", apis: inChat, effect: onGrammar, record: parsed(readChatToolChoice)},
	{name: "tool_choice", apis: inResponses, effect: onGrammar, record: parsed(readResponsesToolChoice)},
	{name: "tool_choice", apis: inMessages, effect: onGrammar, record: parsed(readMessagesToolChoice)},
	{name: "response_format", apis: inAll, effect: onGrammar, record: parsed(readResponseFormat)},
	{name: "text", apis: inResponses, effect: onGrammar, record: parsed(readInnerFormat)},
	{name: "output_config", apis: inMessages, effect: onGrammar, record: parsed(readInnerFormat)},
	{name: "structured_outputs", apis: inAll, effect: onGrammar, record: parsed(readStructuredOutputs)},
	{name: "guided_json", apis: inAll, effect: onGrammar, record: parsed(readGuidedJSON)},
	{name: "guided_regex", apis: inAll, effect: onGrammar, record: parsed(readOtherGrammar)},
	{name: "guided_choice", apis: inAll, effect: onGrammar, record: parsed(readOtherGrammar)},
	{name: "guided_grammar", apis: inAll, effect: onGrammar, record: parsed(readOtherGrammar)},

	// Where a reply ends.
	{name: "max_tokens", apis: inChat | inCompletions | inMessages, effect: onLength, record: parsed(readLimit), notSentTo: inResponses | inPooling},
	{name: "max_completion_tokens", apis: inChat, effect: onLength, record: parsed(readPreferredLimit), removed: whenForced},
	{name: "max_output_tokens", apis: inResponses, effect: onLength, record: parsed(readLimit)},
	{name: "ignore_eos", apis: inAll, effect: onLength, record: kept(boolean), removed: whenForced, notSentTo: inMessages | inPooling},
	{name: "min_tokens", apis: inAll, effect: onLength, record: leftOut, removed: whenForced, notSentTo: inMessages | inResponses | inPooling},
	{name: "stop_token_ids", apis: inAll, effect: onLength, record: leftOut, removed: whenForced},
	{name: "repetition_detection", apis: inAll, effect: onLength, record: leftOut, removed: whenForced},

	// Sampling.
	{name: "n", apis: inAll, effect: onDecoding, record: parsed(readChoices), removed: whenGreedy},
	{name: "best_of", apis: inAll, effect: onDecoding, record: leftOut, removed: whenGreedy},
	{name: "seed", apis: inAll, effect: onDecoding, record: parsed(readSeed), removed: whenGreedy},
	{name: "temperature", apis: inAll, effect: onDecoding, record: kept(number(0, 10)), notSentTo: inPooling},
	{name: "top_p", apis: inAll, effect: onDecoding, record: kept(number(0.01, 1)), removed: whenGreedy},
	{name: "top_k", apis: inAll, effect: onDecoding, record: kept(number(-1, 1000)), removed: whenGreedy},
	{name: "min_p", apis: inAll, effect: onDecoding, record: kept(number(0, 1)), removed: whenGreedy},
	{name: "presence_penalty", apis: inAll, effect: onDecoding, record: kept(number(-2, 2))},
	{name: "frequency_penalty", apis: inAll, effect: onDecoding, record: kept(number(-2, 2))},
	{name: "repetition_penalty", apis: inAll, effect: onDecoding, record: kept(number(0.01, 10))},
	{name: "logit_bias", apis: inAll, effect: onDecoding, record: leftOut},

	// What a reply holds, and how it is sent and stored.
	{name: "stream", apis: inAll, effect: onReply, record: parsed(readStream), notSentTo: inPooling},
	{name: "stream_options", apis: inAll, effect: onReply, record: leftOut, notSentTo: inMessages | inResponses | inPooling},
	{name: "background", apis: inResponses, effect: onReply, record: leftOut, notSentTo: inResponses},
	{name: "store", apis: inResponses, effect: onReply, record: leftOut},
	{name: "logprobs", apis: inAll, effect: onReply, record: kept(logprobs)},
	{name: "top_logprobs", apis: inAll, effect: onReply, record: kept(number(0, 100))},
	{name: "prompt_logprobs", apis: inAll, effect: onReply, record: kept(number(0, 100))},
	{name: "echo", apis: inAll, effect: onReply, record: kept(boolean)},
	{name: "include_reasoning", apis: inAll, effect: onReply, record: kept(boolean)},
	{name: "parallel_tool_calls", apis: inAll, effect: onReply, record: kept(boolean)},
	{name: "top_n", apis: inAll, effect: onReply, record: kept(number(0, 1e5))},
	{name: "dimensions", apis: inAll, effect: onReply, record: kept(number(1, 1e5))},
	{name: "encoding_format", apis: inAll, effect: onReply, record: kept(oneOf("encoding_format"))},

	// Cache and scheduling.
	{name: "cache_salt", apis: inAll, effect: onScheduling, record: pseudonym(readCacheSalt)},
	{name: "priority", apis: inAll, effect: onScheduling, record: kept(number(-1000, 1000))},

	// Sessions. Replay sends ids of its own, as headers.
	{name: "session_id", apis: inAll, effect: namesSession, record: pseudonym(readSession), removed: whenReplayed},
	{name: "litellm_session_id", apis: inAll, effect: namesSession, record: pseudonym(readSession)},
	{name: "metadata", apis: inAll, effect: namesSession, record: pseudonym(readMetadata)},

	// These could make a server or a gateway contact a host of the trace's choosing.
	{name: "kv_transfer_params", apis: inAll, effect: onScheduling, record: leftOut, removed: whenReplayed},
	{name: "ec_transfer_params", apis: inAll, effect: onScheduling, record: leftOut, removed: whenReplayed},
	{name: "bootstrap_host", apis: inAll, effect: onScheduling, record: leftOut, removed: whenReplayed},
	{name: "bootstrap_port", apis: inAll, effect: onScheduling, record: leftOut, removed: whenReplayed},
	{name: "api_base", apis: inAll, effect: onScheduling, record: leftOut, removed: whenReplayed},
	{name: "base_url", apis: inAll, effect: onScheduling, record: leftOut, removed: whenReplayed},

	// The keys that gateways accept in the body.
	{name: "api_key", apis: inAll, effect: credential, record: leftOut},
	{name: "authorization", apis: inAll, effect: credential, record: leftOut},
	{name: "headers", apis: inAll, effect: credential, record: leftOut},
	{name: "extra_headers", apis: inAll, effect: credential, record: leftOut},
	{name: "azure_ad_token", apis: inAll, effect: credential, record: leftOut},
	{name: "vertex_credentials", apis: inAll, effect: credential, record: leftOut},
	{name: "aws_access_key_id", apis: inAll, effect: credential, record: leftOut},
	{name: "aws_secret_access_key", apis: inAll, effect: credential, record: leftOut},
	{name: "aws_session_token", apis: inAll, effect: credential, record: leftOut},
	{name: "mcp_servers", apis: inAll, effect: credential, record: leftOut},

	// Known not to matter. Neither of the first two names a session: a user has
	// many, and clients give one cache key to all that share a system prompt.
	{name: "user", apis: inAll, effect: noEffect, record: leftOut},
	{name: "prompt_cache_key", apis: inAll, effect: noEffect, record: leftOut},
	{name: "request_id", apis: inAll, effect: noEffect, record: leftOut, removed: whenReplayed},
}
