/* OpenAI's Chat Completions, Completions and Embeddings, and what compatible servers add. */
#include "gateway/model/grammar.h"

/* clang-format off */

/* These reach the function that applies the template, which takes a template among them. */
static const struct shape template_arguments = {
	"template",
	.fields = FIELDS(DATA("enable_thinking thinking thinking_budget reasoning_effort "
			      "clear_thinking preserve_thinking"),
			 CLOSED("chat_template", RECONFIGURES)),
};

const struct member compatible_fields[] = {
	/* OpenRouter */
	DATA("provider route transforms usage reasoning include_reasoning session_id top_a"),
	MODEL("models"),
	OFF("plugins", "search, fetch or choose another model"),
	CLOSED("preset", READS_STORED),

	/* vLLM and SGLang */
	DATA("top_k min_p repetition_penalty length_penalty min_tokens ignore_eos stop_token_ids "
	     "stop_regex no_stop_trim include_stop_str_in_output skip_special_tokens "
	     "spaces_between_special_tokens add_special_tokens truncate_prompt_tokens "
	     "prompt_logprobs allowed_token_ids bad_words use_beam_search best_of echo "
	     "add_generation_prompt continue_final_message return_token_ids "
	     "return_tokens_as_token_ids structured_outputs guided_json guided_regex guided_choice "
	     "guided_grammar regex ebnf json_schema separate_reasoning stream_reasoning cache_salt "
	     "priority thinking enable_thinking thinking_budget"),
	NESTED("chat_template_kwargs", template_arguments),
	CLOSED("kv_transfer_params media_io_kwargs mm_processor_kwargs prompt_embeds chat_template "
	       "vllm_xargs logits_processors bootstrap_host bootstrap_port bootstrap_room lora_path "
	       "custom_logit_processor session_params", RECONFIGURES),
	{ 0 },
};

static const struct shape media = {
	"media", FIELDS(MEDIA("url"), DATA("detail format")), .text = check_media,
};

static const struct shape audio = { "audio", .fields = FIELDS(BYTES("data"), DATA("format")) };

static const struct shape file = {
	"file", .fields = FIELDS(BYTES("file_data"), STORED("file_id"), DATA("filename format")),
};

/* vLLM goes by the keys that a part has rather than by its type, so these are judged in all. */
static const struct shape part = {
	"part",
	FIELDS(NESTED("image_url audio_url video_url", media),
	       NESTED("input_audio", audio),
	       NESTED("file", file),
	       DATA("cache_control prompt_cache_breakpoint"),
	       CLOSED("image_embeds audio_embeds prompt_embeds image_pil", RECONFIGURES),
	       CLOSED("uuid", READS_STORED)),
	VARIANTS(TYPE("text -", DATA("text")),
		 BARE_TYPE("image_url audio_url video_url input_audio file"),
		 TYPE("refusal", DATA("refusal")),
		 TYPE("thinking", DATA("thinking signature closed")),
		 CLOSED_TYPE("image_embeds audio_embeds prompt_embeds image_pil", RECONFIGURES)),
	check_nothing,
	"{\"type\":\"text\",\"text\":\"" REMOVED "\"}",
};

/* A client may send back a whole reply, of which the provider reads only the id. */
static const struct shape spoken_reply = {
	"reply_audio", .fields = FIELDS(STORED("id"), DATA("data expires_at transcript")),
};

static const struct shape message = {
	"message",
	.fields = FIELDS(NESTED("content", part),
			 DATA("role name tool_call_id tool_calls function_call refusal annotations "
			      "parsed reasoning reasoning_content reasoning_details thinking_blocks "
			      "cache_control provider_specific_fields extra_content prefix"),
			 { "audio", check_shape, &spoken_reply, true }),
};

static const struct web_filter openrouter_filter = { .within = "parameters" };

static const struct shape tool = {
	"tool",
	FIELDS(DATA("cache_control")),
	.variants = VARIANTS(
		TYPE("function -", DATA("function")),
		TYPE("custom", DATA("custom")),
		TYPE_IF("openrouter:web_fetch", check_web, &openrouter_filter, DATA("parameters")),
		/* Not every engine behind OpenRouter's search obeys a list of domains. */
		TYPE_IF("openrouter:web_search web_search web_search_preview", check_web, NULL,
			DATA("parameters")),
		CLOSED_TYPE("openrouter:*", "run this tool itself"),
		CLOSED_TYPE("mcp", CALLS_SERVER),
		CLOSED_TYPE("code_interpreter", RUNS_CODE)),
};

static const struct shape allowed_tools = {
	"allowed_tools", .fields = FIELDS(DATA("mode"), NESTED("tools", tool)),
};

static const struct shape tool_choice = {
	"tool_choice",
	.variants = VARIANTS(TYPE("function custom", DATA("function custom")),
			     TYPE("allowed_tools", NESTED("allowed_tools", allowed_tools))),
	.text = check_nothing,
};

static const struct shape voice = { "voice", FIELDS(STORED("id")), .text = check_nothing };

static const struct shape speech = {
	"speech", .fields = FIELDS(DATA("format"), NESTED("voice", voice)),
};

static const struct shape stream_options = {
	"stream_options",
	.fields = FIELDS(BOOLEAN("include_usage"),
			 DATA("include_obfuscation continuous_usage_stats")),
};

static const struct member sampling_fields[] = {
	DATA("model temperature top_p n stop seed max_tokens frequency_penalty presence_penalty "
	     "logit_bias logprobs user response_format request_id"),
	BOOLEAN("stream"),
	NESTED("stream_options", stream_options),
	{ 0 },
};

const struct shape openai_chat = {
	.fields = FIELDS(
		NESTED("messages", message),
		NESTED("tools", tool),
		NESTED("tool_choice", tool_choice),
		ALSO(sampling_fields),
		DATA("functions function_call parallel_tool_calls max_completion_tokens metadata "
		     "modalities moderation prediction prompt_cache_key prompt_cache_options "
		     "prompt_cache_retention reasoning_effort safety_identifier service_tier store "
		     "top_logprobs verbosity cache_control"),
		NESTED("audio", speech),
		WEB("web_search_options"),
		ALSO(compatible_fields)),
};

const struct shape openai_completion = {
	.fields = FIELDS(DATA("prompt suffix"), ALSO(sampling_fields), ALSO(compatible_fields)),
};

/* Some servers take objects for `input`, and fetch the images that they name. */
static bool check_texts(struct check *c, struct jnode *value, const void *arg)
{
	if (jnode_type(value) == J_OBJECT)
		return check_object(c, value, REASON_BAD_VALUE, "text or tokens are expected");
	JNODE_FOREACH (entry, value)
		if (!check_texts(c, entry, arg))
			return false;
	return true;
}

const struct shape openai_embedding = {
	.fields = FIELDS(DATA("model dimensions encoding_format user"),
			 { "input", check_texts, NULL, false }),
};
