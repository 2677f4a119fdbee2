/* OpenAI's Responses, with the routes that compact a conversation and count its tokens. */
#include "gateway/model/grammar.h"

/* clang-format off */

static const struct shape environment = {
	"environment",
	.variants = VARIANTS(TYPE("local", DATA("skills")), CLOSED_TYPE("container_*", RUNS_CODE)),
};

static const struct web_filter search_filter = { .within = "filters" };

static const struct shape tool = {
	"tool",
	FIELDS(DATA("name description defer_loading async"), CHOICE("allowed_callers", "direct")),
	.variants = VARIANTS(
		TYPE("function", DATA("parameters strict output_schema")),
		TYPE("custom", DATA("format")),
		TYPE("namespace", NESTED("tools", tool)),
		BARE_TYPE("local_shell apply_patch computer"),
		TYPE("computer_use_preview", DATA("display_height display_width environment")),
		TYPE_IF("shell", check_client_run, NULL, NESTED("environment", environment)),
		TYPE_IF("tool_search video_read", check_client_run, NULL,
			DATA("execution parameters")),
		TYPE_IF("web_search web_search_2025_08_26", check_web, &search_filter,
			DATA("filters external_web_access image_settings search_content_types "
			     "search_context_size user_location")),
		TYPE_IF("web_search_preview web_search_preview_2025_03_11", check_web, NULL,
			DATA("search_content_types search_context_size user_location")),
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
	"tool_entry", .fields = FIELDS(NESTED("definition", tool), NESTED("reference", tool_choice)),
};

static const struct shape tool_update = {
	"tool_update", .fields = FIELDS(NESTED("replace add", tool_entry), DATA("remove")),
};

static const struct shape audio = { "audio", .fields = FIELDS(BYTES("data"), DATA("format")) };

static const struct shape part = {
	"part",
	FIELDS(DATA("prompt_cache_breakpoint cache_control"),
	       MEDIA("image_url file_url audio_url video_url"),
	       STORED("file_id")),
	VARIANTS(TYPE("input_text output_text text", DATA("text annotations logprobs parsed")),
		 TYPE("input_image computer_screenshot", DATA("detail")),
		 TYPE("input_file", BYTES("file_data"), DATA("filename detail")),
		 TYPE("input_audio", DATA("format"), NESTED("input_audio", audio)),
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
			 DATA("start_seconds timestamp_seconds prompt_cache_breakpoint")),
};

static const struct shape item = {
	"item",
	FIELDS(DATA("id status call_id name namespace caller async phase created_by "
		    "internal_chat_message_metadata_passthrough")),
	.variants = VARIANTS(
		/* With no type it is a message, or else a reference that is only an id. */
		TYPE_IF("message -", check_whole_or_stored, "content",
			DATA("role end_turn"), NESTED("content", part)),
		TYPE_IF("function_call", check_whole_or_stored, "call_id",
			DATA("arguments parsed_arguments")),
		TYPE_IF("function_call_output custom_tool_call_output computer_call_output",
			check_whole_or_stored, "call_id",
			NESTED("output", part), DATA("acknowledged_safety_checks")),
		TYPE_IF("reasoning compaction", check_whole_or_stored, "encrypted_content",
			DATA("summary content encrypted_content")),
		TYPE_IF("custom_tool_call local_shell_call apply_patch_call computer_call "
			"tool_search_call", check_whole_or_stored, "call_id",
			DATA("input action actions operation pending_safety_checks arguments "
			     "execution")),
		TYPE_IF("shell_call", check_whole_or_stored, "call_id",
			DATA("action"), NESTED("environment", environment)),
		TYPE_IF("local_shell_call_output shell_call_output apply_patch_call_output",
			check_whole_or_stored, "output", DATA("output max_output_length")),
		TYPE("additional_tools tool_search_output",
			DATA("role execution"), NESTED("tools", tool)),
		TYPE("configuration_update", DATA("reasoning text"), NESTED("tools", tool_update)),
		TYPE("agent_message", DATA("author recipient"), NESTED("content", part)),
		TYPE("compaction_trigger reasoning_deadline current_time_reminder",
			DATA("deadline reason current_time")),
		TYPE_IF("video_metadata_call video_read_call", check_client_run, NULL,
			DATA("execution video_id start_seconds end_seconds modalities compression "
			     "frames")),
		TYPE("video_metadata_call_output", DATA("execution output")),
		TYPE("video_read_call_output", DATA("execution"), NESTED("output", clip)),
		TYPE("item_reference", STORED("id")),
		TYPE("web_search_call", STORED("id"), DATA("action results")),
		CLOSED_TYPE("mcp_*", CALLS_SERVER),
		CLOSED_TYPE("code_interpreter_call program program_output", RUNS_CODE),
		CLOSED_TYPE("file_search_call image_generation_call clock_call*", READS_STORED)),
};

static const struct shape conversation = {
	"conversation", FIELDS(STORED("id")), .text = check_stored,
};

static const struct shape cache_options = {
	"cache_options", .fields = FIELDS(DATA("mode prewarm ttl"), STORED("comparison_response_id")),
};

/* A string is the whole input; in a list, one would be no item. */
static bool check_input(struct check *c, struct jnode *value, const void *arg)
{
	return jnode_type(value) == J_STRING || check_shape(c, value, &item);
}

const struct shape openai_response = {
	.fields = FIELDS(
		{ "input instructions", check_input, NULL, false },
		NESTED("tools", tool),
		NESTED("tool_choice", tool_choice),
		BOOLEAN("stream"),
		DATA("model access_programs client_metadata context_management image include "
		     "max_output_tokens max_tool_calls metadata moderation parallel_tool_calls "
		     "personality prompt_cache_key prompt_cache_retention safety_identifier "
		     "service_tier storage_routing store stream_options temperature text "
		     "top_logprobs top_p truncation user background_options"),
		NESTED("prompt_cache_options", cache_options),
		STORED("previous_response_id"),
		NESTED("conversation", conversation),
		CLOSED("prompt", "use a stored prompt, with any tools that it has"),
		OFF("background", "work on after the connection, where usage cannot be counted"),
		CLOSED("request_id", "give its reply an id of the client's choosing"),
		CLOSED("multi_agent", RUNS_MODEL),
		ALSO(compatible_fields)),
};
