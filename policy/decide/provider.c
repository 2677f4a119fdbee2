#include "policy/decide/provider.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

static void openai_error(struct buf *out, unsigned status, const char *reason, const char *message)
{
	buf_printf(out,
		   "{\"error\":{\"message\":%s,\"type\":\"%s\",\"param\":null,"
		   "\"code\":\"%s\"}}",
		   message, status >= 500 ? "server_error" : "invalid_request_error", reason);
}

static void anthropic_error(struct buf *out, unsigned status, const char *reason,
			    const char *message)
{
	buf_printf(out, "{\"type\":\"error\",\"error\":{\"type\":\"%s\",\"message\":%s}}",
		   status == 403 ? "permission_error" :
		   status == 413 ? "request_too_large" :
		   status >= 500 ? "api_error" :
				   "invalid_request_error",
		   message);
}

static void gemini_error(struct buf *out, unsigned status, const char *reason, const char *message)
{
	buf_printf(out, "{\"error\":{\"code\":%u,\"message\":%s,\"status\":\"%s\"}}", status,
		   message,
		   status == 403 ? "PERMISSION_DENIED" :
		   status >= 500 ? "UNAVAILABLE" :
				   "INVALID_ARGUMENT");
}

static void ollama_error(struct buf *out, unsigned status, const char *reason, const char *message)
{
	buf_printf(out, "{\"error\":%s}", message);
}

/* clang-format off */
#define LIST(...)	(const char *const[]){ __VA_ARGS__, NULL }
#define ROUTES(...)	(const struct call_route[]){ __VA_ARGS__, { 0 } }
#define COUNTED(...)	(const struct count_path[]){ __VA_ARGS__, { 0 } }
#define GUESTS(...)	(const struct provider *const[]){ __VA_ARGS__, NULL }

static const struct provider anthropic;

/* It has no kind of its own, since every Ollama also serves OpenAI's API. */
static const struct provider ollama = {
	ROUTES({ "POST", "/api/chat", GRAMMAR_OLLAMA_REQUEST, CALL_GENERATES | CALL_LINES },
	       { "POST", "/api/generate", GRAMMAR_OLLAMA_REQUEST, CALL_GENERATES | CALL_LINES },
	       { "POST", "/api/embed", GRAMMAR_OLLAMA_REQUEST, CALL_GENERATES },
	       { "POST", "/api/embeddings", GRAMMAR_OLLAMA_REQUEST, CALL_GENERATES },
	       { "POST", "/api/show", GRAMMAR_OLLAMA_REQUEST, CALL_ANY_MODEL },
	       { "GET", "/api/tags", NO_BODY, 0 },
	       { "GET", "/api/ps", NO_BODY, 0 },
	       { "GET", "/api/version", NO_BODY, 0 },
	       { "HEAD", "/", NO_BODY, 0 }),
	LIST(""),
	LIST(NULL),
	.counts = COUNTED({ "prompt_eval_count", COUNT_INPUT }, { "eval_count", COUNT_OUTPUT }),
	.model_paths = LIST("model"),
	.id_paths = LIST(NULL),
	.error = ollama_error,
};

static const struct provider openai = {
	ROUTES({ "POST", "/chat/completions", GRAMMAR_OPENAI_CHAT,
		 CALL_GENERATES | CALL_ISSUES | CALL_ASK_USAGE },
	       { "POST", "/completions", GRAMMAR_OPENAI_COMPLETION,
		 CALL_GENERATES | CALL_ASK_USAGE },
	       { "POST", "/embeddings", GRAMMAR_OPENAI_EMBEDDING, CALL_GENERATES },
	       { "POST", "/responses", GRAMMAR_OPENAI_RESPONSE, CALL_GENERATES | CALL_ISSUES },
	       /* Its reply repeats the client's own items, with whatever ids they claim. */
	       { "POST", "/responses/compact", GRAMMAR_OPENAI_RESPONSE, CALL_GENERATES },
	       { "POST", "/responses/input_tokens", GRAMMAR_OPENAI_RESPONSE, 0 },
	       { "GET", "/responses/*", NO_BODY, CALL_NAMES_STORED },
	       { "DELETE", "/responses/*", NO_BODY, CALL_NAMES_STORED },
	       { "GET", "/files/*", NO_BODY, CALL_NAMES_STORED },
	       { "DELETE", "/files/*", NO_BODY, CALL_NAMES_STORED },
	       { "GET", "/models", NO_BODY, 0 },
	       { "GET", "/models/*", NO_BODY, 0 }),
	LIST("/v1", "", "/api/v1", "/openai/v1", "/inference/v1", "/v1beta/openai",
	     "/backend-api/codex", "/openai", "/models"),
	LIST("OpenAI-Organization", "OpenAI-Project", "ChatGPT-Account-Id"),
	.unique_paths = LIST("/chat/completions", "/v1/completions", "/v1/responses"),
	.guests = GUESTS(&anthropic, &ollama),
	.counts = COUNTED({ "usage.prompt_tokens", COUNT_INPUT },
			  { "usage.input_tokens", COUNT_INPUT },
			  { "usage.prompt_tokens_details.cached_tokens", COUNT_CACHE_READ },
			  { "usage.input_tokens_details.cached_tokens", COUNT_CACHE_READ },
			  { "usage.completion_tokens", COUNT_OUTPUT },
			  { "usage.output_tokens", COUNT_OUTPUT },
			  { "usage.total_tokens", COUNT_TOTAL }),
	.model_paths = LIST("model"),
	.id_paths = LIST("id", "output.id", "item.id", "choices.message.audio.id",
			 "choices.delta.audio.id"),
	.error = openai_error,
};

static const struct provider anthropic = {
	ROUTES({ "POST", "/messages", GRAMMAR_ANTHROPIC_MESSAGE, CALL_GENERATES | CALL_ISSUES },
	       { "POST", "/messages/count_tokens", GRAMMAR_ANTHROPIC_MESSAGE, 0 },
	       /* Vertex */
	       { "POST", "/publishers/anthropic/models/count-tokens:rawPredict",
		 GRAMMAR_ANTHROPIC_MESSAGE, 0 },
	       { "POST", "/publishers/anthropic/models/*:rawPredict", GRAMMAR_ANTHROPIC_MESSAGE,
		 CALL_NAMES_MODEL | CALL_GENERATES | CALL_ISSUES },
	       { "POST", "/publishers/anthropic/models/*:streamRawPredict",
		 GRAMMAR_ANTHROPIC_MESSAGE,
		 CALL_NAMES_MODEL | CALL_GENERATES | CALL_ISSUES },
	       /* Bedrock, after "/model/NAME" */
	       { "POST", "/invoke", GRAMMAR_ANTHROPIC_MESSAGE,
		 CALL_NAMES_MODEL | CALL_GENERATES | CALL_ISSUES },
	       { "POST", "/invoke-with-response-stream", GRAMMAR_ANTHROPIC_MESSAGE,
		 CALL_NAMES_MODEL | CALL_GENERATES | CALL_ISSUES | CALL_AWS_EVENTS },
	       { "POST", "/count-tokens", GRAMMAR_BEDROCK_COUNT, CALL_NAMES_MODEL },
	       /* Claude Code will not start without the first three, and obeys the other two. */
	       { "GET", "/api/hello", NO_BODY, 0 },
	       { "HEAD", "/api/hello", NO_BODY, 0 },
	       { "GET", "/oauth/hello", NO_BODY, 0 },
	       { "GET", "/api/claude_code/settings", NO_BODY, 0 },
	       { "GET", "/api/claude_code/policy_limits", NO_BODY, 0 },
	       { "GET", "/files/*", NO_BODY, CALL_NAMES_STORED },
	       { "DELETE", "/files/*", NO_BODY, CALL_NAMES_STORED },
	       { "GET", "/models", NO_BODY, 0 },
	       { "GET", "/models/*", NO_BODY, 0 }),
	LIST("/v1", "", "/api/v1", "/anthropic/v1"),
	LIST("anthropic-user-profile-id", "anthropic-workspace-id", "x-goog-user-project"),
	.secret_header = "x-api-key: " SERVICE_SECRET,
	.unique_paths = LIST("/v1/messages"),
	.counts = COUNTED({ "usage.input_tokens", COUNT_INPUT },
			  { "usage.cache_read_input_tokens", COUNT_CACHE_READ },
			  { "usage.cache_creation_input_tokens", COUNT_CACHE_WRITE },
			  { "usage.output_tokens", COUNT_OUTPUT }),
	.cache_on_top = true,
	.model_paths = LIST("model", "content_block.to.model"),
	.id_paths = LIST("id", "stop_details.resumption.token",
			 "delta.stop_details.resumption.token"),
	.error = anthropic_error,
};

/* Gemini CLI's API for a Google account. */
static const struct provider code_assist = {
	ROUTES({ "POST", "/v1internal:generateContent", GRAMMAR_CODE_ASSIST_REQUEST,
		 CALL_GENERATES },
	       { "POST", "/v1internal:streamGenerateContent", GRAMMAR_CODE_ASSIST_REQUEST,
		 CALL_GENERATES },
	       { "POST", "/v1internal:countTokens", GRAMMAR_CODE_ASSIST_REQUEST, CALL_ANY_MODEL },
	       { "GET", "/v1internal/operations/*", NO_BODY, 0 }),
	LIST(""),
	LIST("x-goog-user-project"),
	.snake_case = true,
	.counts = COUNTED({ "response.usageMetadata.promptTokenCount", COUNT_INPUT },
			  { "response.usageMetadata.cachedContentTokenCount", COUNT_CACHE_READ },
			  { "response.usageMetadata.toolUsePromptTokenCount", COUNT_TOOL_INPUT },
			  { "response.usageMetadata.candidatesTokenCount", COUNT_OUTPUT },
			  { "response.usageMetadata.thoughtsTokenCount", COUNT_THOUGHTS },
			  { "response.usageMetadata.totalTokenCount", COUNT_TOTAL }),
	.model_paths = LIST("response.modelVersion"),
	.id_paths = LIST(NULL),
	.error = gemini_error,
};

static const struct provider gemini = {
	ROUTES({ "POST", "/models/*:generateContent", GRAMMAR_GEMINI_REQUEST,
		 CALL_NAMES_MODEL | CALL_GENERATES | CALL_ISSUES },
	       { "POST", "/models/*:streamGenerateContent", GRAMMAR_GEMINI_REQUEST,
		 CALL_NAMES_MODEL | CALL_GENERATES | CALL_ISSUES },
	       { "POST", "/models/*:embedContent", GRAMMAR_GEMINI_REQUEST,
		 CALL_NAMES_MODEL | CALL_GENERATES },
	       { "POST", "/models/*:batchEmbedContents", GRAMMAR_GEMINI_REQUEST,
		 CALL_NAMES_MODEL | CALL_GENERATES },
	       { "POST", "/models/*:countTokens", GRAMMAR_GEMINI_REQUEST, CALL_NAMES_MODEL },
	       { "POST", "/interactions", GRAMMAR_GEMINI_INTERACTION,
		 CALL_GENERATES | CALL_ISSUES },
	       { "GET", "/interactions/*", NO_BODY, CALL_NAMES_STORED },
	       { "DELETE", "/interactions/*", NO_BODY, CALL_NAMES_STORED },
	       { "GET", "/models", NO_BODY, 0 },
	       { "GET", "/models/*", NO_BODY, 0 }),
	LIST("/v1beta", "/v1", "/v1alpha", ""),
	LIST("x-goog-user-project"),
	.secret_header = "x-goog-api-key: " SERVICE_SECRET,
	.secret_parameter = "key",
	.snake_case = true,
	.unique_paths = LIST(":generateContent", ":streamGenerateContent"),
	.guests = GUESTS(&anthropic, &code_assist),
	.counts = COUNTED({ "usageMetadata.promptTokenCount", COUNT_INPUT },
			  { "usageMetadata.cachedContentTokenCount", COUNT_CACHE_READ },
			  { "usageMetadata.toolUsePromptTokenCount", COUNT_TOOL_INPUT },
			  { "usageMetadata.candidatesTokenCount", COUNT_OUTPUT },
			  { "usageMetadata.thoughtsTokenCount", COUNT_THOUGHTS },
			  { "usageMetadata.totalTokenCount", COUNT_TOTAL },
			  { "usage.total_input_tokens", COUNT_INPUT },
			  { "usage.total_cached_tokens", COUNT_CACHE_READ },
			  { "usage.total_tool_use_tokens", COUNT_TOOL_INPUT },
			  { "usage.total_output_tokens", COUNT_OUTPUT },
			  { "usage.total_thought_tokens", COUNT_THOUGHTS },
			  { "usage.total_tokens", COUNT_TOTAL }),
	.model_paths = LIST("modelVersion", "model"),
	.id_paths = LIST("name", "candidates.continuationToken", "id", "continuation_token"),
	.url_path = "file.uri",
	.error = gemini_error,
};

/* clang-format on */

static const struct provider *const providers[] = {
	[SERVICE_OPENAI] = &openai,
	[SERVICE_ANTHROPIC] = &anthropic,
	[SERVICE_GEMINI] = &gemini,
};

const struct provider *provider_of(enum service_kind kind)
{
	return kind < ARRAY_LEN(providers) ? providers[kind] : NULL;
}

static bool ends_with_any(const char *path, size_t len, const char *const *ends)
{
	for (; ends && *ends; ends++) {
		size_t n = strlen(*ends);

		if (len >= n && memcmp(path + len - n, *ends, n) == 0)
			return true;
	}
	return false;
}

const char *provider_kind_of_path(const char *path, size_t len)
{
	for (size_t kind = 0; kind < ARRAY_LEN(providers); kind++)
		if (providers[kind] && ends_with_any(path, len, providers[kind]->unique_paths))
			return service_kinds[kind];
	return NULL;
}
