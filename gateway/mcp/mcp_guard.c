/* The hook that guards services of kind `mcp`. */
#include <sodium.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/sha256.h"
#include "base/text.h"
#include "gateway/exchange/exchange.h"
#include "gateway/exchange/sse.h"
#include "gateway/mcp/mcp_message.h"
#include "gateway/mcp/mcp_oauth.h"
#include "gateway/model/ledger.h"
#include "router/audit.h"

/* What the record keeps of a call: all of its arguments, or the start of the first few. */
#define RECORD_WHOLE_MAX 4096
#define RECORD_ARGUMENTS_MAX 12
#define RECORD_TEXT_MAX 200

#define OAUTH_BODY_MAX 65536

#define REASON_LEGACY_SSE "legacy-sse"
#define LEGACY_SSE                                                                                 \
	"this is MCP's old HTTP+SSE transport, which cannot be guarded; use the server's "         \
	"Streamable HTTP endpoint, usually /mcp"

/* A response that may hold a list, or announce a task. */
struct listing {
	enum { PASS, WHOLE, EVENTS } form;
	struct buf body;
	struct sse sse;
};

static void refuse(struct exchange *x, unsigned status, const char *reason, const char *detail)
{
	exchange_refuse(x, status, &(struct verdict){ .reason = reason, .rule = "default" },
			detail);
}

/* Its credential must not reach whatever else the host serves. */
static bool is_endpoint(const struct exchange *x)
{
	const char *path = buf_str(&x->request.path.sent);

	return x->service->allow.n || strcmp(path, "/mcp") == 0 || strcmp(path, "/mcp/") == 0 ||
	       strcmp(path, "/") == 0;
}

static void expect_list(struct exchange *x, void **state)
{
	*state = xcalloc(1, sizeof(struct listing));
	x->read_response = true;
}

static struct mcp_scope scope_of(const struct exchange *x)
{
	return (struct mcp_scope){ &x->service->mcp, &ledger_of(x->service->name)->issued };
}

/* Only then does a token that the client gets reach the server. */
static bool client_logs_in(const struct service *service)
{
	return service->client_auth == CLIENT_AUTH_PASS && !service_header(service, 0);
}

static enum oauth_step oauth_step(const struct exchange *x)
{
	enum oauth_step step = oauth_step_of(x->request.method, buf_str(&x->request.path.sent));

	return step == OAUTH_DISCOVERY || client_logs_in(x->service) ? step : OAUTH_NONE;
}

/* Clients ask this unprompted, so it is no denial. At 404 they go on without logging in. */
static void answer_discovery(struct exchange *x)
{
	AUTO_FREE char *text = xasprintf(
		"agentrun: [service %s] does not pass on the client's login. Give it a "
		"`secret`; or set client_auth = pass, with no secret or header, for the client "
		"to use OAuth.\n",
		x->service->name);

	exchange_answer(x, 404, "text/plain; charset=utf-8", text, strlen(text));
}

/* A client of Streamable HTTP opens a stream only after a POST, and then names its version. */
static bool opens_legacy_stream(const struct request *request)
{
	const char *path = buf_str(&request->path.sent);

	return (text_ends_with(path, "/sse") || text_ends_with(path, "/sse/")) &&
	       !fields_get(&request->fields, "Mcp-Session-Id") &&
	       !fields_get(&request->fields, "MCP-Protocol-Version");
}

static void on_request(struct exchange *x, void **state)
{
	const struct request *request = &x->request;
	bool post = strcmp(request->method, "POST") == 0, get = strcmp(request->method, "GET") == 0;
	enum oauth_step step = oauth_step(x);

	if (step == OAUTH_DISCOVERY && !client_logs_in(x->service))
		answer_discovery(x);
	else if (get && opens_legacy_stream(request))
		refuse(x, 403, REASON_LEGACY_SSE, LEGACY_SSE);
	else if (!step && !is_endpoint(x))
		refuse(x, 403, REASON_NOT_ALLOWED,
		       "an MCP server is expected at /mcp or /; name another path with "
		       "allow = /PATH");
	else if (request->websocket || (!post && !get && strcmp(request->method, "DELETE") != 0))
		refuse(x, 403, REASON_NOT_ALLOWED, "MCP uses only POST, GET and DELETE");
	else if (post)
		exchange_hold_plain_body(x, step ? OAUTH_BODY_MAX : JDOC_BYTES_MAX);
	else if (request->has_body && request->length != 0)
		refuse(x, 400, "malformed", "only a POST may carry an MCP message");
	else if (get) /* a stream that is resumed repeats earlier answers */
		expect_list(x, state);
}

/* A server may act on a header that mirrors the body, so it must say what was judged. */
static bool mirrors(const struct fields *fields, const char *name, const char *expected)
{
	const char *value = fields_get(fields, name), *encoded;
	AUTO_FREE unsigned char *plain = NULL;
	size_t len;

	if (!value)
		return true;
	if (!expected || fields_count(fields, name) > 1)
		return false;
	encoded = text_after(value, "=?base64?");
	if (!encoded || !text_ends_with(encoded, "?="))
		return strcmp(value, expected) == 0;
	plain = xmalloc(strlen(encoded));
	return sodium_base642bin(plain, strlen(encoded), encoded, strlen(encoded) - 2, NULL, &len,
				 NULL, sodium_base64_VARIANT_ORIGINAL) == 0 &&
	       len == strlen(expected) && memcmp(plain, expected, len) == 0;
}

static json_t *cut(const char *text, size_t len)
{
	return json_from_bytes(text, MIN(len, RECORD_TEXT_MAX));
}

static void describe_arguments(json_t *event, struct jdoc *doc, const struct jnode *arguments)
{
	AUTO_BUF struct buf text = { 0 };
	char hex[SHA256_HEX + 1];
	json_t *kept = NULL;

	jdoc_write(doc, arguments, &text);
	if (text.len <= RECORD_WHOLE_MAX && jnode_type(arguments) == J_OBJECT)
		kept = json_loadb(text.data, text.len, 0, NULL);
	if (!kept) {
		kept = json_object();
		sha256_hex(text.data, text.len, hex);
		audit_set_text(event, "arguments_sha256", hex);
		audit_set_number(event, "arguments_bytes", text.len);
		JNODE_FOREACH(value, jnode_type(arguments) == J_OBJECT ? arguments : NULL) {
			AUTO_JSON json_t *key = cut(jnode_key(value)->text, jnode_key(value)->len);

			if (json_object_size(kept) == RECORD_ARGUMENTS_MAX)
				break;
			json_object_set_new(kept, json_string_value(key),
					    cut(value->text, value->len));
		}
	}
	json_object_set_new(event, "arguments", kept);
}

static void record(struct exchange *x, struct jdoc *doc, const struct mcp_call *call)
{
	json_t *event = exchange_event(x, "mcp", &call->verdict);

	if (call->method)
		json_object_set_new(event, "rpc", cut(call->method, strlen(call->method)));
	if (call->name)
		json_object_set_new(event, "name", cut(call->name, strlen(call->name)));
	if (jnode_given(call->arguments))
		describe_arguments(event, doc, call->arguments);
	audit_set_text(event, "error", call->malformed);
	/* The `http` event comes next, and the request waits for that one. */
	if (call->verdict.allow)
		audit_record(event, NULL);
	else
		denial_record(event);
}

static void judge(struct exchange *x, void **state)
{
	const struct mcp_scope scope = scope_of(x);
	struct fields *fields = &x->request.fields;
	AUTO_JDOC struct jdoc doc = { 0 };
	AUTO_BUF struct buf out = { 0 };
	struct mcp_call call = { 0 };
	struct error err;
	int r = jdoc_parse(buf_str(&x->upload), x->upload.len, &doc, &err);

	if (r == -E2BIG) {
		refuse(x, 413, "malformed", err.text);
		return;
	}
	if (r < 0)
		mcp_call_reject(&call, MCP_PARSE_ERROR, err.text);
	else
		mcp_judge(&scope, doc.root, &call);
	if (!call.malformed && (!mirrors(fields, "Mcp-Method", call.method) ||
				(call.name && !mirrors(fields, "Mcp-Name", call.name))))
		mcp_call_reject(&call, MCP_HEADER_MISMATCH,
				"Mcp-Method or Mcp-Name does not agree with the body");
	record(x, &doc, &call);
	if (!call.verdict.allow) {
		unsigned status = mcp_refusal(&doc, &call, &out);

		exchange_answer(x, status, "application/json", out.data, out.len);
	} else {
		/* This also rules out another charset. */
		fields_set(fields, "Content-Type", "application/json");
		if (call.lists)
			expect_list(x, state);
	}
	mcp_call_free(&call);
}

static void on_body(struct exchange *x, void **state)
{
	enum oauth_step step = oauth_step(x);

	if (!step)
		judge(x, state);
	else if (!oauth_body_fits(step, &x->upload))
		refuse(x, 400, "malformed", "it is not what OAuth posts to this path");
	else
		fields_set(&x->request.fields, "Content-Type",
			   step == OAUTH_TOKEN ? "application/x-www-form-urlencoded" :
						 "application/json");
}

static void on_response(struct exchange *x, void **state)
{
	const char *type = fields_get(&x->response.fields, "Content-Type") ?: "";
	bool is_stream = strcasestr(type, "text/event-stream");
	struct listing *listing = *state;

	if (!listing || x->response.status != 200 || (oauth_step(x) && !is_stream))
		return;
	listing->form = is_stream ? EVENTS : WHOLE;
	x->response.length = LENGTH_UNKNOWN;
}

/* Appends a message as the client may see it. 1 if it held a list, 0 if not, or an error. */
static int filter(struct exchange *x, const struct buf *message, struct buf *out)
{
	const struct mcp_scope scope = scope_of(x);
	AUTO_JDOC struct jdoc doc = { 0 };
	bool lists;

	if (jdoc_parse(buf_str(message), message->len, &doc, NULL) < 0) {
		exchange_fail(x, 502, "the MCP server sent a message that cannot be read");
		return -EBADMSG;
	}
	lists = mcp_filter(&scope, &doc);
	jdoc_write(&doc, doc.root, out);
	return lists;
}

static void filter_events(struct exchange *x, struct sse *sse, struct cursor in, struct buf *out)
{
	enum sse_status status;

	while ((status = sse_feed(sse, &in)) == SSE_EVENT) {
		AUTO_BUF struct buf message = { 0 };
		int r;

		if (strcmp(buf_str(&sse->name), "endpoint") == 0) {
			refuse(x, 403, REASON_LEGACY_SSE, LEGACY_SSE);
			return;
		}
		r = sse->data.len ? filter(x, &sse->data, &message) : 0;
		if (r < 0)
			return;
		if (r)
			sse_rewrite(sse, message.data, message.len, out);
		else
			buf_add(out, sse->raw.data, sse->raw.len);
	}
	if (status == SSE_TOO_LARGE)
		exchange_fail(x, 502, "the MCP server sent an event that is too large");
}

static void on_data(struct exchange *x, void **state, const char *data, size_t len, struct buf *out)
{
	struct listing *listing = *state;

	if (!listing || listing->form == PASS)
		buf_add(out, data, len);
	else if (listing->form == EVENTS)
		filter_events(x, &listing->sse, cursor_of(data, len), out);
	else if (len > JDOC_BYTES_MAX - listing->body.len)
		exchange_fail(x, 502, "the MCP server sent a list that is too large");
	else if (len)
		buf_add(&listing->body, data, len);
	else
		(void)filter(x, &listing->body, out);
}

static void on_end(struct exchange *x, void **state, const char *error)
{
	struct listing *listing = *state;

	if (!listing)
		return;
	buf_free(&listing->body);
	sse_free(&listing->sse);
	free(listing);
}

const struct exchange_hook mcp_guard = {
	.request = on_request,
	.body = on_body,
	.response = on_response,
	.data = on_data,
	.end = on_end,
};
