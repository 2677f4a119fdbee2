/* A request's method and target, from a client of any version of HTTP. Pure. */
#include <llhttp.h>
#include <string.h>

#include "base/text.h"
#include "gateway/exchange/message.h"

bool is_token_char(int c)
{
	return ascii_is_alnum(c) || (c && strchr("!#$%&'*+-.^_`|~", c));
}

bool method_is_known(const char *text)
{
#define NAME(number, name, spelling) #spelling,
	static const char *const known[] = { HTTP_METHOD_MAP(NAME) };
#undef NAME

	for (size_t i = 0; i < ARRAY_LEN(known); i++)
		if (*text == *known[i] && strcmp(text, known[i]) == 0)
			return true;
	return false;
}

static void note_oddity(struct request *request, unsigned status, const char *why)
{
	if (request->oddity)
		return;
	request->oddity = why;
	request->oddity_status = status;
}

bool request_set_method(struct request *request, const char *text)
{
	for (const char *c = text; *c; c++)
		if (!is_token_char(*c))
			return false;
	buf_add_str(&request->method_text, text);
	request->method = buf_str(&request->method_text);
	/* A server may take "delete" for DELETE, and any strange word for GET. */
	if (!method_is_known(text))
		note_oddity(request, 400, "the method is unknown");
	return *text;
}

/* Some clients leave UTF-8 in a URL as it is. */
static bool add_escaped(struct buf *out, const char *text)
{
	for (size_t plain; *text; text += plain) {
		for (plain = 0; text[plain] > ' ' && text[plain] < 0x7f && !(text[plain] & 0x80);)
			plain++;
		buf_add(out, text, plain);
		if (text[plain] & 0x80)
			buf_printf(out, "%%%02X", (unsigned char)text[plain++]);
		else if (text[plain])
			return false;
	}
	return true;
}

bool request_set_target(struct request *request, const char *text)
{
	const char *query, *why;
	size_t len;

	if (!*text || *text == '?')
		buf_add_char(&request->target, '/');
	if (!add_escaped(&request->target, text))
		return false;
	/* A server would take the host from a URL, whatever its scheme. */
	if (*request->target.data != '/' && strcmp(request->target.data, "*") != 0)
		return false;
	len = strcspn(request->target.data, "?");
	query = request->target.data + len;
	buf_add_str(&request->query, query);
	if (strchr(query, '#'))
		note_oddity(request, 400, "the query holds a \"#\"");
	why = url_path_parse(&request->path, request->target.data, len);
	if (why)
		note_oddity(request, len > URL_PATH_MAX ? 414 : 400, why);
	return true;
}

void request_clear(struct request *request)
{
	request->method = request->oddity = NULL;
	request->websocket = request->accepts_trailers = false;
	buf_truncate(&request->upgrade, 0);
	buf_truncate(&request->authority, 0);
	buf_truncate(&request->path.sent, 0);
	buf_truncate(&request->query, 0);
	buf_truncate(&request->target, 0);
	buf_truncate(&request->method_text, 0);
	fields_clear(&request->fields);
	fields_clear(&request->trailers);
}

void request_free(struct request *request)
{
	buf_free(&request->upgrade);
	buf_free(&request->authority);
	url_path_free(&request->path);
	buf_free(&request->query);
	buf_free(&request->target);
	buf_free(&request->method_text);
	fields_free(&request->fields);
	fields_free(&request->trailers);
}
