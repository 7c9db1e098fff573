package api

// requestFields is the one table of a request's top-level fields. Parsing, what
// each mode records, replay's edits and audit all follow from it; field.go
// explains the columns. A field without a row is left out of shape and redact
// records, and passed on from raw ones.
var requestFields = []field{
	// The prompt.
	{name: "model", apis: inAll, effect: onPrompt, fate: parsed(readModel)},
	{name: "messages", apis: inChat | inEmbeddings, effect: onPrompt, fate: parsed(readChatMessages)},
	{name: "messages", apis: inMessages, effect: onPrompt, fate: parsed(readMessagesTurns)},
	{name: "system", apis: inMessages, effect: onPrompt, fate: parsed(readSystem)},
	{name: "prompt", apis: inCompletions, effect: onPrompt, fate: parsed(readPrompts)},
	{name: "input", apis: inEmbeddings, effect: onPrompt, fate: parsed(readPrompts)},
	{name: "input", apis: inResponses, effect: onPrompt, fate: parsed(readItems)},
	{name: "instructions", apis: inResponses, effect: onPrompt, fate: parsed(readInstructions)},
	{name: "previous_response_id", apis: inResponses, effect: onPrompt, fate: pseudonym(readPreviousID), notSentTo: inResponses},
	{name: "conversation", apis: inResponses, effect: onPrompt, fate: leftOut, notSentTo: inResponses},
	{name: "tools", apis: inChat, effect: onPrompt, fate: parsed(readChatTools)},
	{name: "tools", apis: inResponses, effect: onPrompt, fate: parsed(readResponsesTools)},
	{name: "tools", apis: inMessages, effect: onPrompt, fate: parsed(readMessagesTools)},
	{name: "query", aliases: []string{"queries"}, apis: inPairs, effect: onPrompt, fate: parsed(readQueries)},
	{name: "text_1", aliases: []string{"data_1"}, apis: inPairs, effect: onPrompt, fate: parsed(readQueries)},
	{name: "documents", aliases: []string{"items"}, apis: inPairs, effect: onPrompt, fate: parsed(readDocuments)},
	{name: "text_2", aliases: []string{"data_2"}, apis: inPairs, effect: onPrompt, fate: parsed(readDocuments)},
	{name: "truncate_prompt_tokens", apis: inAll, effect: onPrompt, fate: kept(number(-1, 1<<24))},

	// The client's other text, in the order in which a redact record holds it.
	{name: "stop", apis: inAll, effect: onLength, fate: redactOnly, removed: whenForced},
	{name: "stop_sequences", apis: inAll, effect: onLength, fate: redactOnly}, // Messages.adapt removes it when forced
	{name: "instruction", apis: inAll, effect: onPrompt, fate: redactOnly},
	{name: "suffix", apis: inAll, effect: onPrompt, fate: redactOnly},

	// The chat template's switches.
	{name: "add_special_tokens", apis: inAll, effect: onTemplate, fate: kept(boolean)},
	{name: "add_generation_prompt", apis: inAll, effect: onTemplate, fate: kept(boolean)},
	{name: "continue_final_message", apis: inAll, effect: onTemplate, fate: kept(boolean)},
	{name: "chat_template_kwargs", apis: inAll, effect: onTemplate, fate: kept(templateSwitches)},
	{name: "reasoning_effort", apis: inAll, effect: onTemplate, fate: kept(oneOf("reasoning_effort"))},
	{name: "reasoning", apis: inAll, effect: onTemplate, fate: kept(reasoning)},

	// Grammars.
	{name: "tool_choice", apis: inChat, effect: onGrammar, fate: parsed(readChatToolChoice)},
	{name: "tool_choice", apis: inResponses, effect: onGrammar, fate: parsed(readResponsesToolChoice)},
	{name: "tool_choice", apis: inMessages, effect: onGrammar, fate: parsed(readMessagesToolChoice)},
	{name: "response_format", apis: inAll, effect: onGrammar, fate: parsed(readResponseFormat)},
	{name: "text", apis: inResponses, effect: onGrammar, fate: parsed(readInnerFormat)},
	{name: "output_config", apis: inMessages, effect: onGrammar, fate: parsed(readInnerFormat)},
	{name: "structured_outputs", apis: inAll, effect: onGrammar, fate: parsed(readStructuredOutputs)},
	{name: "guided_json", apis: inAll, effect: onGrammar, fate: parsed(readGuidedJSON)},
	{name: "guided_regex", apis: inAll, effect: onGrammar, fate: parsed(readOtherGrammar)},
	{name: "guided_choice", apis: inAll, effect: onGrammar, fate: parsed(readOtherGrammar)},
	{name: "guided_grammar", apis: inAll, effect: onGrammar, fate: parsed(readOtherGrammar)},

	// Where a reply ends.
	{name: "max_tokens", apis: inChat | inCompletions | inMessages, effect: onLength, fate: parsed(readLimit), notSentTo: inResponses | inPooling},
	{name: "max_completion_tokens", apis: inChat, effect: onLength, fate: parsed(readPreferredLimit), removed: whenForced},
	{name: "max_output_tokens", apis: inResponses, effect: onLength, fate: parsed(readLimit)},
	{name: "ignore_eos", apis: inAll, effect: onLength, fate: kept(boolean), removed: whenForced, notSentTo: inMessages | inPooling},
	{name: "min_tokens", apis: inAll, effect: onLength, fate: leftOut, removed: whenForced, notSentTo: inMessages | inResponses | inPooling},
	{name: "stop_token_ids", apis: inAll, effect: onLength, fate: leftOut, removed: whenForced},
	{name: "repetition_detection", apis: inAll, effect: onLength, fate: leftOut, removed: whenForced},

	// Sampling.
	{name: "n", apis: inAll, effect: onDecoding, fate: parsed(readChoices), removed: whenGreedy},
	{name: "best_of", apis: inAll, effect: onDecoding, fate: leftOut, removed: whenGreedy},
	{name: "seed", apis: inAll, effect: onDecoding, fate: parsed(readSeed), removed: whenGreedy},
	{name: "temperature", apis: inAll, effect: onDecoding, fate: kept(number(0, 10)), notSentTo: inPooling},
	{name: "top_p", apis: inAll, effect: onDecoding, fate: kept(number(0.01, 1)), removed: whenGreedy},
	{name: "top_k", apis: inAll, effect: onDecoding, fate: kept(number(-1, 1000)), removed: whenGreedy},
	{name: "min_p", apis: inAll, effect: onDecoding, fate: kept(number(0, 1)), removed: whenGreedy},
	{name: "presence_penalty", apis: inAll, effect: onDecoding, fate: kept(number(-2, 2))},
	{name: "frequency_penalty", apis: inAll, effect: onDecoding, fate: kept(number(-2, 2))},
	{name: "repetition_penalty", apis: inAll, effect: onDecoding, fate: kept(number(0.01, 10))},
	{name: "logit_bias", apis: inAll, effect: onDecoding, fate: leftOut},

	// What a reply holds, and how it is sent and stored.
	{name: "stream", apis: inAll, effect: onReply, fate: parsed(readStream), notSentTo: inPooling},
	{name: "stream_options", apis: inAll, effect: onReply, fate: leftOut, notSentTo: inMessages | inResponses | inPooling},
	{name: "background", apis: inResponses, effect: onReply, fate: leftOut, notSentTo: inResponses},
	{name: "store", apis: inResponses, effect: onReply, fate: leftOut},
	{name: "logprobs", apis: inAll, effect: onReply, fate: kept(logprobs)},
	{name: "top_logprobs", apis: inAll, effect: onReply, fate: kept(number(0, 100))},
	{name: "prompt_logprobs", apis: inAll, effect: onReply, fate: kept(number(0, 100))},
	{name: "echo", apis: inAll, effect: onReply, fate: kept(boolean)},
	{name: "include_reasoning", apis: inAll, effect: onReply, fate: kept(boolean)},
	{name: "parallel_tool_calls", apis: inAll, effect: onReply, fate: kept(boolean)},
	{name: "top_n", apis: inAll, effect: onReply, fate: kept(number(0, 1e5))},
	{name: "dimensions", apis: inAll, effect: onReply, fate: kept(number(1, 1e5))},
	{name: "encoding_format", apis: inAll, effect: onReply, fate: kept(oneOf("encoding_format"))},

	// Cache and scheduling.
	{name: "cache_salt", apis: inAll, effect: onScheduling, fate: pseudonym(readCacheSalt)},
	{name: "priority", apis: inAll, effect: onScheduling, fate: kept(number(-1000, 1000))},

	// Sessions. Replay sends ids of its own, as headers.
	{name: "session_id", apis: inAll, effect: namesSession, fate: pseudonym(readSession), removed: whenReplayed},
	{name: "litellm_session_id", apis: inAll, effect: namesSession, fate: pseudonym(readSession)},
	{name: "metadata", apis: inAll, effect: namesSession, fate: pseudonym(readMetadata)},

	// These could make a server or a gateway contact a host of the trace's choosing.
	{name: "kv_transfer_params", apis: inAll, effect: onScheduling, fate: leftOut, removed: whenReplayed},
	{name: "ec_transfer_params", apis: inAll, effect: onScheduling, fate: leftOut, removed: whenReplayed},
	{name: "bootstrap_host", apis: inAll, effect: onScheduling, fate: leftOut, removed: whenReplayed},
	{name: "bootstrap_port", apis: inAll, effect: onScheduling, fate: leftOut, removed: whenReplayed},
	{name: "api_base", apis: inAll, effect: onScheduling, fate: leftOut, removed: whenReplayed},
	{name: "base_url", apis: inAll, effect: onScheduling, fate: leftOut, removed: whenReplayed},

	// The keys that gateways accept in the body.
	{name: "api_key", apis: inAll, effect: credential, fate: leftOut},
	{name: "authorization", apis: inAll, effect: credential, fate: leftOut},
	{name: "headers", apis: inAll, effect: credential, fate: leftOut},
	{name: "extra_headers", apis: inAll, effect: credential, fate: leftOut},
	{name: "azure_ad_token", apis: inAll, effect: credential, fate: leftOut},
	{name: "vertex_credentials", apis: inAll, effect: credential, fate: leftOut},
	{name: "aws_access_key_id", apis: inAll, effect: credential, fate: leftOut},
	{name: "aws_secret_access_key", apis: inAll, effect: credential, fate: leftOut},
	{name: "aws_session_token", apis: inAll, effect: credential, fate: leftOut},
	{name: "mcp_servers", apis: inAll, effect: credential, fate: leftOut},

	// Known not to matter. Neither of the first two names a session: a user has
	// many, and clients give one cache key to all that share a system prompt.
	{name: "user", apis: inAll, effect: noEffect, fate: leftOut},
	{name: "prompt_cache_key", apis: inAll, effect: noEffect, fate: leftOut},
	{name: "request_id", apis: inAll, effect: noEffect, fate: leftOut, removed: whenReplayed},
}
