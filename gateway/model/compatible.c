/* What several APIs share, and what routers and compatible servers add to them. */
#include "gateway/model/grammar.h"

/* clang-format off */

/* LiteLLM reads some of its own settings from here, among them where to send its logs. */
const struct shape request_metadata = {
	"metadata",
	.fields = FIELDS(
		CLOSED("api_base base_url langfuse_host langsmith_base_url posthog_host "
		       "posthog_api_url braintrust_host slack_webhook_url "
		       "signoz_ingestion_endpoint dd_site dd_agent_host gcs_bucket_name",
		       "send its logs to another server"),
		MODEL("model_group"),
		DATA("*")),
};

const struct shape output_format = {
	"format",
	.fields = FIELDS(DATA("type name description strict grammar triggers"),
			 SCHEMA("schema response_schema"),
			 NESTED("json_schema", output_format),
			 OBJECT("structures", DATA("begin end"), SCHEMA("schema"))),
};

const struct shape moderation = {
	"moderation", .fields = FIELDS(MODEL("model"), SETTINGS("policy", "input output mode")),
};

static const struct shape routing = {
	"provider",
	.fields = FIELDS(
		DATA("order only ignore allow_fallbacks require_parameters data_collection zdr tee "
		     "quantizations enforce_distillable_text"),
		SETTINGS("sort max_price preferred_max_latency preferred_min_throughput",
			 "by partition prompt completion image audio request p50 p75 p90 p99"),
		CLOSED("options", "take settings that the guard cannot read")),
};

/* OpenRouter's. */
const struct member router_fields[] = {
	DATA("route transforms session_id"),
	NESTED("provider", routing),
	MODEL("models"),
	SETTINGS("usage", "include"),
	SETTINGS("trace", "trace_id trace_name span_name generation_name parent_span_id"),
	OFF("plugins", "search, fetch or choose another model"),
	CLOSED("preset", READS_STORED),
	{ 0 },
};

/* Chat Completions has these, and compatible servers take them on Responses too. */
const struct member sampling_fields[] = {
	DATA("stop seed frequency_penalty presence_penalty"),
	MAP("logit_bias"),
	{ 0 },
};

/* These reach the function that applies the template, which takes a template among them. */
static const struct shape template_arguments = {
	"template",
	.fields = FIELDS(DATA("enable_thinking thinking thinking_budget reasoning_effort "
			      "clear_thinking preserve_thinking"),
			 CLOSED("chat_template", RECONFIGURES)),
};

const struct member compatible_fields[] = {
	ALSO(router_fields),
	DATA("include_reasoning top_a"),
	SETTINGS("reasoning", "effort summary generate_summary context mode enabled exclude "
			      "max_tokens experimental persistent deadline"),

	/* vLLM and SGLang */
	DATA("top_k min_p repetition_penalty length_penalty min_tokens ignore_eos stop_token_ids "
	     "stop_regex no_stop_trim include_stop_str_in_output skip_special_tokens "
	     "spaces_between_special_tokens add_special_tokens truncate_prompt_tokens "
	     "truncation_side prompt_logprobs logprob_token_ids allowed_token_ids bad_words "
	     "use_beam_search best_of echo add_generation_prompt continue_final_message "
	     "return_token_ids return_tokens_as_token_ids return_prompt_token_ids "
	     "return_token_offsets return_prompt_text return_meta_info guided_regex guided_choice "
	     "guided_grammar regex ebnf separate_reasoning stream_reasoning stream_interval "
	     "cache_salt priority enable_thinking thinking_budget thinking_token_budget"),
	SCHEMA("guided_json json_schema"),
	OBJECT("structured_outputs", SCHEMA("json"),
	       DATA("regex choice grammar json_object structural_tag whitespace_pattern "
		    "disable_any_whitespace disable_additional_properties")),
	SETTINGS("thinking", "type budget_tokens display clear_thinking keep"),
	SETTINGS("repetition_detection", "max_pattern_size min_pattern_size min_count"),
	NESTED("chat_template_kwargs", template_arguments),
	CLOSED("kv_transfer_params ec_transfer_params media_io_kwargs mm_processor_kwargs "
	       "mm_payload prompt_embeds chat_template vllm_xargs logits_processors bootstrap_host "
	       "bootstrap_port bootstrap_room lora_path custom_logit_processor custom_params "
	       "session_params", RECONFIGURES),

	/* Mistral, Groq and llama.cpp */
	DATA("random_seed safe_prompt prompt_mode reasoning_format cache_prompt n_predict n_keep "
	     "n_probs typical_p repeat_penalty repeat_last_n mirostat mirostat_tau mirostat_eta "
	     "dry_multiplier dry_base dry_allowed_length dry_penalty_last_n dry_sequence_breakers "
	     "xtc_probability xtc_threshold dynatemp_range dynatemp_exponent samplers grammar "
	     "timings_per_token"),

	/* LiteLLM */
	MODEL("fallbacks context_window_fallbacks content_policy_fallbacks"),
	CLOSED("api_base base_url user_config", CALLS_SERVER),
	{ 0 },
};
