/* OpenAI's Responses, with the routes that compact a conversation and count its tokens. */
#include "gateway/model/grammar.h"

/* clang-format off */

static const struct shape environment = {
	"environment",
	.variants = VARIANTS(TYPE("local", OBJECT("skills", DATA("name description path"))),
			     CLOSED_TYPE("container_*", RUNS_CODE)),
};

static const struct web_filter search_filter = { .within = "filters" };

static const struct shape tool = {
	"tool",
	FIELDS(DATA("name description defer_loading async"), CHOICE("allowed_callers", "direct")),
	.variants = VARIANTS(
		TYPE_IF("function", check_tool_name, PROXY_SEARCH,
			DATA("strict"), OPAQUE("parameters output_schema")),
		TYPE("custom", SETTINGS("format", "type definition syntax")),
		TYPE("namespace", NESTED("tools", tool)),
		BARE_TYPE("local_shell apply_patch computer"),
		TYPE("computer_use_preview", DATA("display_height display_width environment")),
		TYPE_IF("shell", check_client_run, NULL, NESTED("environment", environment)),
		TYPE_IF("tool_search video_read", check_client_run, NULL,
			DATA("execution"), OPAQUE("parameters")),
		TYPE_IF("web_search web_search_2025_08_26", check_web, &search_filter,
			DATA("external_web_access search_content_types search_context_size"),
			SETTINGS("filters", "allowed_domains blocked_domains"),
			SETTINGS("image_settings", "caption max_results"),
			SETTINGS("user_location", LOCATION_KEYS)),
		TYPE_IF("web_search_preview web_search_preview_2025_03_11", check_web, NULL,
			DATA("search_content_types search_context_size"),
			SETTINGS("user_location", LOCATION_KEYS)),
		CLOSED_TYPE("mcp", CALLS_SERVER),
		CLOSED_TYPE("code_interpreter programmatic_tool_calling", RUNS_CODE),
		CLOSED_TYPE("image_generation", RUNS_MODEL),
		CLOSED_TYPE("file_search", READS_STORED),
		CLOSED_TYPE("clock openrouter:*", "run this tool itself")),
};

/* A choice has no filter of its own, so it may name only a kind of web tool that `tools` has. */
static bool check_web_choice(struct check *c, struct jnode *value, const void *arg)
{
	AUTO_FREE char *type = jnode_string(jnode_get(value, "type"));

	if (model_allows_hosted(c->rules, HOSTED_WEB) && ++c->n_web_tools <= CHECK_WEB_TOOLS_MAX)
		JNODE_FOREACH (declared, jnode_get(c->doc->root, "tools"))
			if (jnode_is(jnode_get(declared, "type"), type))
				return true;
	return check_web(c, value, NULL);
}

static const struct shape tool_choice = {
	"tool_choice",
	FIELDS(DATA("name namespace")),
	VARIANTS(BARE_TYPE("function custom namespace apply_patch shell local_shell tool_search "
			   "computer computer_use computer_use_preview"),
		 TYPE("allowed_tools", DATA("mode"), NESTED("tools", tool_choice)),
		 { "web_search*", check_web_choice, NULL, NULL },
		 CLOSED_TYPE("mcp code_interpreter programmatic_tool_calling image_generation "
			     "file_search clock", "run this tool itself")),
	.text = check_nothing,
};

static const struct shape tool_entry = {
	"tool_entry", .fields = FIELDS(NESTED("definition", tool),
				       NESTED("reference", tool_choice)),
};

static const struct shape tool_update = {
	"tool_update",
	.fields = FIELDS(NESTED("replace add", tool_entry),
			 OBJECT("remove", DATA("type name namespace server_label"))),
};

static const struct shape audio = { "audio", .fields = FIELDS(BYTES("data"), DATA("format")) };

static const struct shape annotation = {
	"annotation",
	FIELDS(DATA("index start_index end_index")),
	.variants = VARIANTS(TYPE("url_citation", DATA("url title content")),
			     TYPE("file_citation container_file_citation file_path",
				  DATA("file_id filename container_id"))),
};

static const struct shape part = {
	"part",
	FIELDS(CACHE("prompt_cache_breakpoint cache_control"),
	       MEDIA("image_url file_url audio_url video_url"),
	       STORED("file_id")),
	VARIANTS(TYPE("input_text output_text text summary_text reasoning_text",
			DATA("text"), OPTIONAL("annotations", annotation), OPAQUE("parsed"),
			SETTINGS("logprobs", "token bytes logprob top_logprobs")),
		 TYPE("input_image computer_screenshot", DATA("detail")),
		 TYPE("input_file", BYTES("file_data"), DATA("filename detail")),
		 TYPE("input_audio",
			SETTINGS("format", "type sample_rate"), NESTED("input_audio", audio)),
		 TYPE("refusal", DATA("refusal")),
		 TYPE("encrypted_content", DATA("encrypted_content")),
		 TYPE_IF("input_video_reference", check_client_run, NULL,
			 DATA("execution video_id"))),
	check_nothing,
	"{\"type\":\"input_text\",\"text\":\"" REMOVED "\"}",
};

static const struct shape clip = {
	"clip",
	.fields = FIELDS(NESTED("audio frames", clip), MEDIA("audio_url image_url"),
			 DATA("start_seconds timestamp_seconds"), CACHE("prompt_cache_breakpoint")),
};

/* What the model asked the client's computer, shell or editor to do. */
static const struct shape action = {
	"action",
	.fields = FIELDS(DATA("type button x y keys scroll_x scroll_y text command commands user "
			      "timeout_ms working_directory max_output_length diff"),
			 SETTINGS("path", "x y"), MAP("env")),
};

static const struct shape search = {
	"search",
	.variants = VARIANTS(
		TYPE("search", DATA("query queries"), OBJECT("sources", DATA("type url name"))),
		TYPE("open_page find find_in_page other", DATA("url pattern")),
		TYPE("text_result", DATA("snippet title url")),
		TYPE("image_result",
			DATA("caption image_url source_website_url thumbnail_url image_height "
			     "image_width thumbnail_height thumbnail_width"))),
};

static const struct shape text = {
	"text", .fields = FIELDS(DATA("verbosity"), NESTED("format", output_format)),
};

#define SAFETY_CHECKS(key) OBJECT(key, DATA("id code message"))

static const struct shape item = {
	"item",
	FIELDS(DATA("id status call_id name namespace async phase created_by"),
	       SETTINGS("caller", "type caller_id"),
	       MAP("internal_chat_message_metadata_passthrough")),
	.variants = VARIANTS(
		/* With no type it is a message, or else a reference that is only an id. */
		TYPE_IF("message -", check_whole_or_stored, "content",
			DATA("role end_turn"), NESTED("content", part)),
		TYPE_IF("function_call", check_whole_or_stored, "call_id",
			DATA("arguments"), OPAQUE("parsed_arguments")),
		TYPE_IF("function_call_output custom_tool_call_output computer_call_output",
			check_whole_or_stored, "call_id",
			NESTED("output", part), SAFETY_CHECKS("acknowledged_safety_checks")),
		TYPE_IF("reasoning compaction", check_whole_or_stored, "encrypted_content",
			NESTED("summary content", part),
			DATA("encrypted_content format signature")),
		TYPE_IF("custom_tool_call local_shell_call apply_patch_call computer_call "
			"tool_search_call", check_whole_or_stored, "call_id",
			DATA("input execution"), NESTED("action actions operation", action),
			SAFETY_CHECKS("pending_safety_checks"), OPAQUE("arguments")),
		TYPE_IF("shell_call", check_whole_or_stored, "call_id",
			NESTED("action", action), NESTED("environment", environment)),
		TYPE_IF("local_shell_call_output shell_call_output apply_patch_call_output",
			check_whole_or_stored, "output", DATA("max_output_length"),
			SETTINGS("output", "stdout stderr outcome type exit_code created_by")),
		TYPE("additional_tools tool_search_output",
			DATA("role execution"), NESTED("tools", tool)),
		TYPE("configuration_update",
			SETTINGS("reasoning", "effort experimental persistent deadline"),
			NESTED("text", text), NESTED("tools", tool_update)),
		TYPE("agent_message", DATA("author recipient"), NESTED("content", part)),
		TYPE("compaction_trigger reasoning_deadline current_time_reminder",
			DATA("deadline reason current_time")),
		TYPE_IF("video_metadata_call video_read_call", check_client_run, NULL,
			DATA("execution video_id start_seconds end_seconds modalities compression"),
			SETTINGS("frames", "fps crop size x y width height")),
		TYPE("video_metadata_call_output", DATA("execution"),
			SETTINGS("output", "duration_seconds has_audio height width source_fps")),
		TYPE("video_read_call_output", DATA("execution"), NESTED("output", clip)),
		TYPE("item_reference", STORED("id")),
		TYPE("web_search_call", STORED("id"), NESTED("action results", search)),
		CLOSED_TYPE("mcp_*", CALLS_SERVER),
		CLOSED_TYPE("code_interpreter_call program program_output", RUNS_CODE),
		CLOSED_TYPE("file_search_call image_generation_call clock_call*", READS_STORED)),
};

static const struct shape conversation = {
	"conversation", FIELDS(STORED("id")), .text = check_stored,
};

static const struct shape cache_options = {
	"cache_options", .fields = FIELDS(DATA("mode prewarm ttl"),
					  STORED("comparison_response_id")),
};

const struct shape openai_response = {
	.fields = FIELDS(
		{ "input instructions", check_text_or_shape, &item, false },
		NESTED("tools", tool),
		NESTED("tool_choice", tool_choice),
		BOOLEAN("stream"),
		DATA("model include max_output_tokens max_tool_calls parallel_tool_calls "
		     "personality prompt_cache_key prompt_cache_retention safety_identifier "
		     "service_tier store temperature top_logprobs top_p truncation user"),
		NESTED("text", text),
		NESTED("metadata", request_metadata),
		NESTED("moderation", moderation),
		MAP("client_metadata stream_options"),
		SETTINGS("context_management", "type compact_threshold"),
		SETTINGS("access_programs image storage_routing",
			 "cyber context_compression routing_key"),
		OBJECT("background_options", DATA("completion_window"), STORED("continuation_id")),
		CACHE("cache_control"),
		ALSO(sampling_fields),
		NESTED("prompt_cache_options", cache_options),
		STORED("previous_response_id"),
		NESTED("conversation", conversation),
		CLOSED("prompt", "use a stored prompt, with any tools that it has"),
		OFF("background", "work on after the connection, where usage cannot be counted"),
		CLOSED("request_id", "give its reply an id of the client's choosing"),
		CLOSED("multi_agent", RUNS_MODEL),
		ALSO(compatible_fields)),
};
