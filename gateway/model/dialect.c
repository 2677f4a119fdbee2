#include "gateway/model/dialect.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "gateway/model/grammar.h"

#define NAME_MARKS "-_.:@"

#define LIST(...)                                                                                  \
	(const char *const[])                                                                      \
	{                                                                                          \
		__VA_ARGS__, NULL                                                                  \
	}
#define ROUTES(...)                                                                                \
	(const struct call_route[])                                                                \
	{                                                                                          \
		__VA_ARGS__,                                                                       \
		{                                                                                  \
			0                                                                          \
		}                                                                                  \
	}
#define COUNTED(...)                                                                               \
	(const struct count_path[])                                                                \
	{                                                                                          \
		__VA_ARGS__,                                                                       \
		{                                                                                  \
			0                                                                          \
		}                                                                                  \
	}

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

/* clang-format off */

static const struct dialect openai = {
	ROUTES({ "POST", "/chat/completions", &openai_chat,
		 CALL_GENERATES | CALL_ISSUES | CALL_ASK_USAGE },
	       { "POST", "/completions", &openai_completion, CALL_GENERATES | CALL_ASK_USAGE },
	       { "POST", "/embeddings", &openai_embedding, CALL_GENERATES },
	       { "POST", "/responses", &openai_response, CALL_GENERATES | CALL_ISSUES },
	       /* Its reply repeats the client's own items, with whatever ids they claim. */
	       { "POST", "/responses/compact", &openai_response, CALL_GENERATES },
	       { "POST", "/responses/input_tokens", &openai_response, 0 },
	       { "GET", "/responses/*", NULL, CALL_NAMES_STORED },
	       { "DELETE", "/responses/*", NULL, CALL_NAMES_STORED },
	       { "GET", "/files/*", NULL, CALL_NAMES_STORED },
	       { "DELETE", "/files/*", NULL, CALL_NAMES_STORED },
	       { "GET", "/models", NULL, 0 },
	       { "GET", "/models/*", NULL, 0 }),
	LIST("/v1", "", "/api/v1", "/openai/v1", "/inference/v1", "/v1beta/openai",
	     "/backend-api/codex"),
	LIST("OpenAI-Organization", "OpenAI-Project", "ChatGPT-Account-Id"),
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

static const struct dialect anthropic = {
	ROUTES({ "POST", "/messages", &anthropic_message, CALL_GENERATES | CALL_ISSUES },
	       { "POST", "/messages/count_tokens", &anthropic_message, 0 },
	       /* Claude Code will not start without the first three, and obeys the other two. */
	       { "GET", "/api/hello", NULL, 0 },
	       { "HEAD", "/api/hello", NULL, 0 },
	       { "GET", "/oauth/hello", NULL, 0 },
	       { "GET", "/api/claude_code/settings", NULL, 0 },
	       { "GET", "/api/claude_code/policy_limits", NULL, 0 },
	       { "GET", "/files/*", NULL, CALL_NAMES_STORED },
	       { "DELETE", "/files/*", NULL, CALL_NAMES_STORED },
	       { "GET", "/models", NULL, 0 },
	       { "GET", "/models/*", NULL, 0 }),
	LIST("/v1", "", "/api/v1", "/anthropic/v1"),
	LIST("anthropic-user-profile-id", "anthropic-workspace-id"),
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

static const struct dialect gemini = {
	ROUTES({ "POST", "/models/*:generateContent", &gemini_request,
		 CALL_NAMES_MODEL | CALL_GENERATES | CALL_ISSUES },
	       { "POST", "/models/*:streamGenerateContent", &gemini_request,
		 CALL_NAMES_MODEL | CALL_GENERATES | CALL_ISSUES },
	       { "POST", "/models/*:embedContent", &gemini_request,
		 CALL_NAMES_MODEL | CALL_GENERATES },
	       { "POST", "/models/*:batchEmbedContents", &gemini_request,
		 CALL_NAMES_MODEL | CALL_GENERATES },
	       { "POST", "/models/*:countTokens", &gemini_request, CALL_NAMES_MODEL },
	       { "GET", "/models", NULL, 0 },
	       { "GET", "/models/*", NULL, 0 }),
	LIST("/v1beta", "/v1", "/v1alpha", ""),
	LIST("x-goog-user-project"),
	.snake_case = true,
	.counts = COUNTED({ "usageMetadata.promptTokenCount", COUNT_INPUT },
			  { "usageMetadata.cachedContentTokenCount", COUNT_CACHE_READ },
			  { "usageMetadata.toolUsePromptTokenCount", COUNT_TOOL_INPUT },
			  { "usageMetadata.candidatesTokenCount", COUNT_OUTPUT },
			  { "usageMetadata.thoughtsTokenCount", COUNT_THOUGHTS },
			  { "usageMetadata.totalTokenCount", COUNT_TOTAL }),
	.model_paths = LIST("modelVersion"),
	.id_paths = LIST("name", "candidates.continuationToken"),
	.url_path = "file.uri",
	.error = gemini_error,
};

/* clang-format on */

const struct dialect *dialect_of(enum service_kind kind)
{
	return kind == SERVICE_ANTHROPIC ? &anthropic : kind == SERVICE_GEMINI ? &gemini : &openai;
}

static bool is_name(const char *text, size_t len)
{
	for (size_t i = 0; i < len; i++)
		if (!ascii_is_alnum(text[i]) && !strchr(NAME_MARKS, text[i]))
			return false;
	return len > 0;
}

/* The length of what comes before `pattern` at the end of `path`, or -1. */
static ssize_t prefix_before(const char *pattern, const char *path, char **name)
{
	const char *star = strchr(pattern, '*'), *start = strrchr(path, '/') + 1;
	size_t head = star ? (size_t)(star - pattern) : 0;

	if (!text_ends_with(path, star ? star + 1 : pattern))
		return -1;
	if (!star)
		return (ssize_t)(strlen(path) - strlen(pattern));

	size_t len = strlen(start) - strlen(star + 1);
	if ((size_t)(start - path) < head || memcmp(start - head, pattern, head) != 0 ||
	    !is_name(start, len))
		return -1;
	*name = xstrndup(start, len);
	return start - head - path;
}

struct route_match dialect_route(const struct dialect *dialect, const char *method,
				 const char *path)
{
	struct route_match match = { 0 };

	for (const struct call_route *r = dialect->routes; r->method && !match.route; r++) {
		ssize_t len = strcmp(r->method, method) == 0 ?
				      prefix_before(r->path, path, &match.name) :
				      -1;

		if (len < 0)
			continue;
		match.route = r;
		for (const char *const *prefix = dialect->prefixes; *prefix; prefix++)
			match.usual_prefix |= text_after(path, *prefix) == path + len;
	}
	return match;
}
