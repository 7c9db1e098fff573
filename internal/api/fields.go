package api

import (
	"strings"

	"github.com/tidwall/gjson"
)

// requestFields is the one table of a request's top-level fields. Parsing, what
// each mode records, replay's edits and audit all follow from it; field.go
// explains the columns. A field without a row is passed on from raw records.
// Shape and redact records hold a keyed digest of it, and not its name.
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
	{name: "conversation", apis: inResponses, effect: onPrompt, record: leftOut, loss: OfPrompt, notSentTo: inResponses},
	{name: "prompt", apis: inResponses, effect: onPrompt, record: leftOut, loss: OfPrompt},
	{name: "documents", apis: inChat, effect: onPrompt, record: parsed(readSources)},
	{name: "tools", apis: inChat, effect: onPrompt, record: parsed(readChatTools)},
	{name: "tools", apis: inResponses, effect: onPrompt, record: parsed(readResponsesTools)},
	{name: "tools", apis: inMessages, effect: onPrompt, record: parsed(readMessagesTools)},
	{name: "query", aliases: []string{"queries"}, apis: inPairs, effect: onPrompt, record: parsed(readQueries)},
	{name: "text_1", aliases: []string{"data_1"}, apis: inPairs, effect: onPrompt, record: parsed(readQueries)},
	{name: "documents", aliases: []string{"items"}, apis: inPairs, effect: onPrompt, record: parsed(readDocuments)},
	{name: "text_2", aliases: []string{"data_2"}, apis: inPairs, effect: onPrompt, record: parsed(readDocuments)},
	{name: "truncate_prompt_tokens", apis: inAll, effect: onPrompt, record: kept(number(-1, 1<<24))},
	{name: "truncation", apis: inResponses, effect: onPrompt, record: kept(oneOf("truncation"))},
	{name: "truncation_side", apis: inAll, effect: onPrompt, record: kept(oneOf("truncation_side"))},
	{name: "max_tokens_per_query", apis: inPairs, effect: onPrompt, record: kept(number(0, 1<<24))},
	{name: "max_tokens_per_doc", apis: inPairs, effect: onPrompt, record: kept(number(0, 1<<24))},
	{name: "padding", apis: inPooling, effect: onPrompt, record: kept(oneOf("padding"))},
	{name: "item_first", apis: inPairs, effect: onPrompt, record: switched},
	{name: "prompt_embeds", apis: inAll, effect: onPrompt, record: leftOut, loss: Easier},
	{name: "input_ids", apis: inAll, effect: onPrompt, record: leftOut, loss: OfPrompt},
	{name: "session_params", apis: inAll, effect: onPrompt, record: leftOut, loss: OfPrompt},
	{name: "embed_overrides", aliases: strings.Fields("query_embed_overrides item_embed_overrides embed_override_token_id"), apis: inPooling, effect: onPrompt, record: leftOut, loss: Slight},
	{name: "mm_processor_kwargs", apis: inAll, effect: onPrompt, record: redactOnly, loss: OfMedia},
	{name: "media_io_kwargs", apis: inAll, effect: onPrompt, record: redactOnly, loss: OfMedia},
	{name: "images_config", aliases: strings.Fields("video_config max_dynamic_patch min_dynamic_patch use_audio_in_video doc_split_options"), apis: inAll, effect: onPrompt, record: leftOut, loss: OfMedia},

	// The client's other text, in the order in which a redact record holds it.
	{name: "stop", apis: inAll, effect: onLength, record: redactOnly, loss: OfLength, removed: whenForced},
	{name: "stop_sequences", apis: inAll, effect: onLength, record: redactOnly, loss: OfLength}, // Messages.adapt removes it when forced
	{name: "stop_regex", apis: inAll, effect: onLength, record: redactOnly, loss: OfLength, removed: whenForced},
	{name: "instruction", apis: inAll, effect: onPrompt, record: redactOnly, loss: OfPrompt},
	{name: "instruct", apis: inPairs, effect: onPrompt, record: redactOnly, loss: OfPrompt},
	{name: "suffix", apis: inAll, effect: onPrompt, record: redactOnly, loss: OfPrompt},
	{name: "chat_template", apis: inAll, effect: onPrompt, record: redactOnly, loss: OfPrompt},
	{name: "task", apis: inChat, effect: onPrompt, record: redactOnly, loss: OfPrompt},
	{name: "previous_input_messages", apis: inResponses, effect: onPrompt, record: redactOnly, loss: OfPrompt},
	{name: "bad_words", apis: inAll, effect: onDecoding, record: redactOnly, loss: Easier},

	// The chat template's switches.
	{name: "add_special_tokens", apis: inAll, effect: onTemplate, record: switched},
	{name: "add_generation_prompt", apis: inAll, effect: onTemplate, record: switched},
	{name: "continue_final_message", apis: inAll, effect: onTemplate, record: switched},
	{name: "chat_template_kwargs", apis: inAll, effect: onTemplate, record: kept(templateSwitches)},
	{name: "reasoning_effort", apis: inAll, effect: onTemplate, record: kept(oneOf("reasoning_effort"))},
	{name: "reasoning", apis: inAll, effect: onTemplate, record: kept(reasoning)},
	{name: "thinking", apis: inAll, effect: onTemplate, record: kept(thinking)},

	// Grammars.
	{name: "tool_choice", apis: inChat, effect: onGrammar, record: parsed(readChatToolChoice)},
	{name: "tool_choice", apis: inResponses, effect: onGrammar, record: parsed(readResponsesToolChoice)},
	{name: "tool_choice", apis: inMessages, effect: onGrammar, record: parsed(readMessagesToolChoice)},
	{name: "response_format", apis: inAll, effect: onGrammar, record: parsed(readResponseFormat)},
	{name: "text", apis: inResponses, effect: onGrammar, record: parsed(readInnerFormat)},
	{name: "output_config", apis: inMessages, effect: onGrammar, record: parsed(readOutputConfig), loss: OfPrompt},
	{name: "structured_outputs", apis: inAll, effect: onGrammar, record: parsed(readStructuredOutputs)},
	{name: "guided_json", apis: inAll, effect: onGrammar, record: parsed(readGuidedJSON)},
	{name: "json_schema", apis: inChat | inCompletions, effect: onGrammar, record: parsed(readSchema)},
	{name: "guided_regex", apis: inAll, effect: onGrammar, record: parsed(readOtherGrammar)},
	{name: "guided_choice", apis: inAll, effect: onGrammar, record: parsed(readOtherGrammar)},
	{name: "guided_grammar", apis: inAll, effect: onGrammar, record: parsed(readOtherGrammar)},
	{name: "regex", apis: inAll, effect: onGrammar, record: parsed(readOtherGrammar)},
	{name: "ebnf", apis: inAll, effect: onGrammar, record: parsed(readOtherGrammar)},
	{name: "grammar", apis: inAll, effect: onGrammar, record: parsed(readOtherGrammar)},

	// Where a reply ends.
	{name: "max_tokens", apis: inChat | inCompletions | inMessages, effect: onLength, record: parsed(readLimit), notSentTo: inResponses | inPooling},
	{name: "max_completion_tokens", apis: inChat, effect: onLength, record: parsed(readPreferredLimit), removed: whenForced},
	{name: "max_output_tokens", apis: inResponses, effect: onLength, record: parsed(readLimit)},
	{name: "ignore_eos", apis: inAll, effect: onLength, record: switched, removed: whenForced, notSentTo: inMessages | inPooling},
	{name: "min_tokens", apis: inAll, effect: onLength, record: kept(number(0, maxLimit)), removed: whenForced, notSentTo: inMessages | inResponses | inPooling},
	{name: "stop_token_ids", apis: inAll, effect: onLength, record: leftOut, loss: OfLength, removed: whenForced},
	{name: "repetition_detection", apis: inAll, effect: onLength, record: leftOut, loss: OfLength, removed: whenForced},
	{name: "thinking_token_budget", apis: inAll, effect: onLength, record: kept(number(-1, maxLimit))},
	{name: "max_tool_calls", apis: inResponses, effect: onLength, record: kept(number(0, 1000))},

	// Sampling.
	{name: "n", apis: inAll, effect: onDecoding, record: parsed(readChoices), removed: whenGreedy},
	{name: "best_of", apis: inAll, effect: onDecoding, record: kept(number(1, maxChoices)), removed: whenGreedy},
	{name: "seed", apis: inAll, effect: onDecoding, record: parsed(readSeed), removed: whenGreedy},
	{name: "temperature", apis: inAll, effect: onDecoding, record: kept(temperature), notSentTo: inPooling},
	{name: "top_p", apis: inAll, effect: onDecoding, record: kept(nearest(0.01, 1)), removed: whenGreedy},
	{name: "top_k", apis: inAll, effect: onDecoding, record: kept(nearest(-1, 1000)), removed: whenGreedy},
	{name: "min_p", apis: inAll, effect: onDecoding, record: kept(number(0, 1)), removed: whenGreedy},
	{name: "presence_penalty", apis: inAll, effect: onDecoding, record: kept(number(-2, 2))},
	{name: "frequency_penalty", apis: inAll, effect: onDecoding, record: kept(number(-2, 2))},
	{name: "repetition_penalty", apis: inAll, effect: onDecoding, record: kept(number(0.01, 10))},
	{name: "use_beam_search", apis: inAll, effect: onDecoding, record: switched, removed: whenGreedy},
	{name: "length_penalty", apis: inAll, effect: onDecoding, record: kept(number(-10, 10))},
	{name: "watermarking", apis: inAll, effect: onDecoding, record: switched},
	{name: "watermark", apis: inAll, effect: onDecoding, record: leftOut, loss: Easier},
	{name: "lora_path", apis: inAll, effect: onDecoding, record: leftOut, loss: Easier},
	{name: "custom_logit_processor", aliases: []string{"custom_params"}, apis: inAll, effect: onDecoding, record: leftOut, loss: Easier},
	{name: "vllm_xargs", apis: inAll, effect: onDecoding, record: leftOut, loss: Slight},

	// Token ids spell text that no redaction reads.
	{name: "logit_bias", apis: inAll, effect: onDecoding, record: leftOut, loss: Easier},
	{name: "allowed_token_ids", apis: inAll, effect: onDecoding, record: leftOut, loss: Easier},
	{name: "logprob_token_ids", apis: inAll, effect: onDecoding, record: leftOut, loss: Easier},
	{name: "label_token_ids", aliases: []string{"score_extraction_token"}, apis: inPairs, effect: onDecoding, record: leftOut, loss: Slight},

	// What a reply holds, and how it is sent and stored.
	{name: "stream", apis: inAll, effect: onReply, record: parsed(readStream), notSentTo: inPooling},
	{name: "stream_options", apis: inAll, effect: onReply, record: leftOut, notSentTo: inMessages | inResponses | inPooling},
	{name: "background", apis: inResponses, effect: onReply, record: leftOut, notSentTo: inResponses},
	{name: "store", apis: inAll, effect: onReply, record: leftOut},
	{name: "logprobs", apis: inAll, effect: onReply, record: kept(logprobs)},
	{name: "top_logprobs", apis: inAll, effect: onReply, record: kept(number(-1, 100))},
	{name: "prompt_logprobs", apis: inAll, effect: onReply, record: kept(number(-1, 100))},
	{name: "echo", apis: inAll, effect: onReply, record: switched},
	{name: "include_reasoning", apis: inAll, effect: onReply, record: switched},
	{name: "parallel_tool_calls", apis: inAll, effect: onReply, record: switched},
	{name: "top_n", apis: inAll, effect: onReply, record: kept(number(0, 1e5))},
	{name: "dimensions", apis: inAll, effect: onReply, record: kept(number(1, 1e5))},
	{name: "encoding_format", apis: inAll, effect: onReply, record: kept(oneOf("encoding_format"))},
	{name: "embed_dtype", apis: inPooling, effect: onReply, record: kept(oneOf("embed_dtype"))},
	{name: "include", apis: inResponses, effect: onReply, record: kept(include)},
	{name: "stream_interval", apis: inAll, effect: onReply, record: kept(number(1, 1e4))},
	{name: "skip_special_tokens", apis: inAll, effect: onReply, record: switched},
	{name: "return_token_ids", apis: inAll, effect: onReply, record: switched},
	{name: "return_tokens_as_token_ids", apis: inAll, effect: onReply, record: switched},
	{name: "return_token_offsets", apis: inAll, effect: onReply, record: switched},
	{name: "return_prompt_text", apis: inAll, effect: onReply, record: switched},
	{name: "return_documents", apis: inAll, effect: onReply, record: switched},
	{name: "use_activation", apis: inAll, effect: onReply, record: switched},
	{name: "separate_reasoning", apis: inAll, effect: onReply, record: switched},
	{name: "stream_reasoning", apis: inAll, effect: onReply, record: switched},
	{name: "return_hidden_states", aliases: strings.Fields("return_pooled_hidden_states return_routed_experts return_sampling_mask return_token_logprobs"), apis: inAll, effect: onReply, record: leftOut, loss: Easier},

	// Cache and scheduling.
	{name: "cache_salt", apis: inAll, effect: onScheduling, record: pseudonym(readCacheSalt)},
	{name: "extra_key", apis: inAll, effect: onScheduling, record: pseudonym(readExtraKey)},
	{name: "priority", apis: inAll, effect: onScheduling, record: kept(nearest(-maxPriority, maxPriority)), loss: Rescheduled},
	{name: "cache_prompt", apis: inAll, effect: onScheduling, record: switched},
	{name: "id_slot", apis: inAll, effect: onScheduling, record: kept(number(-1, 1024))},
	{name: "routed_dp_rank", aliases: []string{"data_parallel_rank", "disagg_prefill_dp_rank", "disagg_local_prefill"}, apis: inAll, effect: onScheduling, record: leftOut, loss: Rescheduled},

	// Sessions. Replay sends ids of its own, as headers.
	{name: "session_id", apis: inAll, effect: namesSession, record: pseudonym(readSession), removed: whenReplayed},
	{name: "litellm_session_id", apis: inAll, effect: namesSession, record: pseudonym(readSession)},
	{name: "metadata", apis: inAll, effect: namesSession, record: pseudonym(readMetadata)},

	// These could make a server or a gateway contact a host of the trace's choosing.
	{name: "kv_transfer_params", apis: inAll, effect: onScheduling, record: leftOut, loss: Harder, removed: whenReplayed},
	{name: "ec_transfer_params", apis: inAll, effect: onScheduling, record: leftOut, loss: Harder, removed: whenReplayed},
	{name: "disaggregated_params", apis: inAll, effect: onScheduling, record: leftOut, loss: Harder, removed: whenReplayed},
	{name: "bootstrap_host", apis: inAll, effect: onScheduling, record: leftOut, loss: Harder, removed: whenReplayed},
	{name: "bootstrap_port", aliases: []string{"bootstrap_room"}, apis: inAll, effect: onScheduling, record: leftOut, removed: whenReplayed},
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
	{name: "service_tier", aliases: withoutEffect, apis: inAll, effect: noEffect, record: leftOut},
}

// withoutEffect are labels, and options that only change how a reply is spelled.
var withoutEffect = strings.Fields(`safety_identifier prompt_cache_retention betas anthropic_version rid custom_labels
	include_stop_str_in_output no_stop_trim spaces_between_special_tokens endianness apply_softmax enable_response_messages
	mm_payload return_mm_kwargs routed_experts_prompt_start routed_experts_start_len sampling_logprobs_mode
	return_cached_tokens_details return_spec_tokens_details return_prompt_token_ids return_meta_info
	return_input_ids_in_sglext return_output_ids_in_sglext return_flat_raw_output_top_logprobs
	return_flat_raw_top_logprobs_b64 return_flat_raw_sampling_mask return_flat_raw_sampling_mask_b64`)

// innerFields are what a record leaves out below a body's top level, and of the headers.
var innerFields = map[string]Loss{
	atMessage + "tools":         OfPrompt,
	atMessage + "task":          OfPrompt,
	atMessage + "prefix":        OfPrompt,
	atMessage + "function_call": OfPrompt,
	atMessage + "output_config": OfPrompt,
	atMessage + "clear_at":      OfPrompt,
	atTool + "type":             Slight, // one that the server runs is sent as a function
	atTool + "format":           Slight, // a custom tool's grammar
	otherGrammar:                Easier,

	atHeader + "x-vllm-priority":                   Rescheduled,
	atHeader + "x-override-priority":               Rescheduled,
	atHeader + "x-data-parallel-rank":              Rescheduled,
	atHeader + "x-override-routed-dp-rank":         Rescheduled,
	atHeader + "x-override-disagg-prefill-dp-rank": Rescheduled,
	atHeader + "x-override-bootstrap-host":         Harder,
	// A gateway acts on these, and the engine behind it does not.
	atHeader + "x-gateway-inference-objective":   Slight,
	atHeader + "x-gateway-inference-fairness-id": Slight,
	atHeader + "x-llm-d-inference-objective":     Slight,
	atHeader + "x-llm-d-inference-fairness-id":   Slight,
}

// harmlessMembers are known not to matter, by their place.
var harmlessMembers = map[string][]string{
	atMessage: strings.Fields("id type status phase refusal annotations audio cache_control"),
	atPart:    strings.Fields("cache_control citations annotations logprobs detail signature"),
	atTool:    strings.Fields("type cache_control key_order authorization headers"),
}

// harmlessInSettings are the members of a setting that only say how reasoning is shown, or are read elsewhere.
var harmlessInSettings = strings.Fields("summary generate_summary exclude display format")

// templateArguments are the members of chat_template_kwargs that a shape record
// keeps, with their rules. Public templates read them.
var templateArguments = []struct {
	names []string
	keep  func(gjson.Result) string
}{
	{strings.Fields(`enable_thinking thinking preserve_thinking clear_thinking drop_thinking keep_past_thinking
		truncate_history_thinking low_effort force_nonempty_content add_vision_id enable_citations tools_in_user_message
		add_generation_prompt continue_final_message`), boolean},
	{[]string{"reasoning_effort"}, oneOf("reasoning_effort")},
	{[]string{"thinking_mode"}, oneOf("thinking_mode")},
	{[]string{"thinking_budget"}, number(-1, maxLimit)},
}
