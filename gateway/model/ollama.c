/* Ollama's own API: chat, generate, embed and show. Their keys do not clash, so they share a table.
 */
#include "gateway/model/grammar.h"

/* clang-format off */

static const struct shape tool_call = {
	"tool_call",
	.fields = FIELDS(DATA("id type"), OBJECT("function", DATA("index name"),
						 OPAQUE("arguments"))),
};

/* Images are bare base64, but a server that imitates Ollama may take a URL. */
static const struct shape image = { "image", .fields = FIELDS({ 0 }), .text = check_bytes };

static const struct shape message = {
	"message",
	.fields = FIELDS(DATA("role content thinking tool_name tool_call_id"),
			 NESTED("images", image),
			 NESTED("tool_calls", tool_call)),
};

static const struct shape tool = {
	"tool",
	.variants = VARIANTS(TYPE("function -", OBJECT("function", DATA("name description strict"),
						       OPAQUE("parameters")))),
};

const struct shape ollama_request = {
	.fields = FIELDS(
		NESTED("messages", message),
		NESTED("tools", tool),
		NESTED("images", image),
		BOOLEAN("stream"),
		/* Ollama's templates are Go's, which can only arrange the request's own text. */
		DATA("model name prompt suffix system template context raw input dimensions think "
		     "truncate shift keep_alive logprobs top_logprobs width height steps verbose"),
		SCHEMA("format"),
		MAP("options")),
};
