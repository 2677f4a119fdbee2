/*
 * The host of an HTTP/1 request (RFC 9112, 3.2).
 *
 * The test for "is this HTTP" is as loose as the most lenient server, since other protocols pass
 * unchecked. The parse that follows is strict, since a server must not find a host that we did not.
 * Lines are held as strings; one with a NUL in it is never parsed.
 */
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "router/sniff/state.h"

#define BLANKS " \t\v\f\r"
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define TOKEN LETTERS DIGITS "!#$%&'*+-.^_`|~"
#define SCHEME LETTERS DIGITS "+-."
#define HTTP2_PREFACE "PRI * HTTP/2.0"

static bool is_one_of(uint8_t c, const char *set)
{
	return c && strchr(set, c);
}

/* Cuts the port and brackets off "host:port", in place. NULL if that is not its form. */
static char *host_of(char *authority)
{
	bool bracketed = authority[0] == '[';
	char *host = authority + bracketed;
	char *end = host + strcspn(host, bracketed ? "]" : ":");

	if (bracketed && (*end != ']' || !memchr(host, ':', (size_t)(end - host))))
		return NULL;

	const char *port = end + bracketed;
	if (*port && (*port != ':' || port[1 + strspn(port + 1, DIGITS)]))
		return NULL;
	*end = '\0';
	return strpbrk(host, "@/\\,") ? NULL : host;
}

/* A request may name its host in both the target and the header, if it is the same one. */
static enum sniff_status note_host(struct sniff *s, char *authority)
{
	const char *host = host_of(authority);

	if (host && s->name[0] && strcasecmp(s->name, host) != 0)
		return sniff_malformed(s, "the request's target and Host header disagree");
	if (!host || !sniff_set_name(s, cursor_of(host, strlen(host))))
		return sniff_malformed(s, "the request's host is not a name or an address");
	return SNIFF_MORE;
}

static enum sniff_status read_target(struct sniff *s, const char *method, char *target)
{
	if (target[0] == '/' || strcmp(target, "*") == 0)
		return SNIFF_MORE;
	if (strcmp(method, "CONNECT") == 0)
		return note_host(s, target);

	char *authority = target + strspn(target, SCHEME);
	if (authority == target || !text_after_nocase(authority, "://"))
		return sniff_malformed(s, "the request's target is neither a path nor a URL");
	authority += strlen("://");
	authority[strcspn(authority, "/?")] = '\0';
	return note_host(s, authority);
}

static const char *after_method(const char *line)
{
	line += strspn(line, BLANKS);
	line += strspn(line, TOKEN);
	return line + strspn(line, BLANKS);
}

static bool passes_for_http(const char *line, size_t len)
{
	if (strcmp(line, HTTP2_PREFACE) == 0)
		return false;
	for (size_t i = 1; i < len; i++)
		if (is_one_of((uint8_t)line[i - 1], BLANKS) && text_after_nocase(line + i, "HTTP/"))
			return true;
	/* HTTP/0.9 has no version and no headers, but its target can name a host. */
	line = after_method(line);
	return text_after_nocase(line, "http://") || text_after_nocase(line, "https://");
}

static bool is_clean(const char *line, size_t len)
{
	return strcspn(line, "\r") == len;
}

static enum sniff_status read_request_line(struct sniff *s, char *line, size_t len)
{
	if (!passes_for_http(line, len))
		return SNIFF_OTHER;
	s->protocol = SNIFF_HTTP;

	char *method_end = line + strspn(line, TOKEN);
	if (!is_clean(line, len) || method_end == line || *method_end != ' ')
		return sniff_malformed(s, "the request line is malformed");

	char *target = method_end + 1;
	char *target_end = target + strcspn(target, BLANKS);
	if (strcmp(target_end, " HTTP/1.1") != 0 && strcmp(target_end, " HTTP/1.0") != 0)
		return sniff_malformed(s, "the request line is malformed");
	s->state->http.is_1_0 = strcmp(target_end, " HTTP/1.0") == 0;
	*method_end = *target_end = '\0';
	return read_target(s, line, target);
}

static enum sniff_status read_host(struct sniff *s, char *value)
{
	if (s->state->http.has_host)
		return sniff_malformed(s, "the request has two Host headers");
	s->state->http.has_host = true;
	return *value || s->name[0] ? note_host(s, value) : SNIFF_MORE;
}

static enum sniff_status note_body(struct sniff *s, struct http_body body)
{
	if (s->state->http.has_framing)
		return sniff_malformed(s, "the request gives its body's length twice");
	s->state->http.has_framing = true;
	s->body = body;
	return SNIFF_MORE;
}

static enum sniff_status read_length(struct sniff *s, const char *value)
{
	uint64_t len;

	if (!text_to_u64(value, UINT64_MAX, &len))
		return sniff_malformed(s, "the Content-Length is not a number");
	return note_body(s, (struct http_body){ len > 0 ? BODY_SIZED : BODY_OVER, len });
}

static enum sniff_status read_encoding(struct sniff *s, const char *value)
{
	if (s->state->http.is_1_0 || strcasecmp(value, "chunked") != 0)
		return sniff_malformed(s, "the Transfer-Encoding is not HTTP/1.1's chunked");
	return note_body(s, (struct http_body){ .state = BODY_CHUNK });
}

static enum sniff_status read_header(struct sniff *s, char *line, size_t len)
{
	size_t name_len = strspn(line, TOKEN);

	/* This also refuses a folded line, and a space before the colon. */
	if (!is_clean(line, len) || name_len == 0 || line[name_len] != ':')
		return sniff_malformed(s, "a header line is malformed");
	while (line[len - 1] == ' ' || line[len - 1] == '\t')
		line[--len] = '\0';

	char *value = line + name_len + 1;
	value += strspn(value, " \t");
	if (text_after_nocase(line, "host:"))
		return read_host(s, value);
	if (text_after_nocase(line, "content-length:"))
		return read_length(s, value);
	if (text_after_nocase(line, "transfer-encoding:"))
		return read_encoding(s, value);
	return SNIFF_MORE;
}

/* Gives the line gathered so far as a string, and starts a new one. */
static char *take_line(struct sniff_state *state, size_t *len)
{
	*len = state->message.len;
	buf_add(&state->message, "", 1);
	state->message.len = 0;

	char *line = state->message.data;
	if (*len > 0 && line[*len - 1] == '\r')
		line[--*len] = '\0';
	return line;
}

static enum sniff_status end_line(struct sniff *s)
{
	size_t len;
	char *line = take_line(s->state, &len);

	if (s->protocol == SNIFF_UNKNOWN) /* servers skip empty lines ahead of a request */
		return strspn(line, BLANKS) == len ? SNIFF_MORE : read_request_line(s, line, len);
	if (len > 0)
		return read_header(s, line, len);
	return s->name[0] ? SNIFF_NAME : SNIFF_NO_NAME;
}

/* A padded request must not escape the check, but a long line of another protocol may pass. */
static enum sniff_status overflow(struct sniff *s)
{
	size_t len;
	const char *line = take_line(s->state, &len);

	if (s->protocol == SNIFF_UNKNOWN && len > 0) {
		const char *target = after_method(line);

		if (!s->state->http.past_method && line[strspn(line, BLANKS)])
			return SNIFF_OTHER;
		if (target != line + len && *target != '/' && !text_after_nocase(target, "http"))
			return SNIFF_OTHER;
	}
	s->protocol = SNIFF_HTTP;
	return sniff_malformed(s, "the request head is too long");
}

/* Most other protocols give themselves away within the first word. */
static bool fits_method(struct sniff_state *state, uint8_t c)
{
	if (!is_one_of(c, BLANKS))
		return is_one_of(c, TOKEN);
	if (state->message.len > 0)
		state->http.past_method =
			is_one_of((uint8_t)state->message.data[state->message.len - 1], TOKEN);
	return true;
}

enum sniff_status sniff_http(struct sniff *s, struct cursor *in)
{
	struct sniff_state *state = s->state;
	enum sniff_status status = SNIFF_MORE;
	uint8_t c;

	while (status == SNIFF_MORE && cursor_u8(in, &c)) {
		if (++state->http.seen > SNIFF_MAX)
			status = overflow(s);
		else if (c == '\n')
			status = end_line(s);
		else if (!state->http.past_method && !fits_method(state, c))
			status = SNIFF_OTHER;
		else
			buf_add(&state->message, &c, 1);
	}
	return status;
}
