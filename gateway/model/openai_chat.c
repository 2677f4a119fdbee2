/* OpenAI's Chat Completions, Completions and Embeddings. */
#include "gateway/model/grammar.h"

/* clang-format off */

static const struct shape media = {
	"media",
	FIELDS(MEDIA("url"), DATA("detail format processing fps max_frames max_dynamic_patch "
				  "min_dynamic_patch")),
	.text = check_media,
};

static const struct shape audio = { "audio", .fields = FIELDS(BYTES("data"), DATA("format")) };

static const struct shape file = {
	"file", .fields = FIELDS(BYTES("file_data"), STORED("file_id"), DATA("filename format")),
};

static const struct shape part;

/* vLLM goes by the keys that a part has rather than by its type, so these are judged in all. */
static const struct shape part = {
	"part",
	FIELDS(NESTED("image_url audio_url video_url", media),
	       NESTED("input_audio", audio),
	       NESTED("file", file),
	       CACHE("cache_control prompt_cache_breakpoint"),
	       CLOSED("image_embeds audio_embeds prompt_embeds image_pil", RECONFIGURES),
	       CLOSED("uuid", READS_STORED)),
	VARIANTS(TYPE("text -", DATA("text")),
		 BARE_TYPE("image_url audio_url video_url input_audio file"),
		 TYPE("refusal", DATA("refusal")),
		 TYPE("thinking", NESTED("thinking", part), DATA("signature closed")),
		 CLOSED_TYPE("image_embeds audio_embeds prompt_embeds image_pil", RECONFIGURES)),
	check_nothing,
	"{\"type\":\"text\",\"text\":\"" REMOVED "\"}",
};

/* A client may send back a whole reply, of which the provider reads only the id. */
static const struct shape spoken_reply = {
	"reply_audio", .fields = FIELDS(STORED("id"), DATA("data expires_at transcript")),
};

static const struct shape annotation = {
	"annotation",
	.variants = VARIANTS(
		TYPE("url_citation",
			OBJECT("url_citation", DATA("url title content start_index end_index"))),
		/* OpenRouter puts this content in the prompt. */
		TYPE("file", OBJECT("file", DATA("hash name"), NESTED("content", part)))),
};

/* LiteLLM puts these among the blocks of an Anthropic message. */
static const struct shape thinking_block = {
	"thinking_block",
	.variants = VARIANTS(TYPE("thinking redacted_thinking",
				  DATA("thinking signature data"), CACHE("cache_control"))),
};

static const struct member reasoning_fields[] = {
	DATA("refusal reasoning reasoning_content"),
	SETTINGS("reasoning_details", "type id index format summary data text signature"),
	OPTIONAL("thinking_blocks", thinking_block),
	{ 0 },
};

/* What LiteLLM adds to a reply, and takes back from the client. */
static const struct shape provider_fields = {
	"provider_fields",
	.fields = FIELDS(ALSO(reasoning_fields),
			 DATA("thought_signature thought_signatures citations "
			      "native_finish_reason"),
			 OPTIONAL("compaction_blocks web_search_results tool_results",
				  anthropic_block)),
};

static const struct member echoed_fields[] = {
	OPTIONAL("provider_specific_fields", provider_fields),
	SETTINGS("extra_content", "google thought thought_signature"),
	CACHE("cache_control"),
	{ 0 },
};

static const struct shape function_call = {
	"function_call",
	.fields = FIELDS(DATA("name"), OPAQUE("arguments parsed_arguments"), ALSO(echoed_fields)),
};

static const struct shape tool_call = {
	"tool_call",
	FIELDS(DATA("id index"), SETTINGS("caller", "type tool_id"), ALSO(echoed_fields)),
	.variants = VARIANTS(TYPE("function -", NESTED("function", function_call)),
			     TYPE("custom", OBJECT("custom", DATA("name input")))),
};

static const struct shape message = {
	"message",
	.fields = FIELDS(DATA("role name tool_call_id prefix"),
			 NESTED("content", part),
			 NESTED("tool_calls", tool_call),
			 NESTED("function_call", function_call),
			 OPTIONAL("annotations", annotation),
			 OPTIONAL("audio", spoken_reply),
			 OBJECT("images", DATA("type index"), NESTED("image_url", media),
				ALSO(echoed_fields)),
			 OPAQUE("parsed"),
			 ALSO(reasoning_fields),
			 ALSO(echoed_fields)),
};

static const struct shape function = {
	"function",
	.fields = FIELDS(DATA("name description strict defer_loading"), OPAQUE("parameters"),
			 CACHE("cache_control")),
};

static bool check_function(struct check *c, struct jnode *value, const void *arg)
{
	return check_tool_name(c, value, PROXY_SEARCH) && check_shape(c, value, arg);
}

#define SEARCH_KEYS \
	"allowed_domains blocked_domains excluded_domains engine mode max_uses max_results " \
	"max_total_results max_characters max_content_tokens search_context_size user_location " \
	LOCATION_KEYS

static const struct web_filter openrouter_filter = { .within = "parameters" };

static const struct shape tool = {
	"tool",
	FIELDS(CACHE("cache_control"), DATA("defer_loading")),
	.variants = VARIANTS(
		TYPE("function -", { "function", check_function, &function, false }),
		TYPE("custom", SETTINGS("custom", "name description format type grammar definition "
						  "syntax")),
		TYPE_IF("openrouter:web_fetch", check_web, &openrouter_filter,
			SETTINGS("parameters", SEARCH_KEYS)),
		/* Not every engine behind OpenRouter's search obeys a list of domains. */
		TYPE_IF("openrouter:web_search web_search web_search_preview", check_web, NULL,
			SETTINGS("parameters", SEARCH_KEYS)),
		CLOSED_TYPE("openrouter:*", "run this tool itself"),
		CLOSED_TYPE("mcp", CALLS_SERVER),
		CLOSED_TYPE("code_interpreter", RUNS_CODE)),
};

static const struct shape allowed_tools = {
	"allowed_tools", .fields = FIELDS(DATA("mode"), NESTED("tools", tool)),
};

static const struct shape tool_choice = {
	"tool_choice",
	.variants = VARIANTS(TYPE("function custom", SETTINGS("function custom", "name")),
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

static const struct member generation_fields[] = {
	DATA("model temperature top_p n max_tokens logprobs user request_id"),
	BOOLEAN("stream"),
	NESTED("stream_options", stream_options),
	NESTED("response_format", output_format),
	ALSO(sampling_fields),
	{ 0 },
};

const struct shape openai_chat = {
	.fields = FIELDS(
		NESTED("messages", message),
		NESTED("tools", tool),
		NESTED("tool_choice", tool_choice),
		ALSO(generation_fields),
		DATA("parallel_tool_calls max_completion_tokens modalities prompt_cache_key "
		     "prompt_cache_retention safety_identifier service_tier store top_logprobs "
		     "verbosity"),
		SETTINGS("reasoning_effort", "effort summary"),
		NESTED("functions", function),
		SETTINGS("function_call", "name"),
		NESTED("metadata", request_metadata),
		NESTED("moderation", moderation),
		OBJECT("prediction", DATA("type"), NESTED("content", part)),
		CACHE("cache_control prompt_cache_options"),
		NESTED("audio", speech),
		WEB("web_search_options", "search_context_size user_location " LOCATION_KEYS),
		ALSO(compatible_fields)),
};

const struct shape openai_completion = {
	.fields = FIELDS(DATA("prompt suffix"), ALSO(generation_fields), ALSO(compatible_fields)),
};

const struct shape openai_embedding = {
	.fields = FIELDS(DATA("model input dimensions encoding_format user input_type "
			      "output_dimension output_dtype truncate_prompt_tokens")),
};
