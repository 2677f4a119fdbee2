#include "docker/http.h"

#include <llhttp.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "docker/engine.h"

#define READ_SIZE 65536
#define SECONDS_MAX (INT64_MAX / 1000000000 - 1)

struct connection {
	int fd;
	struct buf input; /* read, and not yet parsed */
	struct message {
		llhttp_t parser;
		struct request *request;
		struct buf target, field, value, body;
		size_t head_size;
		uint64_t body_size;
		bool has_head, is_complete, body_is_lent, expects;
	} message;
};

static struct message *message_of(llhttp_t *parser)
{
	return parser->data;
}

static int on_url(llhttp_t *parser, const char *at, size_t len)
{
	buf_add(&message_of(parser)->target, at, len);
	return 0;
}

/* Trailers are dropped. */
static int on_field(llhttp_t *parser, const char *at, size_t len)
{
	for (size_t i = 0; i < len && !message_of(parser)->has_head; i++)
		buf_add_char(&message_of(parser)->field, (char)ascii_lower(at[i]));
	return 0;
}

static int on_value(llhttp_t *parser, const char *at, size_t len)
{
	if (!message_of(parser)->has_head)
		buf_add(&message_of(parser)->value, at, len);
	return 0;
}

static int on_header(llhttp_t *parser)
{
	struct message *m = message_of(parser);

	if (!m->has_head)
		json_object_set_new(m->request->headers, buf_str(&m->field),
				    json_from_text(buf_str(&m->value)));
	buf_truncate(&m->field, 0);
	buf_truncate(&m->value, 0);
	return json_object_size(m->request->headers) > HTTP_FIELDS_MAX ? -1 : 0;
}

static int on_head(llhttp_t *parser)
{
	struct message *m = message_of(parser);

	m->has_head = true;
	m->request->keep_alive = llhttp_should_keep_alive(parser);
	parser->upgrade = 0; /* the route decides that */
	return 0;
}

static int on_body(llhttp_t *parser, const char *at, size_t len)
{
	buf_add(&message_of(parser)->body, at, len);
	message_of(parser)->body_size += len;
	return 0;
}

static int on_complete(llhttp_t *parser)
{
	message_of(parser)->is_complete = true;
	return HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {
	.on_url = on_url,
	.on_header_field = on_field,
	.on_header_value = on_value,
	.on_header_value_complete = on_header,
	.on_headers_complete = on_head,
	.on_body = on_body,
	.on_message_complete = on_complete,
};

struct connection *connection_new(int fd)
{
	struct connection *connection = xcalloc(1, sizeof(*connection));

	connection->fd = fd;
	return connection;
}

void connection_free(struct connection *connection)
{
	buf_free(&connection->input);
	free(connection);
}

/* Parses some more of the message. */
static int advance(struct connection *c, struct error *err)
{
	struct message *m = &c->message;
	llhttp_errno_t status;
	size_t used;

	if (c->input.len == 0) {
		const size_t size = m->has_head ? READ_SIZE : READ_SIZE / 16;
		char *room = buf_reserve(&c->input, size);
		const ssize_t n = UNLOCKED(read(c->fd, room, size));

		if (n <= 0)
			return fail(err, EPIPE, "the client left in the middle of its request");
		buf_commit(&c->input, (size_t)n);
	}
	status = llhttp_execute(&m->parser, c->input.data, c->input.len);
	if (json_object_size(m->request->headers) > HTTP_FIELDS_MAX)
		return fail(err, EMSGSIZE, "a request may have %d headers", HTTP_FIELDS_MAX);
	if (status != HPE_OK && status != HPE_PAUSED)
		return fail(err, EINVAL, "this is not HTTP/1.1: %s",
			    llhttp_get_error_reason(&m->parser));
	used = status == HPE_OK ? c->input.len :
				  (size_t)(llhttp_get_error_pos(&m->parser) - c->input.data);
	memmove(c->input.data, c->input.data + used, c->input.len - used);
	buf_truncate(&c->input, c->input.len - used);
	if (!m->has_head && (m->head_size += used) > HTTP_HEAD_MAX)
		return fail(err, EMSGSIZE, "a request's head may take %u MiB", HTTP_HEAD_MAX >> 20);
	return 0;
}

/* In place. False for a broken escape, a NUL, or what is not UTF-8. */
static bool decode(char *text, bool in_query)
{
	char *out = text;

	for (const char *in = text; *in; in++) {
		int high, low;

		if (*in != '%') {
			*out++ = in_query && *in == '+' ? ' ' : *in;
			continue;
		}
		if ((high = ascii_hex_value(in[1])) < 0 || (low = ascii_hex_value(in[2])) < 0 ||
		    high + low == 0)
			return false;
		*out++ = (char)(high << 4 | low);
		in += 2;
	}
	*out = '\0';
	for (size_t len; text < out; text += len)
		if ((len = utf8_decode(text, (size_t)(out - text), NULL)) == 0)
			return false;
	return true;
}

static int parse_target(struct request *request, char *target, struct error *err)
{
	char *path = strsep(&target, "?");

	if (!path || !decode(path, false))
		return fail(err, EINVAL, "the path is not percent-encoded UTF-8");
	request->path = xstrdup(path);
	for (size_t n = 1; target; n++) {
		char *value = strsep(&target, "&"), *name = strsep(&value, "=");

		if (n > HTTP_FIELDS_MAX)
			return fail(err, EINVAL, "a query may have %d parameters", HTTP_FIELDS_MAX);
		if (!decode(name, true) || (value && !decode(value, true)))
			return fail(err, EINVAL, "the query is not percent-encoded UTF-8");
		if (!json_object_get(request->query, name))
			json_object_set_new(request->query, name, json_array());
		json_array_append_new(json_object_get(request->query, name),
				      json_string(value ?: ""));
	}
	return 0;
}

int request_begin(struct request *request, struct connection *c, struct error *err)
{
	struct message *m = &c->message;
	int r = 0;

	*request = (struct request){ .fd = c->fd,
				     .method = "",
				     .query = json_object(),
				     .headers = json_object(),
				     .connection = c };
	*m = (struct message){ .request = request };
	llhttp_init(&m->parser, HTTP_REQUEST, &callbacks);
	m->parser.data = m;
	while (r == 0 && !m->has_head)
		r = advance(c, err);
	if (r < 0)
		return r;
	request->method = llhttp_method_name(m->parser.method);
	m->expects = strcasecmp(json_get_text(request->headers, "expect", ""), "100-continue") == 0;
	return parse_target(request, m->target.data, err);
}

void request_destroy(struct request *request)
{
	struct message *m = &request->connection->message;

	buf_free(&m->target);
	buf_free(&m->field);
	buf_free(&m->value);
	buf_free(&m->body);
	buf_free(&request->reply_headers);
	json_decref(request->query);
	json_decref(request->headers);
	json_decref(request->body);
	free(request->path);
	free(request->name);
}

static ssize_t read_body(struct request *request, uint64_t max, const void **bytes,
			 struct error *err)
{
	struct message *m = &request->connection->message;
	int r = 0;

	if (m->body_is_lent)
		buf_truncate(&m->body, 0);
	m->body_is_lent = true;
	while (r == 0) {
		if (m->body_size > max || m->parser.content_length > max - m->body_size)
			return fail(err, EFBIG, "this request's body may take %llu MiB",
				    (unsigned long long)max >> 20);
		if (m->body.len || m->is_complete)
			break;
		if (m->expects && request->reply == REPLY_NONE)
			(void)reply_raw(request, "HTTP/1.1 100 Continue\r\n\r\n");
		m->expects = false;
		r = advance(request->connection, err);
	}
	*bytes = m->body.data;
	return r ?: (ssize_t)m->body.len;
}

ssize_t request_read(struct request *request, const void **bytes, struct error *err)
{
	return read_body(request, HTTP_ARCHIVE_MAX, bytes, err);
}

int request_read_json(struct request *request, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	json_error_t why;
	const void *bytes;
	ssize_t n;

	while ((n = read_body(request, HTTP_JSON_MAX, &bytes, err)) > 0)
		buf_add(&text, bytes, (size_t)n);
	if (n < 0)
		return (int)n;
	request->body =
		text.len ? json_loadb(text.data, text.len, JSON_DECODE_ANY, &why) : json_null();
	if (!request->body)
		return fail(err, EINVAL, "invalid JSON: %s", why.text);
	if (json_is_null(request->body))
		request->body = json_object();
	return json_is_object(request->body) ? 0 :
					       fail(err, EINVAL, "the body must be a JSON object");
}

int request_copy(struct request *request, int fd, struct error *err)
{
	const void *bytes;
	ssize_t n;

	while ((n = request_read(request, &bytes, err)) > 0)
		if (UNLOCKED(write_all(fd, bytes, (size_t)n)) < 0)
			return fail_errno(err, "cannot store the request's body");
	return (int)n;
}

bool request_is_read(const struct request *request)
{
	return request->connection->message.is_complete;
}

void request_take_rest(struct request *request, struct buf *out)
{
	struct buf *input = &request->connection->input;

	buf_add(out, buf_str(input), input->len);
	buf_free(input);
}

const char *query_text(const struct request *request, const char *name, const char *otherwise)
{
	const json_t *values = json_object_get(request->query, name);
	const char *text = json_string_value(json_array_get(values, 0));

	return text && *text ? text : otherwise;
}

bool query_flag(const struct request *request, const char *name)
{
	static const char *const no[] = { "0", "no", "false", "none" };

	for (size_t i = 0; i < ARRAY_LEN(no); i++)
		if (strcasecmp(query_text(request, name, "0"), no[i]) == 0)
			return false;
	return true;
}

int query_number(const struct request *request, const char *name, int64_t *out, struct error *err)
{
	const char *text = query_text(request, name, NULL);
	uint64_t size;

	if (!text)
		return 0;
	if (!text_to_u64(text + (*text == '-'), INT32_MAX, &size))
		return fail(err, EINVAL, "%s must be a whole number, not \"%s\"", name, text);
	*out = *text == '-' ? -(int64_t)size : (int64_t)size;
	return 0;
}

int query_time(const struct request *request, const char *name, int64_t *out, struct error *err)
{
	AUTO_FREE char *text = xstrdup(query_text(request, name, ""));
	char *fraction = text, digits[] = "000000000";
	uint64_t seconds, ns;

	if (!*text)
		return 0;
	strsep(&fraction, ".");
	if (fraction)
		memcpy(digits, fraction, strnlen(fraction, strlen(digits)));
	if (!text_to_u64(text, SECONDS_MAX, &seconds) || !text_to_u64(digits, UINT64_MAX, &ns))
		return fail(err, EINVAL, "%s must be a time in seconds since 1970", name);
	*out = (int64_t)(seconds * 1000000000 + ns);
	return 0;
}
