#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "gateway/http1/http1.h"

#define CONNECTION_OPTIONS_MAX 32

static bool refuse(struct http1_reader *r, unsigned status, const char *why)
{
	r->status = status;
	r->why = why;
	return false;
}

static int on_target(llhttp_t *parser, const char *at, size_t len)
{
	buf_add(&((struct http1_reader *)parser->data)->target, at, len);
	return 0;
}

static int on_target_end(llhttp_t *parser)
{
	((struct http1_reader *)parser->data)->past_target = true;
	return 0;
}

static int on_name(llhttp_t *parser, const char *at, size_t len)
{
	buf_add(&((struct http1_reader *)parser->data)->name, at, len);
	return 0;
}

static int on_value(llhttp_t *parser, const char *at, size_t len)
{
	buf_add(&((struct http1_reader *)parser->data)->value, at, len);
	return 0;
}

/* What llhttp lets through depends on its version and its build, and these bytes are sent on. */
static bool add_field(struct http1_reader *r)
{
	const char *name = buf_str(&r->name), *value = buf_str(&r->value);
	struct fields *fields = r->past_head ? &r->trailers : &r->fields;
	size_t len = r->value.len;

	if (fields->n == HTTP1_FIELDS_MAX)
		return refuse(r, 431, "there are more than 256 header fields");
	if (r->name.len == 0 || strcspn(name, " \t\r\n:") != r->name.len ||
	    strcspn(value, "\r\n") != len)
		return refuse(r, 400, "a header field is malformed");
	while (len > 0 && (value[len - 1] == ' ' || value[len - 1] == '\t'))
		len--;
	fields_add_bytes(fields, name, r->name.len, value, len);
	return true;
}

static int on_field_end(llhttp_t *parser)
{
	struct http1_reader *r = parser->data;
	bool ok = add_field(r);

	buf_truncate(&r->name, 0);
	buf_truncate(&r->value, 0);
	return ok ? 0 : -1;
}

static int on_head_end(llhttp_t *parser)
{
	struct http1_reader *r = parser->data;

	if (parser->type == HTTP_RESPONSE &&
	    (r->to_head_request || !status_has_body(parser->status_code)))
		parser->flags |= F_SKIPBODY;
	r->keep_alive = llhttp_should_keep_alive(parser);
	r->old_version = parser->http_minor == 0;
	r->past_head = true;
	r->reached = HTTP1_HEAD;
	return HPE_PAUSED;
}

static int on_body(llhttp_t *parser, const char *at, size_t len)
{
	struct http1_reader *r = parser->data;

	r->framing = 0;
	if (len > 0)
		r->body(at, len, r->arg);
	return 0;
}

static int on_end(llhttp_t *parser)
{
	struct http1_reader *r = parser->data;

	fields_remove_hop_by_hop(&r->trailers);
	r->reached = HTTP1_END;
	return HPE_PAUSED;
}

void http1_expect(struct http1_reader *r, enum http1_message what)
{
	static const llhttp_settings_t settings = {
		.on_url = on_target,
		.on_url_complete = on_target_end,
		.on_header_field = on_name,
		.on_header_value = on_value,
		.on_header_value_complete = on_field_end,
		.on_headers_complete = on_head_end,
		.on_body = on_body,
		.on_message_complete = on_end,
	};

	llhttp_init(&r->parser, what == HTTP1_REQUEST ? HTTP_REQUEST : HTTP_RESPONSE, &settings);
	r->parser.data = r;
	r->to_head_request = what == HTTP1_RESPONSE_TO_HEAD;
	r->past_method = r->past_target = what != HTTP1_REQUEST;
	r->begun = r->past_head = false;
	r->framing = 0;
	r->why = NULL;
	buf_truncate(&r->target, 0);
	buf_truncate(&r->method, 0);
	fields_clear(&r->fields);
	fields_clear(&r->trailers);
}

/* Returns how many bytes were taken. */
static size_t parse(struct http1_reader *r, const char *data, size_t len)
{
	llhttp_errno_t result = llhttp_execute(&r->parser, data, len);

	if (result == HPE_PAUSED) {
		len = (size_t)(llhttp_get_error_pos(&r->parser) - data);
		llhttp_resume(&r->parser);
	} else if (result != HPE_OK && !r->why) {
		refuse(r, result == HPE_PAUSED_H2_UPGRADE ? 505 : 400,
		       llhttp_get_error_reason(&r->parser));
	}
	return len;
}

/* llhttp takes only the methods that it knows, so it is shown one of those for any other. */
static size_t parse_method(struct http1_reader *r, const char *data, size_t len)
{
	const char *shown;
	size_t n = 0;

	if (r->method.len == 0 && len > 0 && (*data == '\r' || *data == '\n'))
		return 1;
	while (n < len && is_token_char(data[n]))
		n++;
	buf_add(&r->method, data, n);
	if (n == len)
		return n;
	shown = buf_str(&r->method);
	if (!*shown)
		refuse(r, 400, "the request does not start with a method");
	else if (!method_is_known(shown) && strcmp(shown, "PRI") != 0)
		shown = "PUT";
	parse(r, shown, strlen(shown));
	r->past_method = true;
	return n;
}

/* Some clients leave UTF-8 in a URL as it is, which llhttp takes only when escaped. */
static size_t parse_request_line(struct http1_reader *r, const char *data, size_t len)
{
	char escape[4];
	size_t plain = 0;

	if (!r->past_method)
		return parse_method(r, data, len);
	while (plain < len && (unsigned char)data[plain] < 0x80 && data[plain++] != '\n')
		;
	if (plain > 0 || len == 0)
		return parse(r, data, plain);
	(void)snprintf(escape, sizeof(escape), "%%%02X", (unsigned char)*data);
	parse(r, escape, 3);
	return 1;
}

enum http1_status http1_read(struct http1_reader *r, struct cursor *in)
{
	r->reached = HTTP1_MORE;
	do {
		const char *data = cursor_left(in) ? (const char *)in->at : "";
		size_t len = MIN(cursor_left(in), HTTP1_HEAD_MAX - r->framing), taken;

		if (len < cursor_left(in) && len == 0) {
			refuse(r, r->past_target ? 431 : 414,
			       r->past_head ? "the body's framing is longer than 64 KiB" :
					      "the head is longer than 64 KiB");
			break;
		}
		r->framing += len;
		taken = r->past_target ? parse(r, data, len) : parse_request_line(r, data, len);
		r->framing =
			r->reached == HTTP1_MORE ? r->framing - MIN(r->framing, len - taken) : 0;
		(void)!cursor_skip(in, taken);
		/* Empty lines may come before a request. */
		for (size_t i = 0; i < taken && !r->begun; i++)
			r->begun = data[i] != '\r' && data[i] != '\n';
	} while (r->reached == HTTP1_MORE && !r->why && cursor_left(in) > 0);
	return r->why ? HTTP1_ERROR : r->reached;
}

bool http1_ends_with_stream(const struct http1_reader *r)
{
	return r->past_head && llhttp_message_needs_eof(&r->parser);
}

static void remove_connection_options(struct fields *fields)
{
	char *options = (char *)fields_get(fields, "Connection"), *rest;

	/* Removing a field leaves its text where it is. */
	for (int i = 0; options && i < CONNECTION_OPTIONS_MAX; i++) {
		const char *option = strtok_r(i == 0 ? options : NULL, ", \t", &rest);

		if (!option)
			break;
		fields_remove(fields, option);
	}
}

/* Checks the framing, and hands over the fields that are not about this connection. */
static bool take_fields(struct http1_reader *r, struct fields *out, uint64_t *length)
{
	const char *coding = fields_get(&r->fields, "Transfer-Encoding");
	bool counted = r->parser.flags & F_CONTENT_LENGTH;
	struct fields spare = *out;

	if (r->parser.http_major != 1)
		return refuse(r, 505, "only HTTP/1.0 and HTTP/1.1 are spoken");
	if (coding &&
	    (counted || r->old_version || strcasecmp(coding, "chunked") != 0 ||
	     !(r->parser.flags & F_CHUNKED) || fields_count(&r->fields, "Transfer-Encoding") > 1))
		return refuse(r, 400, "the body's framing is ambiguous");
	*length = counted ? r->parser.content_length : LENGTH_UNKNOWN;
	if (counted && *length > INT64_MAX)
		return refuse(r, 400, "the body's length is absurd");
	remove_connection_options(&r->fields);
	fields_remove_hop_by_hop(&r->fields);
	*out = r->fields;
	r->fields = spare;
	return true;
}

static bool take_target(struct http1_reader *r, struct request *out)
{
	const char *path = buf_str(&r->target), *host = fields_get(&r->fields, "Host");
	size_t scheme = strncasecmp(path, "http://", 7) == 0  ? 7 :
			strncasecmp(path, "https://", 8) == 0 ? 8 :
								0;

	if (host ? fields_count(&r->fields, "Host") > 1 : !r->old_version)
		return refuse(r, 400, "a request needs exactly one Host");
	if (scheme) {
		host = path + scheme;
		path = host + strcspn(host, "/?");
	}
	buf_add(&out->authority, host, scheme ? (size_t)(path - host) : strlen(host ?: ""));
	return request_set_target(out, path) ||
	       refuse(r, 400, "the target is no path, or holds a control character");
}

static bool field_equals(const struct fields *fields, const char *name, const char *value)
{
	return strcasecmp(fields_get(fields, name) ?: "", value) == 0;
}

/* An offer of HTTP/2 is declined: the request is as well answered without it. */
static void take_upgrade(const struct http1_reader *r, struct request *out)
{
	const char *protocol = fields_get(&r->fields, "Upgrade");

	if (!r->parser.upgrade || r->old_version || !protocol || strcasestr(protocol, "h2c"))
		return;
	if (strcasecmp(protocol, "websocket") != 0) {
		buf_add_str(&out->upgrade, protocol);
	} else if (r->parser.method == HTTP_GET) {
		buf_add_str(&out->upgrade, "websocket");
		out->websocket = true;
	}
}

bool http1_take_request(struct http1_reader *r, struct request *out)
{
	const llhttp_t *parser = &r->parser;

	if (!request_set_method(out, buf_str(&r->method)))
		return refuse(r, 400, "the method is malformed");
	out->has_body = parser->flags & (F_CHUNKED | F_CONTENT_LENGTH);
	out->accepts_trailers = strcasestr(fields_get(&r->fields, "TE") ?: "", "trailers");
	take_upgrade(r, out);
	r->expects_continue = !r->old_version && field_equals(&r->fields, "Expect", "100-continue");
	if (parser->method == HTTP_CONNECT)
		return refuse(r, 405, "the gateway is not a proxy");
	if (!take_target(r, out) || !take_fields(r, &out->fields, &out->length))
		return false;
	if (!out->has_body)
		out->length = 0;
	return !out->websocket || out->length == 0 || refuse(r, 400, "an upgrade has a body");
}

bool http1_take_response(struct http1_reader *r, struct response *out)
{
	out->status = r->parser.status_code;
	if (out->status < 100)
		return refuse(r, 400, "the status is below 100");
	r->to_websocket = out->status == 101 && field_equals(&r->fields, "Upgrade", "websocket");
	return take_fields(r, &out->fields, &out->length);
}

void http1_reader_free(struct http1_reader *r)
{
	buf_free(&r->method);
	buf_free(&r->target);
	buf_free(&r->name);
	buf_free(&r->value);
	fields_free(&r->fields);
	fields_free(&r->trailers);
}
