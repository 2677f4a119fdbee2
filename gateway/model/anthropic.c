/* Anthropic's Messages, with the routes that count their tokens; also on Vertex and Bedrock. */
#include <string.h>

#include "base/base64.h"
#include "gateway/model/grammar.h"

/* No client's tool lacks a schema, and LiteLLM takes these, without one, for hosted tools. */
static bool check_own_tool(struct check *c, struct jnode *value, const void *arg)
{
	const struct jnode *name = jnode_get(value, "name");

	if ((jnode_is(name, "web_search") || jnode_is(name, "WebSearch")) &&
	    !jnode_given(jnode_get(value, "input_schema")))
		return check_closed(c, value, "search the web");
	return check_tool_name(c, value, CLIENT_SEARCH " " PROXY_SEARCH);
}

/* clang-format off */

static const struct web_filter web_filter = { .blocked = "blocked_domains", .has_callers = true };

static const struct shape toolset_configs = {
	"toolset", .fields = FIELDS(SETTINGS("*", "enabled defer_loading")),
};

static const struct shape tool = {
	"tool",
	FIELDS(DATA("name defer_loading strict"), CACHE("cache_control"), OPAQUE("input_examples"),
	       CHOICE("allowed_callers", "direct")),
	.variants = VARIANTS(
		TYPE_IF("custom -", check_own_tool, NULL,
			DATA("description eager_input_streaming"), OPAQUE("input_schema")),
		TYPE_IF("bash_# text_editor_# memory_# wait_#", check_own_tool, NULL,
			DATA("max_characters max_wait_seconds")),
		TYPE_IF("computer_#", check_own_tool, NULL,
			DATA("display_width_px display_height_px display_number enable_zoom")),
		TYPE_IF("browser_toolset_20260801 computer_toolset_20260801", check_own_tool, NULL,
			NESTED("configs", toolset_configs)),
		/* These search only the request's own tools. */
		{ "tool_search_tool_bm25 tool_search_tool_bm25_# tool_search_tool_regex "
		  "tool_search_tool_regex_#", check_own_tool, NULL, NULL },
		TYPE_IF("web_search_# web_fetch_#", check_web, &web_filter,
			DATA("allowed_domains blocked_domains max_uses max_content_tokens "
			     "response_inclusion use_cache"),
			SETTINGS("user_location", LOCATION_KEYS),
			SETTINGS("citations", "enabled"),
			SETTINGS("url_sources",
				 "client_tool_results server_tool_results user_input type tools "
				 "name")),
		TYPE_IF("advisor_20260301", check_own_tool, NULL,
			MODEL("model"), DATA("max_tokens max_uses"), CACHE("caching")),
		CLOSED_TYPE("openrouter:*", "run this tool itself"),
		CLOSED_TYPE("code_execution_*", RUNS_CODE),
		CLOSED_TYPE("mcp_toolset", CALLS_SERVER)),
};

static const struct shape tool_change = {
	"tool_change",
	.variants = VARIANTS(TYPE("tool_reference", DATA("name")),
			     TYPE("tool_definition", NESTED("definition", tool)),
			     CLOSED_TYPE("mcp_*", CALLS_SERVER)),
};

static const struct shape change = {
	"change",
	.variants = VARIANTS(TYPE("tool_addition tool_removal",
				  NESTED("tool", tool_change), CACHE("cache_control"))),
};

static const struct shape source = {
	"source",
	.variants = VARIANTS(TYPE("base64 text", DATA("data media_type")),
			     TYPE("content", NESTED("content", anthropic_block)),
			     TYPE("url", MEDIA("url")),
			     TYPE("file", STORED("file_id"))),
};

static const struct shape citation = {
	"citation",
	FIELDS(DATA("cited_text document_index document_title title")),
	.variants = VARIANTS(
		TYPE("char_location page_location content_block_location",
			DATA("start_char_index end_char_index start_page_number end_page_number "
			     "start_block_index end_block_index file_id")),
		TYPE("web_search_result_location", DATA("encrypted_index url")),
		TYPE("search_result_location",
			DATA("search_result_index source start_block_index end_block_index"))),
};

/* What hosted tools found earlier. Without the tool, the provider runs no call. */
static const struct shape result = {
	"result",
	.variants = VARIANTS(
		TYPE("web_search_result", DATA("encrypted_content title url page_age")),
		TYPE("advisor_result advisor_redacted_result",
			DATA("text encrypted_content stop_reason")),
		TYPE("tool_search_tool_search_result",
			SETTINGS("tool_references", "type tool_name cache_control ttl")),
		TYPE("web_search_tool_result_error advisor_tool_result_error "
		     "tool_search_tool_result_error", DATA("error_code error_message"))),
};

static const struct shape browser_change = {
	"browser_change",
	.variants = VARIANTS(TYPE("tab_opened download_started download_completed download_failed",
				  DATA("tab_id download_id url path size_bytes error"))),
};

static const struct shape earlier_model = { "earlier_model", .fields = FIELDS(MODEL("model")) };

#define CALLER SETTINGS("caller", "type tool_id")

const struct shape anthropic_block = {
	"block",
	FIELDS(CACHE("cache_control")),
	VARIANTS(TYPE("text", DATA("text"), OPTIONAL("citations", citation),
		      OPAQUE("parsed_output")),
		 TYPE("tool_use server_tool_use",
			DATA("id name toolset_name"), OPAQUE("input"), CALLER),
		 TYPE("tool_result",
			DATA("tool_use_id is_error status toolset_name"),
			NESTED("content", anthropic_block)),
		 TYPE("thinking redacted_thinking", DATA("thinking signature data")),
		 TYPE("image document",
			NESTED("source", source), DATA("context title"),
			SETTINGS("transformations citations", "oversized_image enabled")),
		 TYPE("search_result",
			NESTED("content", anthropic_block), DATA("source title"),
			SETTINGS("citations", "enabled")),
		 TYPE("tool_reference", DATA("tool_name")),
		 TYPE("browser_state",
			OBJECT("tabs", DATA("tab_id title url active")),
			NESTED("state_changes", browser_change)),
		 TYPE("tool_addition tool_removal", NESTED("tool", tool_change)),
		 TYPE("mid_conv_system", NESTED("content", anthropic_block)),
		 TYPE("compaction",
			DATA("content encrypted_content signature"),
			NESTED("tool_changes", change)),
		 TYPE("fallback",
			NESTED("from to", earlier_model), SETTINGS("trigger", "type category")),
		 TYPE("web_search_tool_result advisor_tool_result tool_search_tool_result",
			DATA("tool_use_id"), CALLER, NESTED("content", result)),
		 TYPE("web_fetch_tool_result",
			DATA("tool_use_id"), CALLER, NESTED("content", anthropic_block)),
		 TYPE("web_fetch_result", DATA("url retrieved_at"),
		      NESTED("content", anthropic_block)),
		 TYPE("web_fetch_tool_result_error", DATA("error_code")),
		 CLOSED_TYPE("container_upload code_execution_* bash_code_execution_* "
			     "text_editor_code_execution_*", RUNS_CODE),
		 CLOSED_TYPE("mcp_*", CALLS_SERVER)),
	check_nothing,
	"{\"type\":\"text\",\"text\":\"" REMOVED "\"}",
};

static const struct shape output_config = {
	"output_config",
	.fields = FIELDS(DATA("effort"), NESTED("format", output_format),
			 SETTINGS("task_budget", "type total remaining")),
};

#define THINKING \
	SETTINGS("thinking", "type budget_tokens display block_binding prefix_mismatch_behavior")

static const struct shape message = {
	"message",
	.fields = FIELDS(DATA("role clear_at"), NESTED("content", anthropic_block),
			 OPTIONAL("output_config", output_config)),
};

static const struct shape tool_choice = {
	"tool_choice",
	.variants = VARIANTS(TYPE("auto any tool none", DATA("name disable_parallel_tool_use"))),
};

/* "default" leaves the choice of model to the provider. */
static bool check_any_model(struct check *c, struct jnode *value, const void *arg)
{
	return model_listed(c->rules, "*") ||
	       check_object(c, NULL, REASON_MODEL, "the provider would choose a model itself");
}

static const struct shape fallback = {
	"fallback",
	FIELDS(MODEL("model"), DATA("max_tokens speed"), THINKING,
	       OPTIONAL("output_config", output_config)),
	.text = check_any_model,
};

static const struct shape earlier = {
	"earlier", .fields = FIELDS(DATA("type"), STORED("previous_message_id token")),
};

const struct shape anthropic_message = {
	.fields = FIELDS(
		NESTED("messages", message),
		NESTED("system", anthropic_block),
		NESTED("tools", tool),
		NESTED("tool_choice", tool_choice),
		BOOLEAN("stream"),
		DATA("model max_tokens temperature top_k top_p stop_sequences service_tier speed "
		     "inference_geo server_timeout_minutes anthropic_version anthropic_beta user"),
		THINKING,
		NESTED("metadata", request_metadata),
		NESTED("output_config", output_config),
		NESTED("output_format", output_format),
		CACHE("cache_control"),
		SETTINGS("context_management compaction",
			 "edits type trigger value keep clear_at_least clear_tool_inputs "
			 "exclude_tools instructions pause_after_compaction"),
		SETTINGS("billing_policy", "type bill_to"),
		SETTINGS("fallback_credit_token", "token mode"),
		SETTINGS("diagnostics", "previous_message_id"),
		OBJECT("safeguards", DATA("type"), OPAQUE("classifier_context")),
		NESTED("fallbacks", fallback),
		NESTED("thread resumption", earlier),
		CLOSED("container", RUNS_CODE),
		OFF("mcp_servers", CALLS_SERVER),
		ALSO(router_fields)),
};

/* Bedrock takes the request whose tokens it is to count in base64. */
static bool check_wrapped(struct check *c, struct jnode *value, const void *arg)
{
	AUTO_FREE char *text = jnode_string(value);
	AUTO_BUF struct buf plain = { 0 }, judged = { 0 }, json = { 0 };
	AUTO_JDOC struct jdoc doc = { 0 };
	struct jdoc *outer = c->doc;

	if (!text || !base64_decode(&plain, text, strlen(text)) ||
	    jdoc_parse(buf_str(&plain), plain.len, &doc, NULL) < 0)
		return check_object(c, NULL, REASON_BAD_VALUE, "a request in base64 is expected");
	c->doc = &doc;
	check_request(c, arg);
	c->doc = outer;
	jdoc_write(&doc, doc.root, &judged);
	buf_add_char(&json, '"');
	base64_add(&json, judged.data, judged.len);
	buf_add_char(&json, '"');
	jdoc_replace(outer, value, json.data);
	return !c->refused;
}

const struct shape bedrock_count = {
	.fields = FIELDS(OBJECT("input",
				OBJECT("invokeModel", { "body", check_wrapped,
							&anthropic_message, false }))),
};
