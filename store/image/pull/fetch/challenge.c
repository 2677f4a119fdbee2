#include "store/image/pull/fetch/challenge.h"

#include <string.h>

#include "base/alloc.h"
#include "base/json.h"

#define BLANK " \t"
#define REASON_MAX 300

static char *take_value(const char **at)
{
	const char *c = *at;
	struct buf value = { 0 };

	if (*c != '"') {
		*at += strcspn(c, "," BLANK);
		return xstrndup(c, (size_t)(*at - c));
	}
	for (c++; *c && *c != '"'; c++) {
		c += *c == '\\' && c[1];
		buf_add_char(&value, *c);
	}
	*at = c + (*c == '"');
	return buf_take(&value);
}

void challenge_parse(struct challenge *challenge, const char *text)
{
	bool in_bearer = false;

	while (*(text += strspn(text, "," BLANK))) {
		AUTO_FREE char *name = xstrndup(text, strcspn(text, "=," BLANK)), *value = NULL;
		char **field;

		text += strlen(name);
		text += strspn(text, BLANK);
		if (*text != '=') {
			in_bearer = strcasecmp(name, "Bearer") == 0;
			challenge->bearer |= in_bearer;
			challenge->basic |= strcasecmp(name, "Basic") == 0;
			continue;
		}
		text += 1 + strspn(text + 1, BLANK);
		value = take_value(&text);
		field = strcasecmp(name, "realm") == 0	 ? &challenge->realm :
			strcasecmp(name, "service") == 0 ? &challenge->service :
							   NULL;
		if (in_bearer && field && !*field)
			*field = take_ptr(value);
	}
}

void challenge_free(struct challenge *challenge)
{
	free(challenge->realm);
	free(challenge->service);
	*challenge = (struct challenge){ 0 };
}

char *challenge_token(const struct buf *body)
{
	AUTO_JSON json_t *answer = json_loadb(buf_str(body), body->len, 0, NULL);
	const char *token = json_get_text(answer, "token", "");

	if (!*token)
		token = json_get_text(answer, "access_token", "");
	for (const char *c = token; *c; c++)
		if (*c <= ' ' || *c > '~')
			return NULL;
	return *token ? xstrdup(token) : NULL;
}

char *challenge_reason(const struct buf *body)
{
	AUTO_JSON json_t *answer = json_loadb(buf_str(body), body->len, 0, NULL);
	const json_t *first = json_array_get(json_object_get(answer, "errors"), 0);

	return xstrndup(json_get_text(first, "message", json_get_text(answer, "details", "")),
			REASON_MAX);
}
