/* Anthropic's Messages, with the route that counts their tokens. */
#include "gateway/model/grammar.h"

/* clang-format off */

static const struct web_filter web_filter = { .blocked = "blocked_domains", .has_callers = true };

static const struct shape tool = {
	"tool",
	FIELDS(DATA("name cache_control defer_loading strict input_examples"),
	       CHOICE("allowed_callers", "direct")),
	.variants = VARIANTS(
		TYPE("custom -", DATA("description input_schema eager_input_streaming")),
		TYPE("bash_# text_editor_# memory_# wait_#", DATA("max_characters max_wait_seconds")),
		TYPE("computer_#",
			DATA("display_width_px display_height_px display_number enable_zoom")),
		TYPE("browser_toolset_20260801 computer_toolset_20260801", DATA("configs")),
		/* These search only the request's own tools. */
		BARE_TYPE("tool_search_tool_bm25 tool_search_tool_bm25_# tool_search_tool_regex "
			  "tool_search_tool_regex_#"),
		TYPE_IF("web_search_# web_fetch_#", check_web, &web_filter,
			DATA("allowed_domains blocked_domains max_uses user_location citations "
			     "max_content_tokens response_inclusion url_sources use_cache")),
		TYPE("advisor_20260301", MODEL("model"), DATA("caching max_tokens max_uses")),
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
				  NESTED("tool", tool_change), DATA("cache_control"))),
};

static const struct shape block;

static const struct shape source = {
	"source",
	.variants = VARIANTS(TYPE("base64 text", DATA("data media_type")),
			     TYPE("content", NESTED("content", block)),
			     TYPE("url", MEDIA("url")),
			     TYPE("file", STORED("file_id"))),
};

static const struct shape block = {
	"block",
	FIELDS(DATA("cache_control")),
	VARIANTS(TYPE("text", DATA("text citations parsed_output")),
		 TYPE("tool_use", DATA("id name input caller toolset_name")),
		 TYPE("tool_result",
			DATA("tool_use_id is_error status toolset_name"), NESTED("content", block)),
		 TYPE("thinking redacted_thinking", DATA("thinking signature data")),
		 TYPE("image document",
			NESTED("source", source), DATA("transformations citations context title")),
		 TYPE("search_result", NESTED("content", block), DATA("source title citations")),
		 TYPE("tool_reference", DATA("tool_name")),
		 TYPE("browser_state", DATA("tabs state_changes")),
		 TYPE("tool_addition tool_removal", NESTED("tool", tool_change)),
		 TYPE("mid_conv_system", NESTED("content", block)),
		 TYPE("compaction",
			DATA("content encrypted_content signature"), NESTED("tool_changes", change)),
		 TYPE("fallback", DATA("from to trigger")),

		 /* What hosted tools did earlier. Without the tool, the provider runs no call. */
		 TYPE("server_tool_use", DATA("id name input caller")),
		 TYPE("web_search_tool_result advisor_tool_result tool_search_tool_result",
			DATA("tool_use_id caller content")),
		 TYPE("web_fetch_tool_result", DATA("tool_use_id caller"), NESTED("content", block)),
		 TYPE("web_fetch_result", DATA("url retrieved_at"), NESTED("content", block)),
		 TYPE("web_fetch_tool_result_error", DATA("error_code")),
		 CLOSED_TYPE("container_upload code_execution_* bash_code_execution_* "
			     "text_editor_code_execution_*", RUNS_CODE),
		 CLOSED_TYPE("mcp_*", CALLS_SERVER)),
	check_nothing,
	"{\"type\":\"text\",\"text\":\"" REMOVED "\"}",
};

static const struct shape message = {
	"message", .fields = FIELDS(NESTED("content", block), DATA("role clear_at output_config")),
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
	FIELDS(MODEL("model"), DATA("max_tokens output_config speed thinking")),
	.text = check_any_model,
};

static const struct shape earlier = {
	"earlier", .fields = FIELDS(DATA("type"), STORED("previous_message_id token")),
};

const struct shape anthropic_message = {
	.fields = FIELDS(
		NESTED("messages", message),
		NESTED("system", block),
		NESTED("tools", tool),
		NESTED("tool_choice", tool_choice),
		BOOLEAN("stream"),
		DATA("model max_tokens temperature top_k top_p stop_sequences thinking metadata "
		     "output_config output_format cache_control context_management compaction "
		     "service_tier speed inference_geo billing_policy server_timeout_minutes "
		     "fallback_credit_token diagnostics anthropic_version anthropic_beta "
		     "safeguards"),
		NESTED("fallbacks", fallback),
		NESTED("thread resumption", earlier),
		CLOSED("container", RUNS_CODE),
		OFF("mcp_servers", CALLS_SERVER)),
};
